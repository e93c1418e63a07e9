// What a server and a client have in common: handlers, options, and the connections that they own.
#pragma once

#include <list>
#include <tickloop/net/connection_options.hpp>
#include <tickloop/net/handlers.hpp>

#include "base/fork.hpp"
#include "net/lifeline.hpp"
#include "net/stream.hpp"

namespace tickloop::detail {

class Hub : public Lifeline {
 public:
  Hub(Handlers handlers, const ConnectionOptions& options, bool pauses_by_default);

  [[nodiscard]] const Handlers& handlers() const noexcept { return handlers_; }
  [[nodiscard]] const ConnectionOptions& options() const noexcept { return options_; }
  [[nodiscard]] bool pauses_when_full() const noexcept { return pauses_when_full_; }
  [[nodiscard]] bool forked() const noexcept { return fork_.forked(); }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  /// Says whose `on_data` is running, and on what. Handlers do not nest, so one pair will do.
  void set_delivery(const Stream* stream, Input* input) noexcept { delivery_ = {stream, input}; }
  void discard_input_of(const Stream& stream) const noexcept {
    if (delivery_.first == &stream) delivery_.second->take_all();
  }

  /// Called by a stream just before its `on_close`. If it throws, it has done nothing.
  void retire(Stream& stream);

 protected:
  /// Takes `fd` only if it succeeds. The newest stream comes first, so a walk never meets it.
  Stream& add_stream(Loop& loop, int fd, Address peer);
  /// Ended streams stay in the list until no handler is running, so a walk never loses its place.
  [[nodiscard]] std::list<Stream>& streams() noexcept { return streams_; }
  void set_no_delay(int fd, const Address& address) const;
  void report(const std::system_error& error) const;
  void close_sockets() noexcept override;

 private:
  /// A stream is about to end, and still counts. This may start a timer, and may run no handler.
  virtual void stream_ending() = 0;
  void sweep() noexcept override;

  Handlers handlers_;
  ConnectionOptions options_;
  bool pauses_when_full_;
  ForkDetector fork_;
  std::list<Stream> streams_;
  Stream* ended_ = nullptr;
  std::pair<const Stream*, Input*> delivery_;
  std::size_t size_ = 0;
};

}  // namespace tickloop::detail
