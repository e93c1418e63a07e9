#include "faults/inject.hpp"

#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

#include <csignal>

namespace test {
namespace {

thread_local Fault* current = nullptr;

std::size_t shortened(std::size_t size) {
  return injected.most_bytes == 0 ? size : std::min(size, injected.most_bytes);
}

}  // namespace

Injected injected;
thread_local std::string_view looked_up_name;
std::atomic<long> look_ups_ended;

Fault::Fault(std::string_view call, int error, int nth, Lasts lasts)
    : call_(call), error_(error), countdown_(nth), lasts_(lasts) {
  current = this;
}

Fault::~Fault() { current = nullptr; }

bool Fault::strikes(std::string_view call) {
  if (current == nullptr || current->call_ != call) return false;
  ++current->calls_;
  if (--current->countdown_ > 0 || (current->countdown_ < 0 && current->lasts_ == Lasts::once))
    return false;
  errno = current->error_;
  return true;
}

}  // namespace test

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-identifier-naming)
#define WRAP(result, name, parameters, arguments)                      \
  result __real_##name parameters;                                     \
  result __wrap_##name parameters {                                    \
    return test::Fault::strikes(#name) ? -1 : __real_##name arguments; \
  }

extern "C" {

// clang-format off
WRAP(int, accept4, (int a, sockaddr* b, socklen_t* c, int d), (a, b, c, d))
WRAP(int, bind, (int a, const sockaddr* b, socklen_t c), (a, b, c))
WRAP(int, dup3, (int a, int b, int c), (a, b, c))
WRAP(int, epoll_create1, (int a), (a))
WRAP(int, epoll_wait, (int a, epoll_event* b, int c, int d), (a, b, c, d))
WRAP(int, eventfd, (unsigned a, int b), (a, b))
WRAP(int, eventfd_write, (int a, eventfd_t b), (a, b))
WRAP(int, fcntl, (int a, int b, long c), (a, b, c))
WRAP(int, getpeername, (int a, sockaddr* b, socklen_t* c), (a, b, c))
WRAP(int, getsockname, (int a, sockaddr* b, socklen_t* c), (a, b, c))
WRAP(int, listen, (int a, int b), (a, b))
WRAP(int, open, (const char* a, int b, mode_t c), (a, b, c))
WRAP(int, pipe2, (int* a, int b), (a, b))
WRAP(ssize_t, pread64, (int a, void* b, size_t c, off64_t d), (a, b, test::shortened(c), d))
WRAP(ssize_t, read, (int a, void* b, size_t c), (a, b, c))
WRAP(ssize_t, recv, (int a, void* b, size_t c, int d), (a, b, test::shortened(c), d))
WRAP(int, recvmmsg, (int a, mmsghdr* b, unsigned c, int d, timespec* e), (a, b, c, d, e))
WRAP(ssize_t, recvmsg, (int a, msghdr* b, int c), (a, b, c))
WRAP(ssize_t, send, (int a, const void* b, size_t c, int d), (a, b, test::shortened(c), d))
WRAP(ssize_t, sendfile64, (int a, int b, off64_t* c, size_t d), (a, b, c, d))
WRAP(int, sendmmsg, (int a, mmsghdr* b, unsigned c, int d), (a, b, static_cast<unsigned>(test::shortened(c)), d))
WRAP(ssize_t, sendmsg, (int a, const msghdr* b, int c), (a, b, c))
WRAP(ssize_t, sendto, (int a, const void* b, size_t c, int d, const sockaddr* e, socklen_t f), (a, b, c, d, e, f))
WRAP(int, setsockopt, (int a, int b, int c, const void* d, socklen_t e), (a, b, c, d, e))
WRAP(int, shutdown, (int a, int b), (a, b))
WRAP(int, sigaction, (int a, const struct sigaction* b, struct sigaction* c), (a, b, c))
WRAP(int, socket, (int a, int b, int c), (a, b, c))
WRAP(int, timerfd_create, (int a, int b), (a, b))
WRAP(ssize_t, writev, (int a, const iovec* b, int c), (a, b, c))
// clang-format on

// What _FORTIFY_SOURCE turns one of them into.
ssize_t __wrap___recv_chk(int a, void* b, size_t c, size_t /*room*/, int d) {
  return __wrap_recv(a, b, c, d);
}

long __real_syscall(long number, long a, long b, long c, long d, long e, long f);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (number == SYS_pidfd_open && test::Fault::strikes("pidfd_open")) return -1;
  return __real_syscall(number, a, b, c, d, e, f);
}

