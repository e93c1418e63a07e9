// The server's time for each round trip of 64 bytes over loopback TCP.
//
// Clients and servers share one thread, and the servers take turns: the clients write, one turn of
// a server is timed, and the clients read. So every server sees the same batches, and the scheduler
// adds no noise.
#include <fmt/format.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <deque>
#include <random>

#include "sockets.hpp"
#include "subjects/subjects.hpp"

namespace bench {
namespace {

class BareEpoll final : public EchoServer {
 public:
  ~BareEpoll() override { std::for_each(fds_.begin(), fds_.end(), ::close); }

  void adopt(int fd) override {
    epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
    ::epoll_ctl(fds_[0], EPOLL_CTL_ADD, fd, &event);
    fds_.push_back(fd);
  }
  void poll() override {
    const int ready = ::epoll_wait(fds_[0], events_.data(), static_cast<int>(events_.size()), 0);
    std::for_each_n(events_.begin(), ready, [this](const epoll_event& event) {
      const ssize_t count = ::recv(event.data.fd, buffer_.data(), buffer_.size(), 0);
      if (count > 0)
        ::send(event.data.fd, buffer_.data(), static_cast<std::size_t>(count), MSG_NOSIGNAL);
    });
  }

 private:
  std::vector<int> fds_{::epoll_create1(EPOLL_CLOEXEC)};
  std::array<epoll_event, 1024> events_{};
  std::array<char, 65536> buffer_{};
};

struct Contestant {
  Contestant(std::string its_name, std::unique_ptr<EchoServer> its_server, std::size_t connections)
      : name(std::move(its_name)), server(std::move(its_server)) {
    const int listener = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    sockaddr_in local{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof(local);
    const int on = 1;
    ::setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    require(::bind(listener, reinterpret_cast<sockaddr*>(&local), size) == 0 &&
                ::listen(listener, 1) == 0,
            "cannot listen");
    ::getsockname(listener, reinterpret_cast<sockaddr*>(&local), &size);
    while (clients.size() < connections) {
      clients.emplace_back(ntohs(local.sin_port));
      server->adopt(::accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    }
    ::close(listener);
  }

  void round_trip() {
    static const std::string message(64, 'x');
    for (const Socket& client : clients) client.send(message);
    const auto turn = [this] { return nanoseconds_for([this] { server->poll(); }); };
    double time = turn();
    for (const Socket& client : clients) {
      while (client.receive(message.size(), MSG_DONTWAIT) < 0) time += turn();
    }
    times.push_back(time / static_cast<double>(clients.size()));
  }

  std::string name;
  std::unique_ptr<EchoServer> server;
  std::deque<Socket> clients;
  std::vector<double> times;
};

Figures measure_echo(std::size_t connections) {
  std::vector<std::pair<std::string, std::unique_ptr<EchoServer> (*)()>> entries{
      {"tickloop", ours.echo},
      {"epoll", make<EchoServer, BareEpoll>},
      {"libev", libev.echo},
      {"libuv", libuv.echo},
      {"Asio", asio_library.echo}};
  std::shuffle(entries.begin(), entries.end(), std::random_device());
  std::deque<Contestant> contestants;
  for (const auto& [name, create] : entries) contestants.emplace_back(name, create(), connections);

  for (const TimePoint end = steady_now() + 500ms; steady_now() < end;) {
    for (Contestant& contestant : contestants) {
      for (int i = 0; i < 10; ++i) contestant.round_trip();
    }
  }
  Figures figures;
  for (const Contestant& contestant : contestants)
    figures[contestant.name] = percentile(contestant.times, 0.5);
  return figures;
}

}  // namespace

void add_echo() {
  for (const std::size_t connections : {1U, 64U}) {
    add(fmt::format("echo/{} at once", connections), 15,
        [connections] { return measure_echo(connections); });
  }
}

}  // namespace bench
