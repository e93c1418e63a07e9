// Returns every byte. To use more cores it runs a loop on each thread, and the kernel shares out
// the connections.
#include <tickloop/loop_group.hpp>

#include "common/program.hpp"
#include "common/tls.hpp"

using namespace tickloop;
using namespace std::chrono_literals;

/// What one loop has served. Each has a cache line to itself, since each has its own thread.
struct alignas(64) Served {
  std::uint64_t connections = 0;
  std::uint64_t bytes = 0;
};

/// What each loop has. The group calls `shutdown` when it is asked to stop.
struct Echo {
  void shutdown(Duration grace, Task done) { server.shutdown(grace, std::move(done)); }

  Server server;
  Signal interrupt;
  Signal terminate;
  std::optional<Signal> hangup;
};

Handlers echo_handlers(Served& served) {
  return {.on_open = [&served](Connection&) { ++served.connections; },
          .on_data =
              [&served](Connection& peer, Input& in) {
                served.bytes += in.size();
                peer.send(in.take_all());
              },
          .on_error = example::report_failure};
}

int main(int argc, char** argv) try {
  example::Listen listen("127.0.0.1:7000");
  Wake wake = Wake::timeout;
  Duration idle_timeout = 60s;
  std::size_t threads = 1;
  example::Flags flags("Returns every byte that it receives.");
  flags.add(listen);
  flags.add("--wake", wake, "timeout or timerfd");
  flags.add("--idle-timeout", idle_timeout, "Drop a client that is silent this long; 0 is never");
  flags.add("--threads", threads, 1, 256, "Loops, each on its own thread");
  example::ServerTls tls_flags(flags);
  if (!flags.parse(argc, argv)) return 0;
  example::allow_many_descriptors();

  const ConnectionOptions options{.idle_timeout = idle_timeout, .tls = tls_flags.load()};
  if (threads > 1) listen.share();
  std::vector<Served> served(threads);
  Address address;
  const auto make_echo = [&](Loop& loop, LoopGroup<Echo>& group, std::size_t index) {
    const auto stop = [&group] { group.stop(); };
    Server server = listen.serve(loop, echo_handlers(served[index]), options);
    address = server.address();
    return Echo{std::move(server), Signal(loop, SIGINT, stop), Signal(loop, SIGTERM, stop),
                index == 0 ? tls_flags.reload_on_hangup(loop) : std::nullopt};
  };
  LoopGroup<Echo> loops(threads, make_echo, {.grace = 1s, .loop = {.wake = wake}});
  example::announce(address);
  loops.wait();

  for (const Served& each : served) {
    fmt::print("served {} connections, {} bytes\n", each.connections, each.bytes);
  }
  example::flush_output();
} catch (const std::exception& error) {
  return example::report_failure(error);
}
