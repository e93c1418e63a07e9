// Plain blocking clients on loopback, and a listener for them.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>

#include "bench.hpp"

namespace bench {

class Socket {
 public:
  /// A `receive_buffer` of zero leaves its size to the kernel.
  explicit Socket(std::uint16_t port, int receive_buffer = 0, int type = SOCK_STREAM)
      : fd_(::socket(AF_INET, type | SOCK_CLOEXEC, 0)) {
    if (receive_buffer > 0) {
      ::setsockopt(fd_, SOL_SOCKET, SO_RCVBUF, &receive_buffer, sizeof(receive_buffer));
    }
    const sockaddr_in target{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    require(::connect(fd_, reinterpret_cast<const sockaddr*>(&target), sizeof(target)) == 0,
            "cannot connect; this needs a limit of 16,000 descriptors");
    const int on = 1;
    ::setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() {
    const linger no_time_wait{1, 0};
    ::setsockopt(fd_, SOL_SOCKET, SO_LINGER, &no_time_wait, sizeof(no_time_wait));
    ::close(fd_);
  }

  [[nodiscard]] int fd() const { return fd_; }
  ssize_t send(std::string_view bytes, int flags = 0) const {
    return ::send(fd_, bytes.data(), bytes.size(), flags | MSG_NOSIGNAL);
  }
  /// Reads and discards.
  ssize_t receive(std::size_t count, int flags) const {
    return ::recv(fd_, nullptr, count, flags | MSG_TRUNC);
  }
  /// Reads and discards all that has arrived, without waiting, and returns how much that was.
  std::size_t drain() const {
    return static_cast<std::size_t>(std::max<ssize_t>(receive(1U << 30U, MSG_DONTWAIT), 0));
  }
  /// Discards one datagram, and returns its size, or zero if none has come within a second.
  std::size_t await_datagram() const {
    pollfd readable{fd_, POLLIN, 0};
    return ::poll(&readable, 1, 1000) == 1 ? static_cast<std::size_t>(receive(0, 0)) : 0;
  }

 private:
  int fd_;
};

/// Listens on a free port. The sockets that it accepts are non-blocking, with TCP_NODELAY.
class Listener {
 public:
  Listener() {
    const int on = 1;
    ::setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    auto* address = reinterpret_cast<sockaddr*>(&local_);
    socklen_t size = sizeof(local_);
    require(::bind(fd_, address, size) == 0 && ::listen(fd_, 1) == 0, "cannot listen");
    ::getsockname(fd_, address, &size);
  }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() { ::close(fd_); }

  [[nodiscard]] std::uint16_t port() const { return ntohs(local_.sin_port); }
  [[nodiscard]] int accept() const {
    const int fd = ::accept4(fd_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    require(fd >= 0, "cannot accept");
    return fd;
  }

 private:
  int fd_ = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in local_{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
};

}  // namespace bench
