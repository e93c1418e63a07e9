// What the datagram sockets for callbacks and for coroutines have in common.
#pragma once

#include <memory>
#include <optional>
#include <tickloop/net/udp_socket.hpp>

#include "loop/error_log.hpp"
#include "sys/datagram_socket.hpp"

namespace tickloop::detail {

/// A socket, its buffer, and the reporting of its errors. A report runs a program's handler, so the
/// owner must keep this alive meanwhile.
class DatagramPort {
 public:
  static constexpr int batch = 32;  // A flood must leave time for the other descriptors.

  /// Without `on_error`, errors go to the loop.
  DatagramPort(Loop& loop, const Address& address, const UdpOptions& options,
               ErrorLog::Handler on_error = {});

  void close() noexcept { socket_.reset(); }
  /// False once it is closed, or the loop is gone.
  [[nodiscard]] bool is_open() const noexcept { return socket_ && core_.loop() != nullptr; }
  [[nodiscard]] const DatagramSocket& socket() const noexcept { return *socket_; }

  /// Its error is EAGAIN if there is nothing to take now.
  Datagram receive();
  /// Whether a receive gave a datagram, and that fitted.
  [[nodiscard]] bool is_whole(const Datagram& datagram) const noexcept {
    return datagram.error == 0 && datagram.size <= capacity_;
  }
  /// The view lasts until the next receive.
  [[nodiscard]] std::string_view bytes_of(const Datagram& whole) const noexcept {
    return {buffer_.get(), whole.size};
  }
  /// For a receive that gave no whole datagram. EAGAIN is not reported.
  void report_failure(const Datagram& datagram);
  /// The socket polls as failed until its error queue is empty. True if that held an error.
  bool report_queued_errors();

  /// `from` may be no address.
  [[nodiscard]] std::error_code send(const Address& from, std::string_view bytes,
                                     const Address& to) const;
  /// What a send on an inert handle gives.
  static std::error_code send_without_socket(const Address& to) noexcept {
    return {to == Address() ? EDESTADDRREQ : EBADF, std::system_category()};
  }
  static bool lacks_room(std::error_code error) noexcept {
    return error.value() == EAGAIN || error.value() == ENOBUFS;
  }

 private:
  template <class Subject>
  void report(int error, std::string_view call, Subject subject) const;

  CoreRef core_;
  std::optional<DatagramSocket> socket_;
  ErrorLog::Handler on_error_;
  std::size_t capacity_;
  std::unique_ptr<char[]> buffer_;  // NOLINT(*-avoid-c-arrays): a vector would touch every page
};

}  // namespace tickloop::detail
