// A layer between a connection's bytes and its socket, such as TLS.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <system_error>
#include <tickloop/time.hpp>

#include "stream/output_queue.hpp"

namespace tickloop::detail {

/// A filter does no I/O. It is given what the socket received, and puts what the socket is to send
/// in `wire`. When something fails it sets `failure`, and is not called again.
class Filter {
 public:
  struct Decoded {
    std::size_t size = 0;
    bool ended = false;  // The peer has said that it will send no more.
  };

  virtual ~Filter() = default;

  /// Takes the handshake as far as `received` allows, and removes the bytes that it used. It is
  /// first called with no bytes, in case we are to speak first. It clears `handshaking` when done.
  virtual void handshake(std::string_view& received) noexcept = 0;
  /// Decodes all of `received` into `plain`, and keeps any incomplete record for the next call.
  virtual Decoded decode(std::string_view received, std::span<char> plain) noexcept = 0;
  /// Whether it is keeping an incomplete record.
  [[nodiscard]] virtual bool holds_input() const noexcept = 0;
  virtual void encode(std::string_view plain) noexcept = 0;
  /// Tells the peer that we will send no more.
  virtual void finish() noexcept = 0;
  /// The socket has ended, although the peer has not said that it would send no more.
  virtual void on_truncated() noexcept = 0;

  OutputQueue wire;
  std::error_code failure;
  bool handshaking = true;
  Duration handshake_timeout{};  // Zero is no limit.

 private:
  friend class Transport;

  TimePoint handshake_deadline_;
  std::size_t encoded_ = 0;  // The bytes of the program's output that `wire` stands for.
  bool finished_ = false;
};

/// Makes a filter for each connection of a server or a client. Any thread may use it.
class FilterFactory {
 public:
  virtual ~FilterFactory() = default;

  /// Whether its filters wait for the peer to begin the handshake.
  [[nodiscard]] virtual bool is_for_servers() const noexcept = 0;
  /// `peer_name` is who a client means to reach, and may be empty.
  virtual std::unique_ptr<Filter> make(BlockPool& pool, std::string_view peer_name) = 0;
};

}  // namespace tickloop::detail
