#include "net/bound_socket.hpp"

#include <netinet/in.h>

#include "base/errors.hpp"
#include "net/socket_address.hpp"
#include "net/socket_setup.hpp"

namespace tickloop::detail {
namespace {

using Family = Address::Family;

/// Removes a socket file that nobody is bound to. A refused connect alone would not do: a regular
/// file refuses too.
void remove_if_stale(const Address& address, int type) {
  const std::string path = address.host();
  struct stat file {};
  if (::lstat(path.c_str(), &file) < 0 || !S_ISSOCK(file.st_mode)) return;
  SocketAddress target(address);
  const Descriptor probe = open_socket(address, type);
  if (::connect(probe.get(), target.get(), target.size()) < 0 && errno == ECONNREFUSED) {
    ::unlink(path.c_str());
  }
}

}  // namespace

BoundSocket::BoundSocket(const Address& wanted, int type, const BindOptions& options)
    : address_(wanted.resolve().front()) {
  const bool local = address_.family() == Family::local;
  if (local && options.reuse_port) {
    throw std::invalid_argument("reuse_port needs an IP address, not " + to_string(address_));
  }
  fd_ = open_socket(address_, type);
  // On UDP, SO_REUSEADDR would let a second socket take the port without an error.
  if (!local && type == SOCK_STREAM) set_option(fd(), SOL_SOCKET, SO_REUSEADDR, 1, address_);
  if (options.reuse_port) set_option(fd(), SOL_SOCKET, SO_REUSEPORT, 1, address_);
  if (address_.family() == Family::ipv6) {
    set_option(fd(), IPPROTO_IPV6, IPV6_V6ONLY, options.ipv6_only ? 1 : 0, address_);
  }
  if (local && !address_.host().starts_with('@')) path_ = address_.host();
  if (!path_.empty() && options.remove_stale) remove_if_stale(address_, type);

  const std::string subject = to_string(address_);
  SocketAddress target(address_);
  checked(::bind(fd(), target.get(), target.size()), "bind", subject);
  if (!path_.empty()) ::lstat(path_.c_str(), &file_);
  if (!local) address_ = SocketAddress::local_to(fd());
}

BoundSocket::~BoundSocket() {
  struct stat file {};
  if (path_.empty() || fork_.forked() || ::lstat(path_.c_str(), &file) < 0) return;
  if (file.st_dev == file_.st_dev && file.st_ino == file_.st_ino) ::unlink(path_.c_str());
}

}  // namespace tickloop::detail
