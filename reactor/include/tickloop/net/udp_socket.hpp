// Sends and receives datagrams, over UDP or a Unix socket.
#pragma once

#include <cstddef>
#include <string_view>
#include <system_error>
#include <tickloop/loop.hpp>
#include <tickloop/net/address.hpp>

namespace tickloop {

/// What a `UdpSocket` does with what arrives. Any may be left out, and may make any call.
struct UdpHandlers {
  /// One whole datagram, perhaps empty, and its sender, which is no address if that is an unbound
  /// Unix socket. The view lasts until the handler returns.
  Callback<void(std::string_view bytes, const Address& from)> on_datagram{};
  /// A receive or a gathered send failed, or a datagram was dropped for passing `max_datagram`,
  /// which gives `std::errc::message_size`. The socket stays open.
  Callback<void(const std::system_error&)> on_error{};
  /// There may be room again. It runs once after any number of sends that failed for lack of room,
  /// with `std::errc::resource_unavailable_try_again` or `no_buffer_space`.
  Task on_writable{};
};

/// Fill in what you need with designated initialisers.
struct UdpOptions {
  /// The longest datagram to receive.
  std::size_t max_datagram = 65536;
  /// Sets SO_REUSEPORT. IP only.
  bool reuse_port = false;
  /// Keeps an IPv6 socket from taking IPv4 datagrams too.
  bool ipv6_only = false;
  /// Removes a Unix socket's file first, if a dead process left it behind.
  bool remove_stale = false;
  /// Sends the datagrams of one step of the loop together, at its end, which takes less CPU. A send
  /// that fails then goes to `on_error`, and one that finds no room waits for some, or is dropped
  /// with the socket. A batch holds 64 datagrams or 65,000 bytes, and goes out as one burst, with
  /// the socket options that hold then. Nothing is gathered on a Unix socket, with IP_RECVERR,
  /// while the loop is not running, or if it has more than 8 KiB.
  bool gather = false;
};

/// It takes up to 32 datagrams from the kernel at a time. If a handler throws, the rest are handled
/// when the loop next runs. It moves and does not copy. Loop thread only.
class UdpSocket {
 public:
  /// An inert socket, as one is after a move: `send_to` fails.
  UdpSocket() noexcept = default;
  /// Binds to `address`; port zero picks a free one. A name is looked up here, blocking. Throws
  /// `std::system_error`, and `std::invalid_argument` for a bad address or option.
  [[nodiscard]] UdpSocket(Loop& loop, const Address& address, UdpHandlers handlers,
                          const UdpOptions& options = {});

  /// Sends one datagram now, unless `gather` is set, or returns why not. Throws
  /// `std::invalid_argument` if `to` is a name, since looking it up would block: use a `Lookup`
  /// first. In `on_datagram`, a reply to the sender leaves from the address that the sender asked.
  std::error_code send_to(std::string_view bytes, const Address& to);
  /// The same, from the host of `local`, which must be one of this machine's. The port is always
  /// the socket's own. Give it a `destination` that you have kept, to reply later from a wildcard
  /// socket.
  std::error_code send_from(const Address& local, std::string_view bytes, const Address& to);
  /// In `on_datagram`, the address that the datagram was sent to. Elsewhere, no address.
  [[nodiscard]] Address destination() const noexcept;

  /// Where it is bound, with the real port.
  [[nodiscard]] Address address() const noexcept;
  /// The socket, for setting options, or -1 if it is inert.
  [[nodiscard]] int fd() const noexcept;

 private:
  detail::ImplPtr impl_;
};

}  // namespace tickloop
