// The real heartbeat_server, with 15,000 connections: its memory, and how exactly it drops the
// silent.
#include <fmt/format.h>
#include <poll.h>

#include <array>
#include <csignal>
#include <deque>
#include <thread>

#include "sockets.hpp"

namespace bench {
namespace {

constexpr std::size_t crowd = 15'000;

class Example {
 public:
  explicit Example(const std::string& command)
      : output_(
            ::popen(fmt::format("echo $$; exec '{}'/{}", TICKLOOP_EXAMPLES, command).c_str(), "r")),
        pid_(std::stoi(line())) {}
  Example(const Example&) = delete;
  Example& operator=(const Example&) = delete;
  ~Example() {
    ::kill(pid_, SIGKILL);
    ::pclose(output_);
  }

  /// The rest of the next line that starts with `prefix`.
  std::string line(std::string_view prefix = "") {
    for (std::array<char, 256> text{}; std::fgets(text.data(), text.size(), output_) != nullptr;) {
      if (std::string_view(text.data()).starts_with(prefix)) return text.data() + prefix.size();
    }
    throw std::runtime_error(fmt::format("no line starts with \"{}\"", prefix));
  }
  std::uint16_t port() {
    return static_cast<std::uint16_t>(std::stoi(line("listening on 127.0.0.1:")));
  }
  [[nodiscard]] double resident() const {
    std::this_thread::sleep_for(200ms);  // for it to catch up
    return resident_bytes(std::to_string(pid_));
  }

 private:
  std::FILE* output_;
  pid_t pid_;
};

Figures measure_memory() {
  Example server("heartbeat_server --listen 0 --interval 1h --timeout 2h");
  const std::uint16_t port = server.port();
  const double empty = server.resident();
  std::deque<Socket> clients;
  while (clients.size() < crowd) clients.emplace_back(port);
  Figures figures{{"bytes idle", (server.resident() - empty) / crowd}};

  // A line in two parts, so that the server has to keep the first.
  const std::string half(2000, 'x');
  for (const Socket& client : clients) {
    client.send("a\n" + half);
    client.receive(2, MSG_WAITALL);
    client.send(half + "\n");
    client.receive(2 * half.size() + 1, MSG_WAITALL);
  }
  const double after_data = server.resident();
  figures["bytes after data"] = (after_data - empty) / crowd;

  pollfd writable{clients[0].fd(), POLLOUT, 0};
  for (std::size_t lines = 0; lines < 100'000 && ::poll(&writable, 1, 500) == 1; ++lines) {
    clients[0].send(half + "\n", MSG_DONTWAIT);
  }
  figures["MB for a deaf peer"] = (server.resident() - after_data) / 1e6;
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
  Example server("heartbeat_server --listen 0 --interval 1s --timeout 3s");
  Example client(fmt::format(
      "heartbeat_client --connect {} --connections {} --silent 50 --duration 60s --timeout 3s",
      server.port(), crowd));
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
  add("connections/memory/heartbeat_server", 1, measure_memory);
  add("connections/heartbeats/heartbeat_server", 1, measure_heartbeats);
}

}  // namespace bench
