// The server's time and system calls for a connection that it accepts, answers once and closes.
// "gather" and "plain" are tickloop with and without that option.
#include <fmt/format.h>

#include <array>

#include "contest.hpp"
#include "system_calls.hpp"

namespace bench {
namespace {

struct ShortLoad {
  Closer closer;
  std::size_t at_once;
};

struct ShortEntrant {
  const char* name;
  std::unique_ptr<ShortServer> (*create)(Closer closer);
};

constexpr std::array<ShortEntrant, 4> short_entrants{
    {{"gather", [](Closer closer) { return our_short_server(Gather::on, closer); }},
     {"plain", [](Closer closer) { return our_short_server(Gather::unset, closer); }},
     {"libuv", libuv_short_server},
     {"Asio", asio_short_server}}};

/// Takes one batch of clients from connecting to closing. `turn` must poll the server once.
void visit_once(const ShortServer& server, ShortLoad load, const std::function<void()>& turn) {
  const TimePoint end = steady_now() + 10s;
  const auto next_turn = [&] {
    require(steady_now() < end, "a server did not finish a short connection");
    turn();
  };

  // A client writes as soon as it has connected, so its request is there before it is accepted.
  const std::string request(request_size, 'x');
  const std::uint16_t port = server.port();
  std::deque<Socket> clients;
  while (clients.size() < load.at_once) clients.emplace_back(port).send(request);
  for (const Socket& client : clients) {
    for (std::size_t got = client.drain(); got < request.size(); got += client.drain()) next_turn();
    while (load.closer == Closer::server && client.receive(1, MSG_DONTWAIT) != 0) next_turn();
  }
  for (const Socket& client : clients) ::shutdown(client.fd(), SHUT_WR);
  while (server.size() > 0) next_turn();
}

double time_for_a_visit(ShortServer& server, ShortLoad load) {
  double time = 0;
  visit_once(server, load, [&] { time += nanoseconds_for([&] { server.poll(); }); });
  return time / static_cast<double>(load.at_once);
}

Figures measure_short_times(ShortLoad load) {
  Rounds rounds;
  for (const ShortEntrant& entrant : short_entrants) {
    const std::shared_ptr<ShortServer> server = entrant.create(load.closer);
    rounds.emplace_back(entrant.name, [=] { return time_for_a_visit(*server, load); });
  }
  std::shuffle(rounds.begin(), rounds.end(), std::random_device());
  return take_turns(rounds);
}

Figures measure_short_calls(ShortLoad load) {
  constexpr std::size_t batches = 3;
  Figures figures;
  for (const ShortEntrant& entrant : short_entrants) {
    const std::size_t calls = count_system_calls([&] {
      const std::unique_ptr<ShortServer> server = entrant.create(load.closer);
      const std::function<void()> poll = [&] { server->poll(); };
      // The first batch is not counted, because it includes work that a server does only once.
      visit_once(*server, load, poll);
      for (std::size_t i = 0; i < batches; ++i)
        visit_once(*server, load, [&] { counted_turn(poll); });
    });
    figures[entrant.name] =
        static_cast<double>(calls) / static_cast<double>(batches * load.at_once);
  }
  return figures;
}

}  // namespace

void add_short_connections() {
  for (const Closer closer : {Closer::server, Closer::client}) {
    for (const std::size_t at_once : {1U, 64U}) {
      const ShortLoad load{closer, at_once};
      const std::string name = fmt::format("{} closes, {} at once",
                                           closer == Closer::server ? "server" : "client", at_once);
      add("connections/short time/" + name, 7, [load] { return measure_short_times(load); });
      add("connections/short calls/" + name, 1, [load] { return measure_short_calls(load); });
    }
  }
}

}  // namespace bench
