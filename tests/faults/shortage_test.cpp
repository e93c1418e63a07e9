// Running out is survived: memory or descriptors are not just short for one call, but stay so.
#include <tickloop/coro.hpp>
#include <tickloop/net/lookup.hpp>

#include "faults/inject.hpp"
#include "support/peer.hpp"

namespace test {
namespace {

co::Async<> relay_line(co::Socket peer, Address target) {
  co::Socket onward = co_await co::connect(target, for_client());
  const auto line = co_await co::timeout(5s, peer.read_line());
  co_await onward.write(line.value_or("") + "\n");
  const auto reply = co_await onward.read_line();
  co_await peer.write(reply.value_or(""));
}

/// A client asks a coroutine, which asks a server of callbacks, while timers and datagrams go on.
/// No handler allocates, so whatever runs out is on the library's own paths.
struct Service {
  Service() {
    loop.on_error([](const std::system_error&) {});
    client.connect();
    for (int i = 0; i < 200; ++i) loop.after(300ms + i * 1us, [this] { ++timers_run; });
    loop.every(100ms, [this] { udp.send_to("too long", udp.address()); });
    wall.start_every(100ms);
  }

  Loop loop{{.manual_clock = true}};
  int answers = 0;
  int timers_run = 0;
  bool found = false;
  Server echo{loop,
              "0",
              {.on_data = [](Connection& peer, Input& in) { peer.send(in.take_all()); }},
              for_server({.idle_timeout = 1s})};
  Server relay = co::serve(
      loop, "0", [this](co::Socket peer) { return relay_line(std::move(peer), echo.address()); },
      for_server());
  Client client{
      loop,
      Address("localhost", relay.address().port()),
      {.on_open =
           [](Connection& peer) { peer.send("a line that is too long for a short string\n"); },
       .on_data = [this](Connection&,
                         Input& in) { answers += in.take_all().ends_with("string") ? 1 : 0; }},
      for_client(),
      {.reconnect = true, .first_delay = 400ms, .max_delay = 400ms}};
  Lookup lookup{loop, "localhost:1", [this](auto&&...) { found = true; }};
  UdpSocket udp{loop, "0", {}, {.max_datagram = 1}};
  WallTimer wall{loop, [] {}};
};

TEST(AFullHeap, NeverEndsARunAndAllGoesOnOnceThereIsMemory) {
  bool struck = true;
  for (int nth = 1; struck; ++nth) {
    SCOPED_TRACE(fmt::format("from allocation {}", nth));
    Service service;
    bool left_the_run = false;
    try {
      const Fault fault("new", ENOMEM, nth, Fault::Lasts::for_good);
      service.loop.advance(150ms);
      struck = fault.struck();
      if (struck) service.loop.advance(1s);
    } catch (const std::bad_alloc&) {
      left_the_run = true;
    }
    ASSERT_FALSE(left_the_run);
    ASSERT_LT(service.loop.stats().turns, 2000U) << "it spins";
    const int before = service.answers;
    for (int i = 0; i < 100 && service.answers == before; ++i) service.loop.advance(400ms);
    ASSERT_GT(service.answers, before);
    ASSERT_EQ(service.timers_run, 200);
    ASSERT_TRUE(service.found);
  }
}

using Shortages = ServerTest;

TEST_F(Shortages, TimersStillRunWithAFullHeap) {
  int runs = 0;
  for (int i = 0; i < 500; ++i) loop.after(10s + i * 1us, [&] { ++runs; });
  loop.advance(0s);
  const Fault fault("new", ENOMEM, 1, Fault::Lasts::for_good);
  loop.advance(11s);
  EXPECT_EQ(runs, 500);
}

TEST_F(Shortages, ACompleterNeedsNoMemory) {
  co::Pending<int> pending(loop);
  int result = 0;
  const co::Job job = co::spawn(loop, [&]() -> co::Async<> { result = co_await pending.wait(); });
  const auto completer = pending.completer();
  loop.advance(0s);
  const Fault fault("new", ENOMEM, 1, Fault::Lasts::for_good);
  completer.set(7);
  loop.advance(0s);
  EXPECT_EQ(result, 7);
}

TEST_F(Shortages, ACallerThatIsDroppedForLackOfMemoryIsResetAndReported) {
  std::error_code reported;
  server = Server(loop, "0",
                  {.on_error = [&](const std::system_error& error) { reported = error.code(); }},
                  for_server());
  settle();
  Peer peer(server.address());
  {
    const Fault fault("new", ENOMEM, 1, Fault::Lasts::for_good);
    loop.advance(0s);
  }
  EXPECT_EQ(reported, std::errc::not_enough_memory);
  read_to_end(peer);
  EXPECT_EQ(peer.error, ECONNRESET);
}

TEST_F(Shortages, StopListeningCountsTheCallersThatItHasNoDescriptorFor) {
  for (const std::size_t count : {0U, 1U, 3U}) {
    start({.on_error = [](auto&) {}});
    std::vector<Peer> peers;
    while (peers.size() < count) peers.emplace_back(server.address());
    {
      const Fault fault("accept4", EMFILE, 1, Fault::Lasts::for_good);
      server.stop_listening();
      EXPECT_EQ(server.size(), count);
      loop.advance(1s);
      EXPECT_EQ(server.size(), count);
      if (count == 0) Server(loop, server.address(), {}).stop_listening();  // The port is free.
    }
    loop.advance(1s);
    EXPECT_EQ(server.size(), count);
    std::size_t served = 0;
    server.for_each([&](Connection&) { ++served; });
    EXPECT_EQ(served, suite_protocol.server == nullptr ? count : 0);
  }
}

}  // namespace
}  // namespace test
