// Bare epoll: the least that a server can do, with no timeout, no queue and no parsing.
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "subjects/subjects.hpp"

namespace bench {
namespace {

/// Calls `Serve` with each socket that is ready for `Events`, and a buffer.
template <std::uint32_t Events, void (*Serve)(int fd, std::span<char> buffer)>
class BareEpoll final : public SocketServer {
 public:
  ~BareEpoll() override { std::for_each(fds_.begin(), fds_.end(), ::close); }

  void adopt(int fd) override {
    epoll_event event{.events = Events, .data = {.fd = fd}};
    ::epoll_ctl(fds_[0], EPOLL_CTL_ADD, fd, &event);
    fds_.push_back(fd);
  }
  void poll() override {
    const int ready = ::epoll_wait(fds_[0], events_.data(), static_cast<int>(events_.size()), 0);
    std::for_each_n(events_.begin(), ready,
                    [this](const epoll_event& event) { Serve(event.data.fd, buffer_); });
  }

 private:
  std::vector<int> fds_{::epoll_create1(EPOLL_CLOEXEC)};
  std::array<epoll_event, 1024> events_{};
  std::array<char, piece_size> buffer_{};
};

void echo_once(int fd, std::span<char> buffer) {
  const ssize_t count = ::recv(fd, buffer.data(), buffer.size(), 0);
  if (count > 0) ::send(fd, buffer.data(), static_cast<std::size_t>(count), MSG_NOSIGNAL);
}

void fill_socket(int fd, std::span<char> buffer) {
  while (::send(fd, buffer.data(), buffer.size(), MSG_NOSIGNAL) == std::ssize(buffer)) {
  }
}

/// One `recvmmsg` for a burst, and one `sendmmsg` for its replies.
class BareDatagramServer final : public DatagramServer {
 public:
  explicit BareDatagramServer(Replies replies) : replies_(replies) {
    auto* address = reinterpret_cast<sockaddr*>(&local_);
    socklen_t size = sizeof(local_);
    require(::bind(fd_, address, size) == 0, "cannot bind");
    ::getsockname(fd_, address, &size);
    epoll_event event{.events = EPOLLIN, .data = {}};
    ::epoll_ctl(set_, EPOLL_CTL_ADD, fd_, &event);
    for (std::size_t i = 0; i < burst_size; ++i) {
      pieces_[i] = {bytes_[i].data(), request_size};
      headers_[i].msg_hdr = {&senders_[i], sizeof(sockaddr_in), &pieces_[i], 1, nullptr, 0, 0};
    }
  }
  ~BareDatagramServer() override {
    ::close(fd_);
    ::close(set_);
  }

  [[nodiscard]] std::uint16_t port() const override { return ntohs(local_.sin_port); }
  void poll() override {
    if (epoll_event event{}; ::epoll_wait(set_, &event, 1, 0) != 1) return;
    const auto count = static_cast<unsigned>(
        std::max(::recvmmsg(fd_, headers_.data(), burst_size, 0, nullptr), 0));
    received += count;
    if (replies_ == Replies::each) ::sendmmsg(fd_, headers_.data(), count, 0);
  }

 private:
  Replies replies_;
  int set_ = ::epoll_create1(EPOLL_CLOEXEC);
  int fd_ = ::socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  sockaddr_in local_{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  std::array<mmsghdr, burst_size> headers_{};
  std::array<iovec, burst_size> pieces_{};
  std::array<sockaddr_in, burst_size> senders_{};
  std::array<std::array<char, request_size>, burst_size> bytes_{};
};

}  // namespace

std::unique_ptr<DatagramServer> epoll_datagram_server(Replies replies) {
  return std::make_unique<BareDatagramServer>(replies);
}

std::unique_ptr<SocketServer> epoll_echo() {
  return std::make_unique<BareEpoll<EPOLLIN, echo_once>>();
}

std::unique_ptr<SocketServer> epoll_source() {
  return std::make_unique<BareEpoll<EPOLLOUT, fill_socket>>();
}

}  // namespace bench
