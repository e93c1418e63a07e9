#include "sys/socket.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <tickloop/net/socket_option.hpp>

#include "sys/errors.hpp"
#include "sys/socket_address.hpp"

namespace tickloop::detail {
namespace {

int get_option(int fd, int name) {
  const std::string subject = name_of_descriptor(fd);
  int value = 0;
  socklen_t size = sizeof(value);
  checked(os::getsockopt(fd, SOL_SOCKET, name, &value, &size), "getsockopt", subject);
  return value;
}

}  // namespace

Socket::Socket(Descriptor fd) noexcept : fd_(std::move(fd)) { join_newest_batch(); }

Socket::Socket(Kernel* kernel, const Address& address, int type) {
  const std::string subject = to_string(address);
  const int domain = SocketAddress(address).domain();
  if (kernel != nullptr && domain == AF_UNIX)
    throw system_failure(EAFNOSUPPORT, "socket", subject + " (Unix sockets are not simulated)");
  if (kernel == nullptr && Kernel::running() != nullptr) {
    throw std::logic_error(
        "a simulated host cannot open a real socket: use the Loop that its function was given");
  }
  fd_ = Descriptor(checked(os::socket(kernel, domain, type), "socket", subject));
  join_newest_batch();
}

Socket& Socket::operator=(Socket&& other) noexcept {
  give_up();
  fd_ = std::move(other.fd_);
  batch_ = std::exchange(other.batch_, 0);
  was_shared_ = other.was_shared_;
  return *this;
}

void set_option(int fd, int level, int name, int value, const Address& subject) {
  if (os::setsockopt(fd, level, name, &value, sizeof(value)) == 0) return;
  const int error = errno;
  throw system_failure(error, "setsockopt", to_string(subject));
}

void set_tcp_options(int fd, bool no_delay, Duration keepalive, const Address& subject) {
  if (subject.family() == Address::Family::local) return;
  if (no_delay) set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1, subject);
  if (keepalive == Duration::zero()) return;
  // The kernel counts in whole seconds, up to 32,767, and sends at most 127 probes. They begin half
  // way to the limit. TCP_USER_TIMEOUT would be simpler, but it also ends a connect, and drops a
  // live peer that has no room.
  const auto total = std::chrono::ceil<std::chrono::seconds>(keepalive).count();
  const auto idle = std::clamp<std::int64_t>(total / 2, 1, 32767);
  // It takes ten probes, since on a lossy link a live peer would now and then miss a few in a row.
  const auto interval = std::clamp<std::int64_t>(total / 20, 1, 32767);
  const auto probes = std::clamp<std::int64_t>((total - idle + interval - 1) / interval, 1, 127);
  try {
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1, subject);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, static_cast<int>(idle), subject);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, static_cast<int>(interval), subject);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, static_cast<int>(probes), subject);
  } catch (const std::system_error& error) {
    // MPTCP lacks these on older kernels, and an inherited socket must work all the same.
    if (error.code().value() != EOPNOTSUPP && error.code().value() != ENOPROTOOPT) throw;
  }
}

void set_reset_on_close(int fd, bool reset) noexcept {
  const linger at_once{.l_onoff = reset ? 1 : 0, .l_linger = 0};
  os::setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

bool resets_on_close(int fd) noexcept {
  linger option{};
  socklen_t size = sizeof(option);
  return os::getsockopt(fd, SOL_SOCKET, SO_LINGER, &option, &size) == 0 && option.l_onoff != 0 &&
         option.l_linger == 0;
}

std::string name_of_descriptor(int fd) {
  constexpr std::array names{"standard input", "standard output", "standard error"};
  return is_standard(fd) ? names[static_cast<std::size_t>(fd)] : fmt::format("descriptor {}", fd);
}

bool is_socket(int fd) noexcept {
  int type = 0;
  socklen_t size = sizeof(type);
  return os::getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0;
}

void require_stream_socket(int fd, std::string_view call) {
  if (get_option(fd, SO_TYPE) != SOCK_STREAM)
    throw system_failure(EPROTOTYPE, call, name_of_descriptor(fd));
}

void require_listener(int fd, std::string_view call) {
  require_stream_socket(fd, call);
  if (get_option(fd, SO_ACCEPTCONN) == 0)
    throw system_failure(EINVAL, call, name_of_descriptor(fd) + " is not listening");
}

void make_nonblocking(int fd) {
  const std::string subject = name_of_descriptor(fd);
  const int flags = checked(::fcntl(fd, F_GETFL), "fcntl", subject);
  checked(::fcntl(fd, F_SETFL, flags | O_NONBLOCK), "fcntl", subject);
  checked(::fcntl(fd, F_SETFD, FD_CLOEXEC), "fcntl", subject);
}

void set_socket_option_bytes(int fd, int level, int name, std::span<const std::byte> value) {
  if (os::setsockopt(fd, level, name, value.data(), static_cast<socklen_t>(value.size())) == 0)
    return;
  const int error = errno;
  const char* hint =
      error == ENOPROTOOPT && Kernel::of(fd) != nullptr ? " (it is not simulated)" : "";
  throw system_failure(error, "setsockopt",
                       fmt::format("option {} of level {}{}", name, level, hint));
}

}  // namespace tickloop::detail

void tickloop::set_socket_option(int fd, int level, int name, int value) {
  detail::set_socket_option_bytes(fd, level, name, std::as_bytes(std::span(&value, 1)));
}
