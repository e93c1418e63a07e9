// Passes each connection on to the first target that answers. A half close reaches the other side
// as a half close. Whatever cuts a tunnel short reaches both sides as a reset, because a socket
// that is dropped by an exception or a cancellation resets its connection.
#include <tickloop/coro.hpp>

#include "common/program.hpp"
#include "common/tls.hpp"

using namespace tickloop;
using namespace std::chrono_literals;

struct Proxy {
  std::vector<Address> targets;
  ConnectionOptions target_options;
  std::uint64_t connections = 0;
  std::uint64_t bytes = 0;
};

/// While it waits for room nobody reads, and that holds the sender back. Sending straight from the
/// input, and not from `read_some`'s copy, saves a tenth of a download's CPU.
co::Async<> pump(Proxy& proxy, co::Socket& from, co::Socket& to) {
  const auto forward = [&](Input& in) -> std::optional<bool> {
    if (in.empty()) return std::nullopt;
    proxy.bytes += in.size();
    return to.send(in.take_all());
  };
  while (co_await from.read_with(forward)) co_await to.wait_for_room();
  to.shutdown();
}

co::Async<> relay(Proxy& proxy, co::Socket& client) {
  co::Socket target = co_await co::connect_any(proxy.targets, proxy.target_options);
  co_await co::all(pump(proxy, client, target), pump(proxy, target, client),
                   target.wait_for_close());
}

/// A pump that has finished, or that waits for the other side, would not notice a reset. That is
/// why we also wait for each socket to close.
co::Async<> tunnel(Proxy& proxy, co::Socket client) {
  ++proxy.connections;
  co_await co::all(relay(proxy, client), client.wait_for_close());
}

int main(int argc, char** argv) try {
  example::Listen listen("127.0.0.1:7002");
  Proxy proxy;
  Wake wake = Wake::timeout;
  Duration idle_timeout = 60s;
  example::Flags flags("Passes each connection on to the first target that answers.");
  flags.add(listen);
  flags.add("--to", proxy.targets, "A target; repeat it for others to fall back on");
  flags.add("--wake", wake, "timeout or timerfd");
  flags.add("--idle-timeout", idle_timeout,
            "Reset a tunnel in which nothing moves for this long; 0 is never");
  example::ServerTls tls_flags(flags);
  if (!flags.parse(argc, argv)) return 0;
  example::allow_many_descriptors();

  // Every byte passes through the client's connection, so its idle timeout is the tunnel's.
  // Each read makes one send, so there is nothing to gather. Only a tunnel that is cut short
  // lingers, and a side that does not read what is left should hear of the cut soon.
  // A full read of 64 KiB is just too much for one packet, and sending the few bytes that are over
  // can double a download's CPU. `max_input` limits a read.
  constexpr std::size_t piece = 60 << 10;
  const ConnectionOptions client_options{.idle_timeout = idle_timeout,
                                         .send_timeout = idle_timeout,
                                         .linger = 2s,
                                         .max_input = piece,
                                         .gather = false,
                                         .idle_counts_sends = true,
                                         .tls = tls_flags.load()};
  proxy.target_options = {
      .send_timeout = idle_timeout, .linger = 2s, .max_input = piece, .gather = false};
  Loop loop({.wake = wake});
  const auto reload = tls_flags.reload_on_hangup(loop);
  const auto session = [&proxy](co::Socket client) { return tunnel(proxy, std::move(client)); };
  Server server =
      listen.inherited()
          ? co::serve_listener(loop, *listen.inherited(), session, client_options, {},
                               example::report_failure)
          : co::serve(loop, listen.address(), session, client_options, {}, example::report_failure);
  const example::ShutdownOnSignal shutdown(loop, server);
  example::announce(server.address());
  loop.run();

  fmt::print("served {} connections, {} bytes\n", proxy.connections, proxy.bytes);
  example::flush_output();
} catch (const std::exception& error) {
  return example::report_failure(error);
}
