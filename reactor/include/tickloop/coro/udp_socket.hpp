// Datagrams, for coroutines.
#pragma once

#include <memory>
#include <string>
#include <tickloop/coro/detail/operation.hpp>
#include <tickloop/net/udp_socket.hpp>

namespace tickloop::co {
namespace detail {

class UdpState;

}  // namespace detail

/// What `UdpSocket::receive` gives. A plain value.
class Datagram {
 public:
  /// All of it, which may be nothing.
  std::string bytes;
  /// The sender, which is no address if that is an unbound Unix socket.
  Address from;
  /// The address that it was sent to.
  Address to;

 private:
  friend detail::UdpState;

  Address reply_from_;
};

namespace detail {

class [[nodiscard]] ReceiveDatagram final
    : public QueuedOperation<Datagram, std::shared_ptr<UdpState>> {
 public:
  /// `socket` is null for a handle that is inert.
  explicit ReceiveDatagram(const std::shared_ptr<UdpState>& socket) noexcept;

  Outcome poll(Fiber& fiber);
  void stop() noexcept {
    errand_.unlink();
    QueuedOperation::stop();
  }

 private:
  Errand errand_;
};

}  // namespace detail

/// A datagram socket that reads nothing until a coroutine receives, so the kernel's buffer is its
/// only queue. It moves and does not copy.
class UdpSocket {
 public:
  /// An inert socket, as one is after a move: sending fails, and `receive` throws.
  UdpSocket() noexcept = default;
  /// Binds and throws as `tickloop::UdpSocket` does.
  [[nodiscard]] UdpSocket(Loop& loop, const Address& address, const UdpOptions& options = {});
  UdpSocket(UdpSocket&& other) noexcept = default;
  /// Takes over the other socket, and closes the one that it had.
  UdpSocket& operator=(UdpSocket&& other) noexcept;
  ~UdpSocket();

  /// Waits its turn, and gives a `Datagram`. If it is cancelled, it has taken none. A datagram that
  /// passes `max_datagram`, or a failed receive, is reported to the loop, and the wait goes on.
  /// Throws `std::system_error` if the socket is inert, or is destroyed meanwhile.
  auto receive() noexcept { return detail::ReceiveDatagram(state_); }

  /// Sends one datagram now, unless `gather` is set, or returns why not. Throws
  /// `std::invalid_argument` if `to` is a name. To the sender of the latest datagram, it is the
  /// same as `reply`.
  std::error_code send_to(std::string_view bytes, const Address& to);
  /// The same to the sender of `request`, from the address that the sender asked.
  std::error_code reply(const Datagram& request, std::string_view bytes);
  /// The same from the host of `local`, which must be one of this machine's.
  std::error_code send_from(const Address& local, std::string_view bytes, const Address& to);

  /// Where it is bound, with the real port.
  [[nodiscard]] Address address() const noexcept;
  /// The socket, for setting options or for `co::writable`, or -1 if it is inert.
  [[nodiscard]] int fd() const noexcept;

 private:
  std::shared_ptr<detail::UdpState> state_;
};

}  // namespace tickloop::co
