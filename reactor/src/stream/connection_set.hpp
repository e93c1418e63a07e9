// The connections of one server or client, with the options and handlers that they share.
#pragma once

#include <tickloop/net/connection_options.hpp>
#include <utility>

#include "loop/core.hpp"
#include "loop/handle_impl.hpp"
#include "stream/stream.hpp"

namespace tickloop::detail {

/// Passes a stream's events on to a program's `Handlers`, and stands in for those that it left out.
class HandlerEvents final : public StreamEvents {
 public:
  explicit HandlerEvents(Handlers handlers) noexcept : handlers_(std::move(handlers)) {}

  void on_open(Stream& stream) override {
    if (handlers_.on_open) handlers_.on_open(stream);
  }
  void on_data(Stream& stream, Input& input) override {
    if (handlers_.on_data) return handlers_.on_data(stream, input);
    input.take_all();
  }
  void on_end(Stream& stream, Input& input) override {
    if (!handlers_.on_end) return stream.close_for_peer();
    try {
      handlers_.on_end(stream, input);
    } catch (...) {
      stream.abort();  // No other handler is to come that could finish the reply and close.
      throw;
    }
    input.take_all();
  }
  void on_drain(Stream& stream) override {
    if (handlers_.on_drain) handlers_.on_drain(stream);
  }
  void on_heartbeat(Stream& stream) override {
    if (handlers_.on_heartbeat) handlers_.on_heartbeat(stream);
  }
  void on_close(Stream& stream, CloseReason reason, std::error_code error) override {
    if (handlers_.on_close) handlers_.on_close(stream, reason, error);
  }
  [[nodiscard]] bool uses_drains() const noexcept override {
    return static_cast<bool>(handlers_.on_drain);
  }
  [[nodiscard]] bool uses_heartbeats() const noexcept override {
    return static_cast<bool>(handlers_.on_heartbeat);
  }

  [[nodiscard]] const auto& error_handler() const noexcept { return handlers_.on_error; }

 private:
  Handlers handlers_;
};

/// A stream that has ended stays in the list until no handler is running. So a handler's
/// `Connection&` stays valid, and a walk over the list never loses its place.
class ConnectionSet : public HandleImpl, private StepListener, private LoopListener {
 public:
  /// `pauses_by_default` stands in for `pause_when_full` if that is not set.
  ConnectionSet(Loop& loop, Handlers handlers, const ConnectionOptions& options,
                bool pauses_by_default);
  ~ConnectionSet() override;

  /// The streams that have not reached their `on_close`.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  // For the streams.

  [[nodiscard]] bool has_loop() const noexcept { return Core::live(core_) != nullptr; }
  /// The core stays valid after its loop is destroyed, but its poller and timers do not.
  [[nodiscard]] Core& core() const noexcept { return *core_.get(); }
  [[nodiscard]] IoBuffers& buffers() const noexcept { return buffers_; }
  [[nodiscard]] StreamEvents& events() noexcept { return events_; }
  /// `pause_when_full` is set in these, and "no limit" is the largest size and not zero.
  [[nodiscard]] const ConnectionOptions& options() const noexcept { return options_; }
  [[nodiscard]] bool limits_output() const noexcept { return options_.max_output != no_limit; }
  /// Whether what the stream is sent now should wait for more.
  [[nodiscard]] bool gathers_more(const Stream& stream) const noexcept {
    return options_.gather ? *options_.gather && core().running()
                           : is_delivering_to(stream) && !has_taken_all();
  }
  /// The largest `send` that may wait. Copying a larger one would cost more than the system call
  /// that it might save, or would make the queue full or overflow it.
  [[nodiscard]] std::size_t room_to_gather(const Stream& stream) const noexcept {
    const std::size_t limit = std::min(options_.high_water, options_.max_output);
    return std::min(limit - std::min(limit, stream.queued()), (std::size_t{32} << 10U) - 1);
  }
  /// Says how much more the running `on_data` may add to its gathered reply with no further check.
  void set_reply_room(std::size_t size) noexcept { delivery_.reply_room = size; }
  [[nodiscard]] bool take_reply_room(const Stream& stream, std::size_t size) noexcept {
    if (size == 0 || size > delivery_.reply_room || !is_delivering_to(stream)) return false;
    delivery_.reply_room -= size;
    return true;
  }

  /// Has the stream flushed and settled at the end of this step.
  void settle_at_step_end(Stream& stream) noexcept {
    touched_.push_back(stream);
    core().call_at_step_end(*this);
  }

