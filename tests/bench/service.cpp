// How soon a client fails over, what a busy pool costs the loop, and whether Stats sees a busy
// loop.
#include <numeric>
#include <tickloop/tickloop.hpp>
#include <tickloop/worker_pool.hpp>

#include "sockets.hpp"

namespace bench {
namespace {

using tickloop::Client;
using tickloop::Connection;
using tickloop::Input;
using tickloop::Loop;
using tickloop::Server;

/// The first address has a full backlog, so the kernel ignores the client's SYN.
Figures open_past_a_silent_address() {
  const Listener silent;
  const std::array<Socket, 2> backlog{Socket(silent.port()), Socket(silent.port())};
  Loop loop;
  const Server live(loop, "127.0.0.1:0", {});
  Client client(loop, {"127.0.0.1", silent.port()}, {.on_open = [&](Connection& peer) {
                  require(peer.peer() == live.address(), "the first address was not silent");
                  loop.stop();
                }});
  client.add_address(live.address());
  client.connect();
  const double time = nanoseconds_for([&] { require(!loop.run_for(10s), "it never opened"); });
  return {{"ms to open", time / 1e6}};
}

std::uint64_t fnv1a_hash(const std::vector<unsigned char>& bytes) {
  return std::accumulate(bytes.begin(), bytes.end(), std::uint64_t{0xcbf29ce484222325},
                         [](std::uint64_t hash, unsigned char byte) {
                           return (hash ^ byte) * std::uint64_t{0x100000001b3};
                         });
}

/// The lateness of a 1 ms timer, first with nothing else to do and then while 1 GB is hashed.
Figures lateness_beside_a_pool(tickloop::Wake wake) {
  constexpr std::size_t pieces = 100;
  const std::vector<unsigned char> piece(10'000'000, 'x');
  const std::uint64_t expected = fnv1a_hash(piece);
  Loop loop({.wake = wake});
  std::vector<double> samples;
  // Each run is timed from the one before, so a long delay cannot hide behind skipped runs.
  tickloop::Timer timer(loop, [&] {
    samples.push_back(static_cast<double>((steady_now() - timer.deadline()).count()) / 1e3);
    timer.start(1ms);
  });
  timer.start(1ms);
  loop.run_for(500ms);
  Figures figures{{"idle, us", percentile(std::exchange(samples, {}), 0.5)}};

  tickloop::WorkerPool pool({.threads = 4});
  std::vector<tickloop::Work> works;
  std::size_t hashed = 0;
  while (works.size() < pieces) {
    works.push_back(pool.submit(
        loop, [&] { return fnv1a_hash(piece); },
        [&](std::future<std::uint64_t> hash) {
          require(hash.get() == expected, "a hash is wrong");
          if (++hashed == pieces) loop.stop();
        }));
  }
  figures["hashing, ms"] =
      nanoseconds_for([&] { require(!loop.run_for(120s), "the pool never finished"); }) / 1e6;
  figures["busy, us"] = percentile(samples, 0.5);
  figures["busy 99th, us"] = percentile(samples, 0.99);
  return figures;
}

/// Both ends are on one loop, so a byte is always waiting and the loop never sleeps.
Figures idle_share_with_a_byte_in_flight() {
  const auto bounce = [](Connection& peer, Input& in) { peer.send(in.take_all()); };
  Loop loop;
  const Server server(loop, "127.0.0.1:0", {.on_data = bounce});
  Client client(loop, server.address(),
                {.on_open = [](Connection& peer) { peer.send("x"); }, .on_data = bounce});
  client.connect();
  loop.run_for(50ms);
  loop.reset_stats();
  loop.run_for(300ms);
  const tickloop::Stats stats = loop.stats();
  require(stats.events > 100, "the byte did not bounce");
  return {{"idle, %", 100 * static_cast<double>(stats.idle.count()) /
                          static_cast<double>((stats.idle + stats.busy).count())}};
}

}  // namespace

void add_service() {
  add("service/failover/silent first address", 5, open_past_a_silent_address);
  for (const auto wake : {tickloop::Wake::timeout, tickloop::Wake::timerfd}) {
    add(fmt::format("service/pool/{}", to_string(wake)), 3,
        [wake] { return lateness_beside_a_pool(wake); });
  }
  add("service/stats/one byte in flight", 5, idle_share_with_a_byte_in_flight);
}

}  // namespace bench
