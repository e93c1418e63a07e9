// Real server processes with 15,000 connections: their memory, and how exactly heartbeat_server
// drops the silent.
#include <fmt/format.h>
#include <poll.h>

#include <deque>
#include <thread>

#include "child.hpp"
#include "sockets.hpp"

namespace bench {
namespace {

constexpr std::size_t crowd_size = 15'000;

double settled_bytes(const Child& server) {
  std::this_thread::sleep_for(200ms);  // This lets it catch up.
  return resident_bytes(std::to_string(server.pid()));
}

/// The server must echo lines.
Figures measure_memory(Child server) {
  const std::uint16_t port = server.port();
  const double empty = settled_bytes(server);
  std::deque<Socket> clients;
  while (clients.size() < crowd_size) clients.emplace_back(port);
  Figures figures{{"bytes idle", (settled_bytes(server) - empty) / crowd_size}};

  // A line in two parts, so that the server has to keep the first.
  const std::string half(2000, 'x');
  for (const Socket& client : clients) {
    client.send("a\n" + half);
    client.receive(2, MSG_WAITALL);
    client.send(half + "\n");
    client.receive(2 * half.size() + 1, MSG_WAITALL);
  }
  const double after_data = settled_bytes(server);
  figures["bytes after data"] = (after_data - empty) / crowd_size;

  pollfd writable{clients[0].fd(), POLLOUT, 0};
  for (std::size_t lines = 0; lines < 100'000 && ::poll(&writable, 1, 500) == 1; ++lines) {
    clients[0].send(half + "\n", MSG_DONTWAIT);
  }
  figures["MB for a deaf peer"] = (settled_bytes(server) - after_data) / 1e6;
  return figures;
}

/// The time that follows `label` in heartbeat_client's report.
double milliseconds_after(const std::string& line, std::string_view label) {
  std::size_t length = 0;
  const std::string rest = line.substr(line.find(label) + label.size());
  const double value = std::stod(rest, &length);
  return rest[length + 1] == 'u' ? value / 1000 : rest[length + 1] == 'm' ? value : value * 1000;
}

Figures measure_heartbeats() {
  Child server(example_path("heartbeat_server"), "--listen 0 --interval 1s --timeout 3s");
  Child client(example_path("heartbeat_client"),
               fmt::format("--connect {} --connections {} --silent 50 --duration 60s --timeout 3s",
                           server.port(), crowd_size));
  const double opened = std::stod(client.line("opened "));
  const std::string dropped = client.line("dropped: ");
  const std::string open = client.line("silence of those still open:");
  const std::string late = client.line("drop after the timeout:");
  return {{"opened", opened},
          {"live dropped", std::stod(dropped)},
          {"silent dropped", std::stod(dropped.substr(dropped.find(',') + 1))},
          {"longest open, ms", milliseconds_after(open, "most ")},
          {"least late, ms", milliseconds_after(late, "least ")},
          {"median, ms", milliseconds_after(late, "median ")},
          {"99th, ms", milliseconds_after(late, "99th ")}};
}

}  // namespace

void add_connections() {
  add("connections/memory/heartbeat_server", 1, [] {
    return measure_memory(
        Child(example_path("heartbeat_server"), "--listen 0 --interval 1h --timeout 2h"));
  });
  for (const std::string mode : {"gather", "plain"}) {
    add("connections/memory/" + mode, 1,
        [mode] { return measure_memory(Child(TICKLOOP_LINE_SERVER, mode)); });
  }
  add("connections/heartbeats/heartbeat_server", 1, measure_heartbeats);
}

}  // namespace bench