decltype(posix_spawnp) __real_posix_spawnp;
int __wrap_posix_spawnp(pid_t* pid, const char* file, const posix_spawn_file_actions_t* actions,
                        const posix_spawnattr_t* attributes, char* const* words,
                        char* const* variables) {
  if (test::Fault::strikes("posix_spawnp")) return errno;
  return __real_posix_spawnp(pid, file, actions, attributes, words, variables);
}

void* __real_mmap(void* address, size_t size, int access, int flags, int fd, off_t offset);
void* __wrap_mmap(void* address, size_t size, int access, int flags, int fd, off_t offset) {
  return test::Fault::strikes("mmap") ? MAP_FAILED
                                      : __real_mmap(address, size, access, flags, fd, offset);
}

int __real_epoll_ctl(int set, int operation, int fd, epoll_event* event);
int __wrap_epoll_ctl(int set, int operation, int fd, epoll_event* event) {
  // Removing a descriptor needs no resources, so that cannot fail.
  const bool fails = operation != EPOLL_CTL_DEL && test::Fault::strikes("epoll_ctl");
  return fails ? -1 : __real_epoll_ctl(set, operation, fd, event);
}

int __real_connect(int fd, const sockaddr* address, socklen_t size);
int __wrap_connect(int fd, const sockaddr* address, socklen_t size) {
  if (test::injected.connect_to_self && __real_bind(fd, address, size) < 0) return -1;
  const int result = test::Fault::strikes("connect") ? -1 : __real_connect(fd, address, size);
  if (test::injected.gvisor && result < 0 && errno == EPROTOTYPE) errno = ECONNREFUSED;
  return result;
}

int __real_getsockopt(int fd, int level, int name, void* value, socklen_t* size);
int __wrap_getsockopt(int fd, int level, int name, void* value, socklen_t* size) {
  if (test::injected.old_tcp_info && level == IPPROTO_TCP && name == TCP_INFO)
    *size = std::min<socklen_t>(*size, 232);
  return test::Fault::strikes("getsockopt") ? -1 : __real_getsockopt(fd, level, name, value, size);
}

int __real_ioctl(int fd, unsigned long request, int* count);
int __wrap_ioctl(int fd, unsigned long request, int* count) {
  if (test::injected.gvisor && (request == SIOCOUTQNSD || request == SIOCOUTQ))
    return errno = ENOTTY, -1;
  return test::Fault::strikes("ioctl") ? -1 : __real_ioctl(fd, request, count);
}

int __real_timerfd_settime(int fd, int flags, const itimerspec* setting, itimerspec* former);
int __wrap_timerfd_settime(int fd, int flags, const itimerspec* setting, itimerspec* former) {
  if (test::injected.gvisor && (flags & TFD_TIMER_CANCEL_ON_SET) != 0) return errno = EINVAL, -1;
  return test::Fault::strikes("timerfd_settime")
             ? -1
             : __real_timerfd_settime(fd, flags, setting, former);
}

int __real_getaddrinfo(const char* name, const char* service, const addrinfo* hints,
                       addrinfo** list);
int __wrap_getaddrinfo(const char* name, const char* service, const addrinfo* hints,
                       addrinfo** list) {
  test::looked_up_name = name;
  const int injected_code = test::injected.look_up();
  ++test::look_ups_ended;
  if (injected_code != 0) return injected_code;
  addrinfo numeric = *hints;
  numeric.ai_flags |= AI_NUMERICHOST;
  const int code = __real_getaddrinfo("127.0.0.2", service, &numeric, list);
  return code != 0 ? code : __real_getaddrinfo("127.0.0.1", service, &numeric, &(*list)->ai_next);
}
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-identifier-naming)
