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

/// Sends the socket to `outcomes`, or an inert one if the target cannot be reached.
co::Async<> attempt(const Proxy& proxy, std::size_t index, co::Channel<co::Socket>& outcomes) {
  try {
    outcomes.try_send(co_await co::connect(proxy.targets[index], proxy.target_options));
  } catch (const co::SocketError& error) {
    example::report_failure(error);
    outcomes.try_send({});
  }
}

/// Tries the next target as soon as one has failed, or alongside it after 250 ms of silence. The
/// attempts are a group, so one that runs out of memory ends only this session.
co::Async<co::Socket> connect_any(const Proxy& proxy, co::Channel<co::Socket>& outcomes,
                                  co::Group& attempts) {
  for (std::size_t next = 0, failed = 0; failed < proxy.targets.size();) {
    if (next < proxy.targets.size())
      attempts.spawn(attempt, std::cref(proxy), next++, std::ref(outcomes));
    auto outcome = co_await co::within(250ms, outcomes.receive());
    if (outcome && (*outcome)->connection() != nullptr) co_return std::move(**outcome);
    if (outcome) ++failed;
  }
  throw co::SocketError(CloseReason::error, {make_error_code(std::errc::host_unreachable)});
}

co::Async<co::Socket> connect_target(const Proxy& proxy) {
  co::Channel<co::Socket> outcomes(proxy.targets.size());
  co_return co_await co::with_group(
      [&](co::Group& attempts) { return connect_any(proxy, outcomes, attempts); });
}

/// The empty `write` waits for room. Meanwhile nobody reads, and that holds the sender back.
/// Sending straight from the input, and not from `read_some`'s copy, saves a tenth of a download's
/// CPU.
co::Async<> pump(Proxy& proxy, co::Socket& from, co::Socket& to) {
  const auto forward = [&](Input& in) -> std::optional<bool> {
    if (in.empty()) return std::nullopt;
    proxy.bytes += in.size();
    return to.send(in.take_all());
  };
  while (co_await from.read_with(forward)) co_await to.write("");
  to.shutdown();
}

/// Waits for the connection to end, and throws unless it ends cleanly. A pump that has finished, or
/// that waits for the other side, would not notice. No heartbeat is set, so none is ever due.
co::Async<> watch(co::Socket& socket) {
  try {
    co_await socket.heartbeat();
  } catch (const co::SocketError& error) {
    if (!is_clean(error.reason())) throw;
  }
}

co::Async<> relay(Proxy& proxy, co::Socket& client) {
  co::Socket target = co_await connect_target(proxy);
  co_await co::all(pump(proxy, client, target), pump(proxy, target, client), watch(target));
}

co::Async<> tunnel(Proxy& proxy, co::Socket client) {
  ++proxy.connections;
  co_await co::all(relay(proxy, client), watch(client));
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
  const ConnectionOptions client_options{.idle_timeout = idle_timeout,
                                         .send_timeout = idle_timeout,
                                         .linger = 2s,
                                         .gather = false,
                                         .idle_counts_sends = true,
                                         .tls = tls_flags.load()};
  proxy.target_options = {.send_timeout = idle_timeout, .linger = 2s, .gather = false};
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
