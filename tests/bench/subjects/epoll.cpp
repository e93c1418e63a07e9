// Bare epoll: the least that a server can do, with no timeout, no queue and no parsing.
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

}  // namespace

std::unique_ptr<SocketServer> epoll_echo() {
  return std::make_unique<BareEpoll<EPOLLIN, echo_once>>();
}

std::unique_ptr<SocketServer> epoll_source() {
  return std::make_unique<BareEpoll<EPOLLOUT, fill_socket>>();
}

}  // namespace bench
