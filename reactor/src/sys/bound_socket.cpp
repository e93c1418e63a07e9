#include "sys/bound_socket.hpp"

#include <netinet/in.h>

#include "sys/errors.hpp"
#include "sys/socket_address.hpp"
#include "sys/socket_setup.hpp"

namespace tickloop::detail {

BoundSocket::BoundSocket(const Address& wanted, int type, const BindOptions& options)
    : address_(wanted.resolve().front()) {
  const std::string subject = to_string(address_);
  const bool local = address_.family() == Address::Family::local;
  if (local && options.reuse_port) {
    throw std::invalid_argument("reuse_port needs an IP address, not " + subject);
  }
  if (options.file_mode != 0 && !has_file()) {
    throw std::invalid_argument("file_mode needs a Unix socket with a path, not " + subject);
  }
  if (options.file_mode > 0777)
    throw std::invalid_argument("file_mode must be at most 0777, in octal");
  owned_ = open_socket(address_, type);
  fd_ = owned_.get();
  // On UDP, SO_REUSEADDR would let a second socket take the port without an error.
  if (!local && type == SOCK_STREAM) set_option(fd_, SOL_SOCKET, SO_REUSEADDR, 1, address_);
  if (options.reuse_port) set_option(fd_, SOL_SOCKET, SO_REUSEPORT, 1, address_);
  if (address_.family() == Address::Family::ipv6) {
    set_option(fd_, IPPROTO_IPV6, IPV6_V6ONLY, options.ipv6_only ? 1 : 0, address_);
  }
  if (has_file() && options.remove_stale) SocketFile::remove_if_stale(address_.host(), type);

  SocketAddress target(address_);
  checked(::bind(fd_, target.get(), target.size()), "bind", subject);
  if (has_file()) file_.emplace(address_.host(), type);
  // Nobody can connect until the socket listens, so the mode is in force in time.
  if (options.file_mode != 0) file_->set_mode(options.file_mode);
  if (!local) address_ = SocketAddress::local_to(fd_);
}

BoundSocket::BoundSocket(int fd) : address_(SocketAddress::local_to(fd)), fd_(fd) {
  if (has_file()) file_.emplace(address_.host(), SOCK_STREAM);
  mark_shared();
}

bool BoundSocket::has_file() const {
  return address_.family() == Address::Family::local && !address_.host().starts_with('@');
}

}  // namespace tickloop::detail
