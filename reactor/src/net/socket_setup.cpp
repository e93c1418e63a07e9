#include "net/socket_setup.hpp"

#include "base/errors.hpp"
#include "net/socket_address.hpp"

namespace tickloop::detail {

Descriptor open_socket(const Address& address, int type) {
  const std::string subject = to_string(address);
  const int domain = SocketAddress(address).domain();
  return Descriptor(
      checked(::socket(domain, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket", subject));
}

void set_option(int fd, int level, int name, int value, const Address& subject) {
  if (::setsockopt(fd, level, name, &value, sizeof(value)) == 0) return;
  const int error = errno;
  throw system_failure(error, "setsockopt", to_string(subject));
}

int take_socket_error(int fd) noexcept {
  int error = 0;
  socklen_t size = sizeof(error);
  return ::getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

bool is_connected_to_itself(int fd) {
  SocketAddress
      peer;  // The call fails if the peer has reset already, which the first read reports.
  return ::getpeername(fd, peer.get(), &peer.size()) == 0 &&
         peer.address() == SocketAddress::local_to(fd);
}

void reset_on_close(int fd) noexcept {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

}  // namespace tickloop::detail
