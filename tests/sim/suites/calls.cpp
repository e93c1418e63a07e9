// The system calls of the library and of the tests, which the linker's --wrap sends here. A call on
// a placeholder goes to the simulated kernel, and nothing here can make a real socket.
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "sim/suites/stand_in.hpp"
#include "support/peer.hpp"

namespace test {
namespace {

using detail::Kernel;

/// Fails the test and the call.
int refuse(std::string_view feature) {
  ADD_FAILURE() << "a test that uses " << feature << " must call needs_linux";
  errno = ENOSYS;
  return -1;
}

/// Makes `call(Kernel&, int fd)`, and delivers whatever that has sent.
template <class Call>
auto simulate(const StandIn::File& file, Call call) {
  const auto result = call(file.host->kernel(), file.fd);
  file.host->deliver();
  return result;
}

Duration duration_of(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

/// Waits as `poll` does. A wait with no timeout fails once patience runs out, as it would hang.
bool await(StandIn& host, int milliseconds, const std::function<bool()>& ready) {
  if (milliseconds >= 0) return host.wait(milliseconds * 1ms, ready), true;
  errno = EDEADLK;
  return host.wait(patience, ready);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-identifier-naming)
#define PASS_ON(result, name, parameters, arguments, simulated)                       \
  result __real_##name parameters;                                                    \
  result __wrap_##name parameters {                                                   \
    const StandIn::File* file = StandIn::find(a);                                     \
    if (file == nullptr) return __real_##name arguments;                              \
    return simulate(*file, [&](Kernel& kernel, int fd) { return kernel.simulated; }); \
  }

extern "C" {

// clang-format off
PASS_ON(int, bind, (int a, const sockaddr* b, socklen_t c), (a, b, c), bind(fd, b, c))
PASS_ON(int, eventfd_write, (int a, eventfd_t b), (a, b), eventfd_write(fd))
PASS_ON(int, getpeername, (int a, sockaddr* b, socklen_t* c), (a, b, c), getpeername(fd, b, c))
PASS_ON(int, getsockname, (int a, sockaddr* b, socklen_t* c), (a, b, c), getsockname(fd, b, c))
PASS_ON(int, getsockopt, (int a, int b, int c, void* d, socklen_t* e), (a, b, c, d, e), getsockopt(fd, b, c, d, e))
PASS_ON(int, ioctl, (int a, unsigned long b, int* c), (a, b, c), ioctl(fd, b, c))
PASS_ON(int, listen, (int a, int b), (a, b), listen(fd, b))
PASS_ON(ssize_t, read, (int a, void* b, size_t c), (a, b, c), recvfrom(fd, b, c, 0, nullptr, nullptr))
PASS_ON(ssize_t, recv, (int a, void* b, size_t c, int d), (a, b, c, d), recvfrom(fd, b, c, d, nullptr, nullptr))
PASS_ON(ssize_t, recvfrom, (int a, void* b, size_t c, int d, sockaddr* e, socklen_t* f), (a, b, c, d, e, f), recvfrom(fd, b, c, d, e, f))
PASS_ON(int, recvmmsg, (int a, mmsghdr* b, unsigned c, int d, timespec* e), (a, b, c, d, e), recvmmsg(fd, {b, c}, d))
PASS_ON(ssize_t, recvmsg, (int a, msghdr* b, int c), (a, b, c), recvmsg(fd, b, c))
PASS_ON(ssize_t, send, (int a, const void* b, size_t c, int d), (a, b, c, d), sendto(fd, b, c, nullptr, 0))
PASS_ON(int, sendmmsg, (int a, mmsghdr* b, unsigned c, int d), (a, b, c, d), sendmmsg(fd, {b, c}))
PASS_ON(ssize_t, sendmsg, (int a, const msghdr* b, int c), (a, b, c), sendmsg(fd, b))
PASS_ON(ssize_t, sendto, (int a, const void* b, size_t c, int d, const sockaddr* e, socklen_t f), (a, b, c, d, e, f), sendto(fd, b, c, e, f))
PASS_ON(int, shutdown, (int a, int b), (a, b), shutdown(fd, b))
PASS_ON(int, timerfd_settime, (int a, int b, const itimerspec* c, itimerspec* d), (a, b, c, d), timerfd_settime(fd, TimePoint(duration_of(c->it_value))))
PASS_ON(ssize_t, write, (int a, const void* b, size_t c), (a, b, c), sendto(fd, b, c, nullptr, 0))
// clang-format on

ssize_t __wrap_sendfile64(int /*fd*/, int /*file*/, off64_t* /*offset*/, size_t /*size*/) {
  return errno = EINVAL, -1;  // The library answers so for a simulated socket.
}

// What _FORTIFY_SOURCE turns two of them into.
ssize_t __wrap___recv_chk(int fd, void* buffer, size_t size, size_t /*room*/, int flags) {
  return __wrap_recv(fd, buffer, size, flags);
}
ssize_t __wrap___recvfrom_chk(int fd, void* buffer, size_t size, size_t /*room*/, int flags,
                              sockaddr* from, socklen_t* from_size) {
  return __wrap_recvfrom(fd, buffer, size, flags, from, from_size);
}

// Making and closing descriptors.

int __wrap_socket(int domain, int type, int protocol) {
  if ((domain != AF_INET && domain != AF_INET6) || protocol != 0)
    return refuse("a socket other than TCP or UDP");
  StandIn& host = StandIn::current();
  return host.adopt(host.kernel().socket(domain, type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)),
                    (type & SOCK_NONBLOCK) != 0);
}

int __wrap_epoll_create1(int /*flags*/) {
  StandIn& host = StandIn::current();
  return host.adopt(host.kernel().epoll_create(), false);
}

int __wrap_eventfd(unsigned /*count*/, int /*flags*/) {
  StandIn& host = StandIn::current();
  return host.adopt(host.kernel().eventfd(), true);
}

int __wrap_timerfd_create(int clock, int /*flags*/) {
  if (clock != CLOCK_MONOTONIC) return refuse("the wall clock or the boot clock");
  StandIn& host = StandIn::current();
  return host.adopt(host.kernel().timerfd_create(clock), true);
}

int __real_dup(int fd);
int __wrap_dup(int fd) { return StandIn::duplicate(fd, __real_dup(fd)); }

/// The flags are kept by the placeholder.
int __real_fcntl(int fd, int command, long value);
int __wrap_fcntl(int fd, int command, long value) {
  const int result = __real_fcntl(fd, command, value);
  return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? StandIn::duplicate(fd, result) : result;
}

int __real_close(int fd);
int __wrap_close(int fd) {
  StandIn::forget(fd);
  return __real_close(fd);
}

// Sockets.

int __wrap_accept4(int fd, sockaddr* address, socklen_t* size, int flags) {
  const StandIn::File* file = StandIn::find(fd);
  if (file == nullptr) return refuse("a real listener");
  const int made =
      simulate(*file, [&](Kernel& kernel, int own) { return kernel.accept(own, address, size); });
  return file->host->adopt(made, (flags & SOCK_NONBLOCK) != 0);
}

/// This is the only call on a socket that the tests expect to block.
int __wrap_connect(int fd, const sockaddr* address, socklen_t size) {
  const StandIn::File* file = StandIn::find(fd);
  if (file == nullptr) return refuse("a real socket");
  if (file->host->is_cut()) return refuse("another connection while a peer has vanished");
  const int result =
      simulate(*file, [&](Kernel& kernel, int own) { return kernel.connect(own, address, size); });
  if (result == 0 || errno != EINPROGRESS || (__real_fcntl(fd, F_GETFL, 0) & O_NONBLOCK) != 0)
    return result;
  Kernel& kernel = file->host->kernel();
  if (!await(*file->host, -1, [&] { return kernel.poll(file->fd) != 0; })) return -1;
  socklen_t error_size = sizeof(int);
  kernel.getsockopt(file->fd, SOL_SOCKET, SO_ERROR, &errno, &error_size);
  return errno == 0 ? 0 : -1;
}

int __wrap_setsockopt(int fd, int level, int name, const void* value, socklen_t size) {
  const StandIn::File* file = StandIn::find(fd);
  if (file == nullptr) return refuse("a real socket");
  // The only filter is that of `Peer::vanish`, which drops everything.
  if (level == SOL_SOCKET && name == SO_ATTACH_FILTER)
    return file->host->cut_until_closed(file->fd), 0;
  // The simulator has no congestion control, delays no acknowledgement, and limits no buffer.
  if (level == IPPROTO_TCP && (name == TCP_CONGESTION || name == TCP_QUICKACK)) return 0;
  if (level == SOL_SOCKET && name == SO_SNDBUFFORCE) name = SO_SNDBUF;
  return simulate(*file, [&](Kernel& kernel, int own) {
    return kernel.setsockopt(own, level, name, value, size);
  });
}

/// Two ends of a TCP connection do for a test that only wants a stream.
int __wrap_socketpair(int /*domain*/, int type, int /*protocol*/, int* fds) {
  if (type != (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)) return refuse("Unix sockets");
  const Port port;
  port.listen(1);
  const Peer caller(port.address());
  fds[0] = __wrap_accept4(port.fd(), nullptr, nullptr, SOCK_NONBLOCK);
  fds[1] = __wrap_dup(caller.fd());
  return 0;
}

// Waiting, and the clock.

int __wrap_epoll_ctl(int set, int operation, int fd, epoll_event* event) {
  const StandIn::File* watcher = StandIn::find(set);
  const StandIn::File* watched = StandIn::find(fd);
  if (watcher == nullptr || watched == nullptr) return refuse("a real descriptor in a loop");
  return watcher->host->control(watcher->fd, operation, watched->fd, event);
}

int __wrap_epoll_wait(int set, epoll_event* events, int most, int milliseconds) {
  const StandIn::File* file = StandIn::find(set);
  if (file == nullptr) return refuse("a real epoll set");
  Kernel& kernel = file->host->kernel();
  file->host->give_turn_to(file->fd);
  if (!await(*file->host, milliseconds, [&] { return kernel.poll(file->fd) != 0; })) return -1;
  return kernel.epoll_wait(file->fd, {events, static_cast<std::size_t>(most)});
}

int __real_poll(pollfd* entries, nfds_t count, int milliseconds);
int __wrap_poll(pollfd* entries, nfds_t count, int milliseconds) {
  if (count != 1) return refuse("a poll of several descriptors");
  const StandIn::File* file = StandIn::find(entries->fd);
  if (file == nullptr) return __real_poll(entries, count, milliseconds);
  if (file->host->is_set(file->fd)) file->host->give_turn_to(file->fd);
  const auto ready = [&] {
    const auto flags = static_cast<int>(file->host->kernel().poll(file->fd));
    entries->revents = static_cast<short>(flags & (entries->events | POLLERR | POLLHUP));
    return entries->revents != 0;
  };
  if (!await(*file->host, milliseconds, ready)) return -1;
  return entries->revents != 0 ? 1 : 0;
}

int __wrap_nanosleep(const timespec* time, timespec* /*left*/) {
  StandIn::current().wait(duration_of(*time), [] { return false; });
  return 0;
}

// What would go to Linux unnoticed.

pid_t __wrap_fork() { return refuse("fork"); }

int __wrap_getaddrinfo(const char* /*name*/, const char* /*service*/, const addrinfo* /*hints*/,
                       addrinfo** /*list*/) {
  refuse("the resolver");
  return EAI_SYSTEM;
}
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-identifier-naming)

/// This is `std::chrono::steady_clock::now`, whose own system call is out of the linker's reach.
TimePoint steady_now() asm("__wrap__ZNSt6chrono3_V212steady_clock3nowEv");
TimePoint steady_now() { return StandIn::current().kernel().now(); }

}  // namespace test
