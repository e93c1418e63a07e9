// What a stream tells whoever is using it: a set of `Handlers`, or a coroutine's socket.
#pragma once

#include <system_error>
#include <tickloop/net/handlers.hpp>

namespace tickloop::detail {

class Stream;

/// Each call means what the handler of the same name does. It may make any call, and may throw.
class StreamEvents {
 public:
  virtual void on_open(Stream& stream) = 0;
  virtual void on_data(Stream& stream, Input& input) = 0;
  virtual void on_end(Stream& stream, Input& input) = 0;
  virtual void on_drain(Stream& stream) = 0;
  virtual void on_heartbeat(Stream& stream) = 0;
  virtual void on_close(Stream& stream, CloseReason reason, std::error_code error) = 0;
  /// The connection has begun to close, has failed, or has been dropped by its owner. Unlike the
  /// rest, this can come inside a method, so it may run none of the program's code.
  virtual void on_interrupted(Stream& /*stream*/) noexcept {}
  /// Whether anything listens to `on_drain`, or to `on_heartbeat`.
  [[nodiscard]] virtual bool uses_drains() const noexcept = 0;
  [[nodiscard]] virtual bool uses_heartbeats() const noexcept = 0;

 protected:
  ~StreamEvents() = default;
};

}  // namespace tickloop::detail
