#include "net/socket.hpp"

#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "base/descriptor.hpp"
#include "base/errors.hpp"

namespace tickloop::detail {
namespace {

using Family = Address::Family;
constexpr socklen_t path_offset = offsetof(sockaddr_un, sun_path);

template <class To, class From>
To copy_as(const From& from) noexcept {
  To to{};
  std::memcpy(&to, &from, std::min(sizeof(to), sizeof(from)));
  return to;
}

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

SocketAddress::SocketAddress(const Address& address) {
  if (address.family_ == Family::ipv4) {
    sockaddr_in in{};
    in.sin_family = AF_INET;
    in.sin_port = htons(address.port_);
    in.sin_addr = copy_as<in_addr>(address.number_);
    storage_ = copy_as<sockaddr_storage>(in);
    size_ = sizeof(in);
  } else if (address.family_ == Family::ipv6) {
    const sockaddr_in6 in{AF_INET6, htons(address.port_), 0, copy_as<in6_addr>(address.number_),
                          address.zone_};
    storage_ = copy_as<sockaddr_storage>(in);
    size_ = sizeof(in);
  } else if (address.family_ == Family::local) {
    sockaddr_un local{AF_UNIX, {}};
    const std::size_t length = address.text().copy(local.sun_path, sizeof(local.sun_path));
    if (local.sun_path[0] == '@') local.sun_path[0] = '\0';
    storage_ = copy_as<sockaddr_storage>(local);
    size_ = path_offset + static_cast<socklen_t>(length);
  } else if (address.family_ == Family::name) {
    throw std::invalid_argument(to_string(address) + " is a name: resolve() it first");
  } else {
    throw std::invalid_argument("the address is empty");
  }
}

Address SocketAddress::address() const {
  Address result;
  if (domain() == AF_INET) {
    const auto in = copy_as<sockaddr_in>(storage_);
    result.family_ = Family::ipv4;
    result.port_ = ntohs(in.sin_port);
    std::memcpy(result.number_.data(), &in.sin_addr, sizeof(in.sin_addr));
  } else if (domain() == AF_INET6) {
    const auto in = copy_as<sockaddr_in6>(storage_);
    result.family_ = Family::ipv6;
    result.port_ = ntohs(in.sin6_port);
    result.zone_ = in.sin6_scope_id;
    std::memcpy(result.number_.data(), &in.sin6_addr, sizeof(in.sin6_addr));
  } else if (domain() == AF_UNIX) {
    result.family_ = Family::local;
    if (size_ <= path_offset) return result;
    const auto local = copy_as<sockaddr_un>(storage_);
    std::string name(local.sun_path, std::min<std::size_t>(size_, sizeof(local)) - path_offset);
    if (name[0] == '\0') {
      name[0] = '@';
    } else {
      name.resize(std::min(name.find('\0'), name.size()));
    }
    result.text_ = std::make_shared<const std::string>(std::move(name));
  }
  return result;
}

Address SocketAddress::local_to(int fd) {
  SocketAddress local;
  checked(::getsockname(fd, local.get(), &local.size()), "getsockname");
  return local.address();
}

Address SocketAddress::peer_of(int fd) {
  const std::string subject = fmt::format("descriptor {}", fd);
  SocketAddress peer;
  checked(::getpeername(fd, peer.get(), &peer.size()), "getpeername", subject);
  return peer.address();
}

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

bool is_connected_to_itself(int fd) {
  SocketAddress peer;  // this fails if the peer has reset already, which the first read reports
  return ::getpeername(fd, peer.get(), &peer.size()) == 0 &&
         peer.address() == SocketAddress::local_to(fd);
}

void reset_on_close(int fd) noexcept {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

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
