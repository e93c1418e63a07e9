// Clients for heartbeat_server, as many as you like. Live ones answer each PING, and time a PING of
// their own. Silent ones say one word, then time how long the server takes to drop them.
// The handlers are in heartbeat/client.cpp.
#include <algorithm>
#include <deque>

#include "common/program.hpp"
#include "common/tls.hpp"
#include "heartbeat/client.hpp"

using namespace tickloop;
using namespace std::chrono_literals;

void print_spread(std::string_view what, std::vector<Duration> samples, Duration less = {}) {
  if (samples.empty()) return;
  std::sort(samples.begin(), samples.end());
  const auto at = [&](double fraction) {
    return example::format_duration(example::percentile(samples, fraction) - less);
  };
  fmt::print("{}: least {}, median {}, 99th {}, most {}\n", what, at(0), at(0.5), at(0.99), at(1));
}

int main(int argc, char** argv) try {
  Address address = "127.0.0.1:7001";
  std::size_t connections = 1;
  std::size_t silent = 0;
  Duration duration = 20s;
  Duration timeout{};
  example::Flags flags("Connects to heartbeat_server, answers it, reconnects, and reports.");
  flags.add("--connect", address, "HOST:PORT, PORT or unix:PATH");
  flags.add("--connections", connections, 1, 1'000'000, "Clients in all");
  flags.add("--silent", silent, 0, 1'000'000, "How many of them never answer");
  flags.add("--duration", duration, "How long to run; Ctrl-C ends it sooner");
  flags.add("--timeout", timeout, "The server's timeout, to report how late the drops were");
  example::ClientTls tls_flags(flags);
  if (!flags.parse(argc, argv)) return 0;
  if (silent > connections) throw std::invalid_argument("--silent is more than --connections");
  example::allow_many_descriptors();

  const ConnectionOptions options{.tls = tls_flags.load()};
  Loop loop({.wake = Wake::timerfd});
  heartbeat::ClientTally tally;
  std::deque<Client> clients;
  // Mixed in evenly. Past 14,000 connections the kernel takes a millisecond to find a free port, so
  // many reconnecting together would stall this loop and spoil its measurements.
  const auto is_silent = [&](std::size_t index) { return index * silent % connections < silent; };
  // Ten to a millisecond, so that their heartbeats are spread out as real clients' would be.
  Timer ramp(loop, [&] {
    for (int i = 0; i < 10 && clients.size() < connections; ++i) {
      clients.emplace_back(loop, address,
                           heartbeat::client_handlers(loop, tally, is_silent(clients.size())),
                           options, heartbeat::client_options);
      clients.back().connect();
    }
    if (clients.size() == connections) ramp.stop();
  });
  ramp.start_every(1ms);
  const Signal interrupt(loop, SIGINT, [&] { loop.stop(); });
  const Signal terminate(loop, SIGTERM, [&] { loop.stop(); });
  loop.run_for(duration);

  if (tally.opened == 0) throw std::runtime_error(tally.last_error);
  fmt::print("opened {} connections, answered {} pings\n", tally.opened, tally.pings);
  if (tally.failed > 0) fmt::print("failed {} attempts: {}\n", tally.failed, tally.last_error);
  fmt::print("dropped: {} live, {} silent\n", tally.live_dropped, tally.silences.size());
  if (tally.live_cut > 0) fmt::print("cut: {} of the live did not end cleanly\n", tally.live_cut);
  print_spread("round trip", tally.round_trips);
  std::vector<Duration> undropped;
  for (std::size_t i = 0; i < clients.size(); ++i) {
    if (Connection* server = clients[i].connection(); server != nullptr && is_silent(i))
      undropped.push_back(loop.now() - *server->state<heartbeat::Stopwatch>().since);
  }
  print_spread("silence of those still open", undropped);
  print_spread("silence before a drop", tally.silences);
  if (timeout > 0s) print_spread("drop after the timeout", tally.silences, timeout);
  example::flush_output();
} catch (const std::exception& error) {
  return example::report_failure(error);
}
