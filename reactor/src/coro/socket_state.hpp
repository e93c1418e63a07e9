// What stands between a stream and the coroutines that use it.
#pragma once

#include <tickloop/coro/socket.hpp>

#include "net/session_set.hpp"

namespace tickloop::co::detail {

using namespace tickloop::detail;

/// A failure to connect, to start a child or to use its streams is no fault of a session's peer, so
/// `serve` must be able to tell these two.
struct OwnSocketError : SocketError {
  explicit OwnSocketError(const SocketError& cause) noexcept : SocketError(cause) {}
};
struct StartFailed : std::system_error {
  explicit StartFailed(const std::system_error& cause) noexcept : std::system_error(cause) {}
};

/// Hears what the coroutines do with a socket that is one of several to the same peer.
class SocketObserver {
 public:
  virtual void on_read(SocketState& socket, Fiber& fiber) noexcept = 0;
  /// An operation has to wait, and has joined its queue.
  virtual void on_wait(const Fiber& fiber) noexcept = 0;

 protected:
  ~SocketObserver() = default;
};

/// It takes the stream's events, and only wakes whoever waits for them. Input stays in the stream's
/// own buffer until a read is polled, and moves here if the stream ends first.
///
/// It also holds the connection for the job that uses it, from that job's first operation to its
/// end, and lets go only while the job is at rest.
class SocketState final : public SocketQueues, public Duty, private StreamEvents {
 public:
  /// Takes over the events of a stream that has just opened. Throws `std::bad_alloc`.
  static SocketRef attach(Connection& connection);

  /// The program's handle to this state.
  Socket make_socket() noexcept { return Socket(SocketRef(*this)); }
  /// The same, for a coroutine that has yet to run. The connection lasts until `receive`, however
  /// soon the peer leaves, so that the coroutine can ask who that was.
  Socket send_socket() noexcept {
    in_transit_ = true;
    return make_socket();
  }
  static Socket receive(Socket& socket) noexcept {
    socket.state_->in_transit_ = false;
    return std::move(socket);
  }

  /// Null once it has ended.
  [[nodiscard]] Stream* stream() const noexcept { return stream_; }
  [[nodiscard]] const Address& peer() const noexcept { return peer_; }

  /// The stream must be a server's, and must not have ended.
  [[nodiscard]] SessionSet& server() const noexcept {
    return static_cast<SessionSet&>(stream_->owner());
  }

  /// Makes the socket a duty of the fiber's job, unless it is another's.
  void use_from(Fiber& fiber) noexcept {
    if (linked() || stream_ == nullptr) return;
    fiber.take_on(*this);
    on_job_resumed();
  }

  /// Says whether the job is now working on an answer to what it has read.
  void set_answering(bool answering) noexcept;
  /// The program's `Socket` has been destroyed.
  void drop(bool cut_short) noexcept;

  bool try_read(InputParser& parser);
  /// Whether there is no input, and nothing else for a read to do or report.
  [[nodiscard]] bool only_awaits_input() const noexcept {
    return stream_ != nullptr && stream_->state().is_steady() && !stream_->has_input() &&
           !holding_back_;
  }
  [[nodiscard]] std::string_view input() const noexcept {
    return stream_ != nullptr ? stream_->input() : last_input_.view();
  }
  [[nodiscard]] bool is_full() const noexcept {
    return stream_ != nullptr && stream_->state().accepts_output() && stream_->full();
  }
  void write(std::string_view bytes);
  bool try_take_heartbeat();
  bool try_close();
  bool has_input_ended();
  bool has_closed();
  /// While this is set, input is taken in up to `max_input` although nobody reads it.
  void set_reads_ahead(bool ahead) noexcept;
  /// Whether a read is waiting, and not only because the program has paused the connection.
  [[nodiscard]] bool has_reader() const noexcept {
    return !readers.empty() && (stream_ == nullptr || holding_back_ || !stream_->state().paused());
  }
  void wake_everyone() noexcept;
  /// Joins the queue, for an operation that must wait.
  std::nullopt_t wait(Place& place, Fiber& fiber) const noexcept {
    place.wait(fiber);
    if (observer != nullptr) observer->on_wait(fiber);
    return std::nullopt;
  }

  /// While this is set, the connection keeps its place in its server's count after it has closed.
  Session* session = nullptr;
  SocketObserver* observer = nullptr;

 private:
  explicit SocketState(Stream& stream);

  void on_open(Stream& /*stream*/) override {}
  void on_data(Stream& stream, Input& input) override;
  void on_end(Stream& stream, Input& input) override;
  void on_drain(Stream& /*stream*/) override { writers.wake_first(); }
  void on_heartbeat(Stream& stream) override;
  void on_close(Stream& stream, CloseReason reason, std::error_code error) override;
  void on_interrupted(Stream& stream) noexcept override;
  [[nodiscard]] bool delays_close() const noexcept override { return in_transit_; }
  [[nodiscard]] bool uses_drains() const noexcept override { return !writers.empty(); }
  [[nodiscard]] bool uses_heartbeats() const noexcept override { return uses_heartbeats_; }

  void on_job_resumed() noexcept override;
  void on_job_suspended(bool at_rest) noexcept override;
  void on_job_ended() noexcept override;
  void set_grip(Grip grip) noexcept { Usage::set_grip(hold_, grip); }

  SocketRef detach(CloseReason reason, std::error_code error) noexcept;
  [[nodiscard]] bool has_input() const noexcept {
    return stream_ != nullptr ? stream_->has_input() : !last_input_.empty();
  }
  [[nodiscard]] SocketError failure() const;
  [[noreturn]] void throw_failure() const;
  [[nodiscard]] std::string name() const { return name_ ? *name_ : to_string(peer_); }

  Stream* stream_;
  Hold hold_;
  std::unique_ptr<const std::string> name_;  // Pipes have this in place of an address.
  SocketRef self_;  // This is the stream's share. Making what follows it must not throw.
  CoreRef core_;
  std::size_t max_input_;
  Address peer_;
  InputBuffer last_input_;
  std::error_code error_;
  CloseReason reason_ = CloseReason::closed;
  bool input_ended_ = false;    // The peer has finished cleanly.
  bool input_was_cut_ = false;  // We closed before all of it had been read.
  bool answering_ = true;       // The job has not waited for the peer since it began, or last read.
  bool closed_unwatched_ = false;  // The close has nobody to tell how it ends.
  bool in_transit_ = false;
  bool holding_back_ = false;
  bool reads_ahead_ = false;
  bool uses_heartbeats_ = false;
  bool heartbeat_due_ = false;
};

}  // namespace tickloop::co::detail
