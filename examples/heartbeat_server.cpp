// Pings its clients, and drops those that fall silent. Any byte is a sign of life.
#include "common/program.hpp"
#include "common/text.hpp"
#include "common/tls.hpp"

using namespace tickloop;
using namespace std::chrono_literals;

/// PING gets PONG, PONG gets nothing, and any other line is echoed.
std::string answer(std::string_view line) {
  const std::string word = example::keyword(line);
  if (word == "ping") return "PONG\n";
  return word == "pong" ? "" : std::string(line) + "\n";
}

int main(int argc, char** argv) try {
  example::Listen listen("127.0.0.1:7001");
  Wake wake = Wake::timeout;
  Duration interval = 5s;
  Duration timeout = 15s;
  example::Flags flags(
      "Sends PING to quiet clients, answers PING with PONG, and drops the silent.");
  flags.add(listen);
  flags.add("--wake", wake, "timeout or timerfd");
  flags.add("--interval", interval, "Send PING after this much quiet; 0 is never");
  flags.add("--timeout", timeout, "Drop a client that is silent this long; 0 is never");
  example::ServerTls tls_flags(flags);
  if (!flags.parse(argc, argv)) return 0;
  example::allow_many_descriptors();

  std::uint64_t connections = 0;
  std::uint64_t pings = 0;
  std::uint64_t dropped = 0;
  Loop loop({.wake = wake});
  Server server = listen.serve(
      loop,
      {.on_open = [&](Connection&) { ++connections; },
       .on_data =
           [](Connection& peer, Input& in) {
             while (const auto line = in.take_line()) peer.send(answer(*line));
           },
       .on_end =
           [](Connection& peer, Input& in) {
             // What is left is a last line that has no line feed.
             if (!in.empty()) peer.send(answer(in.take_all()));
             peer.close();
           },
       .on_heartbeat = [&](Connection& peer) { pings += peer.send("PING\n") ? 1U : 0U; },
       .on_close =
           [&](Connection&, CloseReason reason, std::error_code) {
             if (reason == CloseReason::idle_timeout) ++dropped;
           },
       .on_error = example::report_failure},
      {.idle_timeout = timeout,
       .heartbeat = interval,
       .max_input = 65536,
       .tls = tls_flags.load()});
  const example::ShutdownOnSignal shutdown(loop, server);
  const auto reload = tls_flags.reload_on_hangup(loop);
  example::announce(server.address());
  loop.run();

  fmt::print("served {} connections, sent {} pings, dropped {} silent\n{}\n", connections, pings,
             dropped, loop.stats());
  example::flush_output();
} catch (const std::exception& error) {
  return example::report_failure(error);
}
