// The system calls on a socket. Each goes to Linux or to a simulated kernel, by the descriptor's
// number. Sends never raise SIGPIPE, and new sockets are non-blocking and closed on exec. A
// stream's calls say MSG_DONTWAIT too, for a socket that we share with a shell and so leave
// blocking.
#pragma once

#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sys/kernel.hpp"
#include "sys/sigpipe.hpp"

namespace tickloop::detail::os {

/// `kernel` is null for Linux.
inline int socket(Kernel* kernel, int domain, int type) noexcept {
  if (kernel != nullptr) return kernel->socket(domain, type);
  return ::socket(domain, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

inline int bind(int fd, const sockaddr* address, socklen_t size) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->bind(fd, address, size);
  return ::bind(fd, address, size);
}

inline int listen(int fd, int backlog) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->listen(fd, backlog);
  return ::listen(fd, backlog);
}

inline int accept(int fd, sockaddr* address, socklen_t* size) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->accept(fd, address, size);
  return ::accept4(fd, address, size, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

inline int connect(int fd, const sockaddr* address, socklen_t size) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->connect(fd, address, size);
  return ::connect(fd, address, size);
}

inline int shutdown(int fd, int how) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->shutdown(fd, how);
  return ::shutdown(fd, how);
}

inline ssize_t recv(int fd, void* buffer, std::size_t size) noexcept {
  if (Kernel* kernel = Kernel::of(fd))
    return kernel->recvfrom(fd, buffer, size, 0, nullptr, nullptr);
  return ::recv(fd, buffer, size, MSG_DONTWAIT);
}

inline ssize_t recvmsg(int fd, msghdr* message, int flags) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->recvmsg(fd, message, flags);
  return ::recvmsg(fd, message, flags);
}

inline int recvmmsg(int fd, std::span<mmsghdr> messages, int flags) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->recvmmsg(fd, messages, flags);
  return ::recvmmsg(fd, messages.data(), static_cast<unsigned>(messages.size()), flags, nullptr);
}

/// In these two, `flags` is for hints, which a simulated kernel ignores.
inline ssize_t send(int fd, const void* bytes, std::size_t size, int flags = 0) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->sendto(fd, bytes, size, nullptr, 0);
  return ::send(fd, bytes, size, flags | MSG_NOSIGNAL | MSG_DONTWAIT);
}

inline ssize_t sendmsg(int fd, const msghdr* message, int flags = 0) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->sendmsg(fd, message);
  return ::sendmsg(fd, message, flags | MSG_NOSIGNAL | MSG_DONTWAIT);
}

inline ssize_t sendto(int fd, const void* bytes, std::size_t size, const sockaddr* to,
                      socklen_t to_size) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->sendto(fd, bytes, size, to, to_size);
  return ::sendto(fd, bytes, size, MSG_NOSIGNAL, to, to_size);
}

inline int sendmmsg(int fd, std::span<mmsghdr> messages) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->sendmmsg(fd, messages);
  return ::sendmmsg(fd, messages.data(), static_cast<unsigned>(messages.size()), MSG_NOSIGNAL);
}

/// A simulated kernel has no files, and refuses as Linux does for a file that it cannot send.
inline ssize_t sendfile(int fd, int file, off64_t offset, std::size_t size) noexcept {
  if (Kernel::of(fd) != nullptr) return errno = EINVAL, -1;
  return without_sigpipe(size, [&] { return ::sendfile64(fd, file, &offset, size); });
}

inline int getsockname(int fd, sockaddr* address, socklen_t* size) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->getsockname(fd, address, size);
  return ::getsockname(fd, address, size);
}

inline int getpeername(int fd, sockaddr* address, socklen_t* size) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->getpeername(fd, address, size);
  return ::getpeername(fd, address, size);
}

inline int getsockopt(int fd, int level, int name, void* value, socklen_t* size) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->getsockopt(fd, level, name, value, size);
  return ::getsockopt(fd, level, name, value, size);
}

inline int setsockopt(int fd, int level, int name, const void* value, socklen_t size) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->setsockopt(fd, level, name, value, size);
  return ::setsockopt(fd, level, name, value, size);
}

inline int ioctl(int fd, unsigned long request, int* value) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->ioctl(fd, request, value);
  return ::ioctl(fd, request, value);
}

inline int close(int fd) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->close(fd);
  return ::close(fd);
}

}  // namespace tickloop::detail::os
