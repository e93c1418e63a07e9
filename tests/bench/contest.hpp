// Times servers against one another over loopback TCP.
//
// Clients and servers share one thread, and the servers take turns: the clients write, one turn of
// a server is timed, and the clients read. So every server sees the same batches, and the scheduler
// adds no noise.
#pragma once

#include <algorithm>
#include <deque>
#include <random>

#include "sockets.hpp"
#include "subjects/subjects.hpp"

namespace bench {

/// A server, and the clients that are connected to it.
struct Contestant {
  Contestant(std::unique_ptr<SocketServer> its_server, std::size_t connections)
      : server(std::move(its_server)) {
    const Listener listener;
    while (clients.size() < connections) {
      clients.emplace_back(listener.port());
      server->adopt(listener.accept());
    }
  }

  /// Runs one turn of the server, and returns the nanoseconds that it took.
  [[nodiscard]] double turn() const {
    return nanoseconds_for([this] { server->poll(); });
  }

  std::unique_ptr<SocketServer> server;
  std::deque<Socket> clients;
};

/// Every client sends `packet` and reads it back. Returns the server's time for each client.
inline double round_trip(const Contestant& contestant, std::string_view packet) {
  for (const Socket& client : contestant.clients) client.send(packet);
  double time = contestant.turn();
  for (const Socket& client : contestant.clients) {
    for (std::size_t got = client.drain(); got < packet.size(); got += client.drain()) {
      time += contestant.turn();
      require(time < 10e9, "a server did not echo all that it was sent");
    }
  }
  return time / static_cast<double>(contestant.clients.size());
}

struct Entrant {
  std::string name;
  std::function<std::unique_ptr<SocketServer>()> create;
};

/// For each name, a function that does one round of work and returns its figure.
using Rounds = std::vector<std::pair<std::string, std::function<double()>>>;

/// Runs the rounds in turn for half a second, and gives the median of each.
inline Figures take_turns(const Rounds& rounds) {
  std::map<std::string, std::vector<double>> samples;
  for (const TimePoint end = steady_now() + 500ms; steady_now() < end;) {
    for (const auto& [name, round] : rounds) {
      std::generate_n(std::back_inserter(samples[name]), 10, std::cref(round));
    }
  }
  Figures figures;
  for (const auto& [name, values] : samples) figures[name] = percentile(values, 0.5);
  return figures;
}

/// Connects clients to each server, in shuffled order, and lets the servers take turns at `round`.
inline Figures run_contest(std::vector<Entrant> entrants, std::size_t connections,
                           const std::function<double(const Contestant&)>& round) {
  std::shuffle(entrants.begin(), entrants.end(), std::random_device());
  std::deque<Contestant> contestants;
  Rounds rounds;
  for (const Entrant& entrant : entrants) {
    const Contestant& contestant = contestants.emplace_back(entrant.create(), connections);
    rounds.emplace_back(entrant.name, [&] { return round(contestant); });
  }
  return take_turns(rounds);
}

}  // namespace bench
