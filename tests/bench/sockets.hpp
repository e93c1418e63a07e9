// Plain blocking clients on loopback.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <string_view>

#include "bench.hpp"

namespace bench {

class Socket {
 public:
  explicit Socket(std::uint16_t port) {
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

 private:
  int fd_ = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
};

}  // namespace bench