  /// Says whose parser is running, and on what. Those do not nest, so one pair is enough.
  void set_delivery(const Stream* stream, Input* input) noexcept { delivery_ = {stream, input}; }
  [[nodiscard]] bool is_delivering_to(const Stream& stream) const noexcept {
    return delivery_.stream == &stream;
  }
  [[nodiscard]] bool has_taken_all() const noexcept { return delivery_.input->empty(); }
  std::string_view take_delivery() const noexcept { return delivery_.input->take_all(); }
  /// Empties the `Input` of the stream's `on_data`, if that is running.
  void discard_input_of(const Stream* stream) const noexcept {
    if (stream != nullptr && delivery_.stream == stream) take_delivery();
  }

  /// A stream calls this just before its `on_close`.
  void retire(Stream& stream) noexcept;
  void report(const std::system_error& error) const {
    core().report(error, events_.error_handler());
  }
  /// A stream's `on_open` is about to run. This may run no handler.
  virtual void on_stream_opened() noexcept {}
  /// What to tell if a stream fails before its `on_open`.
  [[nodiscard]] virtual const ErrorLog::Handler& open_error_handler() const noexcept {
    return events_.error_handler();
  }

  // For whoever makes the streams.

  /// Takes the socket, unless this throws. The caller must then `open` or settle the stream.
  Stream& add_stream(StreamSocket& socket, Address peer, std::string_view peer_name = {});
  /// The set must have no layers. `on_open` follows from the ready queue.
  Stream& add_stream(std::unique_ptr<Conduit> conduit);
  [[nodiscard]] bool has_layers() const noexcept { return layers_ != nullptr; }
  /// Applies the options that belong to the socket. Sockets inherit them from their listener.
  void configure_socket(int fd, const Address& address) const {
    set_tcp_options(fd, options_.no_delay, options_.keepalive, address);
  }

 protected:
  /// Throws `std::invalid_argument` if the option `tls` is meant for the other side.
  void require_tls_role(bool server) const;
  /// Visits every stream, newest first, and none that is added meanwhile.
  template <class Visit>
  void for_each_stream(Visit visit) {
    const KeepAlive keep_alive(*this);
    for (Stream& stream : streams_) visit(stream);
  }
  void on_release() noexcept override;
  /// A stream has ended, and its `on_close` is about to run. This may run no handler.
  virtual void on_stream_ended() noexcept = 0;

 private:
  /// No buffer can be larger than this, and adding one to it does not overflow.
  static constexpr auto no_limit = static_cast<std::size_t>(PTRDIFF_MAX);

  struct Delivery {
    const Stream* stream = nullptr;
    Input* input = nullptr;
    std::size_t reply_room = 0;
  };

  void free_garbage() noexcept override;
  void flush() noexcept override;
  void on_step_end(TimePoint now) noexcept override;
  [[nodiscard]] bool is_delivering() const noexcept override;
  void before_close() noexcept override;
  void on_exit() noexcept override;

  CoreRef core_;
  IoBuffers& buffers_;
  HandlerEvents events_;
  ConnectionOptions options_;
  std::shared_ptr<LayerFactory> layers_;
  IntrusiveList<Stream, AllStreams> streams_;  // The set owns these.
  IntrusiveList<Stream, TouchedStreams> touched_;
  IntrusiveList<Stream, TouchedStreams> ended_;
  Delivery delivery_;
  std::size_t size_ = 0;
};

// These are here because they need the whole of the set.

inline bool Stream::alive() const noexcept { return set_.has_loop() && state_.alive(); }

inline void Stream::touch() noexcept {
  if (is_touched() || !set_.has_loop() || state_.phase() == Phase::closed) return;
  if (set_.core().running()) return set_.settle_at_step_end(*this);
  settle(set_.core().read_clock());
}

template <class Parser>
inline void Stream::consume(std::string_view fresh, Leftover& left, Parser parser) {
  const Finally done([&] {
    set_.set_delivery(nullptr, nullptr);
    if (left.lost || !input_.empty() || state_.reoffer() != Reoffer::never) tidy_input(left);
  });
  input_.consume(set_.buffers().pool, fresh, set_.options().max_input, left, [&](Input& input) {
    set_.set_delivery(this, &input);
    parser(input);
  });
}

inline Deadlines::Situation Stream::situation() const noexcept {
  using Awaits = Deadlines::Awaits;
  Awaits awaits = Awaits::nothing;
  if (state_.phase() == Phase::open) {
    if (state_.closes_for_peer() && !usage_.held()) awaits = Awaits::reply;
  } else if (state_.is_cut()) {
    if (!has_output()) awaits = Awaits::acknowledgement;
  } else if (state_.out() == Out::finished) {
    awaits = Awaits::fin;
  }
  return {set_.options(),
          state_.healthy() && established(),
          state_.paused() || usage_.fully_held(),
          state_.in() != In::open,
          awaits,
          conduit() != nullptr};
}

}  // namespace tickloop::detail
