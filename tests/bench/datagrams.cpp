// The server's time for each datagram of 64 bytes, and its system calls for a burst of them.
// "gather" and "plain" are tickloop with and without that option.
#include <fmt/format.h>

#include <array>

#include "contest.hpp"
#include "system_calls.hpp"

namespace bench {
namespace {

struct Burst {
  std::size_t senders;
  std::size_t each;  // So many datagrams come from each sender.
  Replies replies;
};

struct DatagramEntrant {
  const char* name;
  std::unique_ptr<DatagramServer> (*create)(Replies replies);
};

constexpr std::array<DatagramEntrant, 5> datagram_entrants{
    {{"gather", [](Replies replies) { return our_datagram_server(Gather::on, replies); }},
     {"plain", [](Replies replies) { return our_datagram_server(Gather::unset, replies); }},
     {"epoll", epoll_datagram_server},
     {"libuv", libuv_datagram_server},
     {"libuv, queued", libuv_queueing_datagram_server}}};

/// A server, and the clients that send to it.
class Bursts {
 public:
  Bursts(const DatagramEntrant& entrant, Burst burst)
      : server_(entrant.create(burst.replies)), burst_(burst) {
    while (clients_.size() < burst.senders) clients_.emplace_back(server_->port(), 0, SOCK_DGRAM);
  }

  /// Sends one burst, and takes its replies. `run` must call the function that it is given.
  void once(const std::function<void(const std::function<void()>&)>& run) const {
    const std::string request(request_size, 'x');
    const std::size_t goal = server_->received + burst_.senders * burst_.each;
    for (const Socket& client : clients_) {
      for (std::size_t i = 0; i < burst_.each; ++i) client.send(request);
    }
    for (const TimePoint end = steady_now() + 10s; server_->received < goal;) {
      require(steady_now() < end, "a server lost a datagram");
      run([this] { server_->poll(); });
    }
    if (burst_.replies == Replies::none) return;
    for (const Socket& client : clients_) {
      for (std::size_t i = 0; i < burst_.each; ++i)
        require(client.await_datagram() == request_size, "a server lost a reply");
    }
  }

  [[nodiscard]] double time_for_each() const {
    double time = 0;
    once([&](const auto& turn) { time += nanoseconds_for(turn); });
    return time / static_cast<double>(burst_.senders * burst_.each);
  }

 private:
  std::unique_ptr<DatagramServer> server_;
  Burst burst_;
  std::deque<Socket> clients_;
};

void add_bursts(const std::string& name, Burst burst) {
  add("datagrams/time/" + name, 9, [burst] {
    Rounds rounds;
    for (const DatagramEntrant& entrant : datagram_entrants) {
      const auto bursts = std::make_shared<Bursts>(entrant, burst);
      rounds.emplace_back(entrant.name, [bursts] { return bursts->time_for_each(); });
    }
    std::shuffle(rounds.begin(), rounds.end(), std::random_device());
    return take_turns(rounds);
  });
  add("datagrams/calls/" + name, 1, [burst] {
    Figures figures;
    for (const DatagramEntrant& entrant : datagram_entrants) {
      figures[entrant.name] = static_cast<double>(count_system_calls([&] {
        const Bursts bursts(entrant, burst);
        bursts.once([](const auto& turn) { turn(); });  // A server may do some work only once.
        bursts.once(counted_turn);
      }));
    }
    return figures;
  });
}

}  // namespace

void add_datagrams() {
  for (const Replies replies : {Replies::none, Replies::each}) {
    const char* what = replies == Replies::each ? "echoed" : "received";
    add_bursts(fmt::format("{}, alone", what), {1, 1, replies});
    add_bursts(fmt::format("{}, 32 senders", what), {burst_size, 1, replies});
    add_bursts(fmt::format("{}, 32 from one", what), {1, burst_size, replies});
  }
}

}  // namespace bench
