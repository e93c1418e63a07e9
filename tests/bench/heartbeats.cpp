// The main job as a whole: heartbeat_server with 15,000 clients, beside the same server on libuv
// and on Asio. Each is charged its own process's CPU time and resident memory.
//
// The three run at the same time, so that the machine's noise falls on them alike. Each has a
// process that plays its clients, which answer each PING with a PONG. They connect at an even rate
// over one interval, so the heartbeats are spread evenly too.
#include <fmt/format.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <deque>
#include <random>
#include <span>
#include <thread>

#include "child.hpp"
#include "heartbeats/protocol.hpp"
#include "sockets.hpp"

namespace bench {
namespace {

class Crowd {
 public:
  static constexpr std::size_t size = 15'000;

  /// Returns once all have connected.
  explicit Crowd(std::uint16_t port) {
    for (const TimePoint start = steady_now(); clients_.size() < size;) {
      std::this_thread::sleep_until(start + Duration(protocol::interval) * clients_.size() / size);
      epoll_event event{.events = EPOLLIN, .data = {.u64 = clients_.size()}};
      ::epoll_ctl(set_, EPOLL_CTL_ADD, clients_.emplace_back(port).fd(), &event);
      if (steady_now() > start + protocol::interval) answer(0);
    }
  }
  Crowd(const Crowd&) = delete;
  Crowd& operator=(const Crowd&) = delete;
  ~Crowd() { ::close(set_); }

  /// Returns the number of heartbeats.
  double answer_for(Duration time) {
    double count = 0;
    for (const TimePoint end = steady_now() + time; steady_now() < end;) count += answer(10);
    return count;
  }

 private:
  int answer(int milliseconds) {
    std::array<epoll_event, 256> events{};
    const int count = std::max(::epoll_wait(set_, events.data(), events.size(), milliseconds), 0);
    for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(count))) {
      const Socket& client = clients_[event.data.u64];
      require(client.drain() > 0, "a server dropped a live client");
      client.send("PONG\n");
    }
    return count;
  }

  int set_ = ::epoll_create1(EPOLL_CLOEXEC);
  std::deque<Socket> clients_;
};

struct Cost {
  double cpu;
  double bytes;
};

Cost measure_crowd(Child server) {
  const std::uint16_t port = server.port();
  const std::string process = std::to_string(server.pid());
  const double empty = resident_bytes(process);
  Crowd crowd(port);
  crowd.answer_for(500ms);
  const double before = server.cpu_seconds();
  const double beats = crowd.answer_for(2 * protocol::interval);
  const double cpu = server.cpu_seconds() - before;
  require(beats > 1.9 * Crowd::size, "a server has fallen behind with its heartbeats");
  crowd.answer_for(500ms);  // The others may not have finished.
  return {cpu * 1e9 / beats, (resident_bytes(process) - empty) / Crowd::size};
}

struct Program {
  std::string name;
  std::string path;
  std::string arguments{};
};

[[noreturn]] void measure_in_child(const Program& program, Cost& cost) {
  try {
    cost = measure_crowd(Child(program.path, program.arguments));
    ::_exit(0);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", program.name, error.what());
    ::_exit(1);
  }
}

Figures measure_crowds() {
  std::array<Program, 3> programs{
      {{"tickloop", example_path("heartbeat_server"),
        fmt::format("--listen 0 --interval {}ms --timeout {}ms", protocol::interval.count(),
                    protocol::timeout.count())},
       {"libuv", TICKLOOP_LIBUV_SERVER},
       {"Asio", TICKLOOP_ASIO_SERVER}}};
  std::shuffle(programs.begin(), programs.end(), std::random_device());
  static auto* const costs =
      static_cast<Cost*>(::mmap(nullptr, programs.size() * sizeof(Cost), PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  std::vector<pid_t> crowds;
  for (const Program& program : programs) {
    const pid_t crowd = ::fork();
    require(crowd >= 0, "cannot fork");
    if (crowd == 0) measure_in_child(program, costs[crowds.size()]);
    crowds.push_back(crowd);
  }
  Figures figures;
  for (std::size_t i = 0; i < programs.size(); ++i) {
    int status = -1;
    ::waitpid(crowds[i], &status, 0);
    require(status == 0, "cannot measure the heartbeats");
    figures["CPU, " + programs[i].name] = costs[i].cpu;
    figures["bytes, " + programs[i].name] = costs[i].bytes;
  }
  return figures;
}

}  // namespace

void add_heartbeats() { add("heartbeats/15000 clients", 5, measure_crowds); }

}  // namespace bench
