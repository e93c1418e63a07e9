// Gathered and shared output, and how they meet the loop's other features.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "support/peer.hpp"

namespace test {
namespace {

class Gathering : public ServerTest {
 protected:
  /// Runs `action` as a task, since only a send from within a run is gathered.
  void in_a_step(Task action) {
    loop.post(std::move(action));
    loop.poll();
  }
};

TEST_F(Gathering, SendsWaitForTheEndOfTheirStepAndCountAsQueued) {
  start({}, {.gather = true});
  Peer peer = connect();
  loop.after(0s, [&] {
    connection().send("one ");
    connection().send("two");
    EXPECT_EQ(connection().queued(), 7U);
    EXPECT_EQ(peer.read(), 0U);
  });
  in_a_step([&] { EXPECT_TRUE(peer.read_until("one two")); });
}

TEST_F(Gathering, TheLastBytesShareAPacketWithTheFin) {
  needs_linux("the count of a socket's segments");
  start({}, {.gather = true});
  Peer peer = connect();
  const auto segments = [&] {
    // The C library's `tcp_info` may end before the count, which is at byte 140 of the kernel's.
    std::array<std::uint32_t, 36> info{};
    socklen_t size = sizeof(info);
    ::getsockopt(peer.fd(), IPPROTO_TCP, TCP_INFO, info.data(), &size);
    return info.back();
  };
  const auto before = segments();
  in_a_step([&] {
    connection().send("bye");
    connection().close();
  });
  peer.read_until([] { return false; });
  EXPECT_EQ(peer.received, "bye");
  EXPECT_LE(segments() - before, 1U);
}

TEST_F(Gathering, ByDefaultASendWaitsOnlyWhileItsOnDataHasMoreInput) {
  start({.on_data = [&](Connection& each, Input& in) {
    while (const auto line = in.take_line()) {
      each.send(*line);
      log += std::to_string(each.queued());
      if (*line == "!") each.abort();
    }
  }});
  Peer peer = connect();
  if (on_simulator()) simulator->keep_reads_whole(connection().fd());
  say(peer, "a\n");
  say(peer, "b\nc\nd\n");
  say(peer, "e\nf");
  EXPECT_EQ(log, "01201");
  EXPECT_TRUE(peer.read_until("abcde"));
  peer.write("\n!\nmore\n");
  read_to_end(peer);
  EXPECT_EQ(peer.received, "abcdef!");
}

TEST_F(Gathering, IsOffByDefaultOutsideOnDataAndAlwaysOutsideARun) {
  start();
  const Peer direct = connect();
  in_a_step([&] { EXPECT_TRUE(connection().send("x") && connection().queued() == 0); });
  start({}, {.gather = true});
  Peer peer = connect();
  connection().send("at once");
  EXPECT_TRUE(peer.read_until("at once"));
}

TEST_F(Gathering, ALargeSendTakesWhatWasGatheredWithIt) {
  start({}, {.gather = true});
  Peer peer = connect();
  in_a_step([&] {
    connection().send(pattern(10));
    connection().send(pattern(32 << 10, 10));
    EXPECT_EQ(connection().queued(), 0U);
  });
  peer.read();
  EXPECT_TRUE(peer.received == pattern(10 + (32 << 10)));
}

TEST_F(Gathering, WhatAHookSendsGoesOutBeforeTheLoopWaitsOrReturns) {
  start({}, {.gather = true});
  Peer peer = connect();
  const BeforeWait hook(loop, [&] { connection().send("h"); });
  loop.post([&] { loop.stop(); });
  loop.run();
  EXPECT_TRUE(peer.read_until("hh"));
}

TEST_F(Gathering, AnExceptionHoldsNothingBack) {
  start({.on_data =
             [](Connection& peer, Input& in) {
               echo(peer, in);
               throw std::runtime_error("after the reply");
             }},
        {.gather = true});
  Peer peer = connect();
  EXPECT_THROW(say(peer, "x"), std::runtime_error);
  EXPECT_TRUE(peer.read_until("x"));
}

TEST_F(Gathering, EveryGracefulEndSendsItFirst) {
  for (const std::string_view end : {"shutdown", "close", "Server::shutdown", "~Server", "~Loop"}) {
    SCOPED_TRACE(end);
    auto own = std::make_unique<Loop>();
    const auto on_open = [&](Connection& peer) {
      peer.send("last words");
      if (end == "shutdown") peer.shutdown();
      if (end == "close") peer.close();
      if (end == "Server::shutdown") server.shutdown(0s);
      if (end == "~Server") server = {};
      if (end == "~Loop") own.reset();
    };
    server = Server(*own, "0", {.on_open = on_open}, {.gather = true});
    Peer peer(server.address());
    own->run_once();
    EXPECT_TRUE(peer.read_until("last words"));
    server = {};
    peer.read_until([] { return false; });
    EXPECT_EQ(peer.error, 0);
  }
}

TEST_F(Gathering, AnAbortDropsIt) {
  start({}, {.gather = true});
  Peer peer = connect();
  in_a_step([&] {
    connection().send("never");
    connection().abort();
  });
  read_to_end(peer);
  EXPECT_EQ(peer.received, "");
  EXPECT_EQ(peer.error, ECONNRESET);
}

TEST_F(Gathering, NeitherFillsNorOverflowsTheQueue) {
  for (const std::size_t high_water : {10'000U, 1'000'000U}) {
    start({}, {.high_water = high_water, .max_output = 64 << 10, .gather = true});
    Peer peer = connect();
    in_a_step([&] {
      for (std::size_t sent = 0; sent < 80'000; sent += 1000) {
        EXPECT_TRUE(connection().send(pattern(1000, sent)));
        EXPECT_FALSE(connection().full());
      }
    });
    EXPECT_TRUE(peer.read_until([&] { return peer.received == pattern(80'000); }));
  }
}

TEST_F(Gathering, AHeartbeatAndATimeoutInOneStepEndCleanly) {
  start({}, {.idle_timeout = 10s, .gather = true});
  loop.after(10s, [&] { connection().send("bye"); });
  Peer peer = connect();
  loop.advance(10s);
  EXPECT_EQ(closed.at(0).queued, 0U);
  EXPECT_TRUE(peer.read_until("bye"));
}

TEST_F(Gathering, WaitsNoLongerThanATimeSlice) {
  Loop sliced({.time_slice = 1ms, .manual_clock = true});
  std::vector<Peer> peers;
  const auto on_data = [&](Connection& connection, Input& in) {
    log += std::to_string(peers[0].read() + peers[1].read());
    echo(connection, in);
    sliced.stall(1ms);
  };
  Server own = Server::without_listener(sliced, {.on_data = on_data}, {.gather = true});
  for (Pair& pair : std::array<Pair, 2>()) {
    own.adopt(pair.near.release());
    peers.emplace_back(std::move(pair.far)).write("x");
  }
  sliced.poll();
  EXPECT_EQ(log, "01") << "the first reply is out before the second handler runs";
}

TEST_F(Gathering, APumpEndsInEachTurnEvenIfThePeerKeepsUp) {
  constexpr std::size_t total = 20 << 20;
  for (const bool gather : {false, true}) {
    Peer peer;
    std::size_t sent = 0;
    const auto pump = [&](Connection& connection) {
      for (; sent < total && !connection.full(); sent += 16384) {
        connection.send(pattern(16384, sent));
        peer.read();
      }
      if (sent == total) connection.close();
    };
    start({.on_drain = pump}, {.gather = gather});
    peer = connect();
    in_a_step([&] { pump(connection()); });
    EXPECT_LT(sent, 5U << 20);
    read_to_end(peer);
    EXPECT_TRUE(peer.received == pattern(total));
  }
}

TEST_F(Gathering, APumpEndsOnAConnectionThatRefusesItsBytes) {
  start();
  connect().reset();
  for (const TimePoint end = real_time() + patience; !connection().full(); connection().send("x")) {
    ASSERT_LT(real_time(), end);
  }
  EXPECT_EQ(reason(), CloseReason::error);
}

TEST_F(Gathering, AnOuterLoopIsWokenForWhatACallOutsideARunHasMadeReady) {
  start();
  const Peer peer = connect();
  pollfd entry{loop.fd(), POLLIN, 0};
  settle();
  ASSERT_EQ(::poll(&entry, 1, 0), 0);
  connection().abort();
  EXPECT_EQ(::poll(&entry, 1, 0), 1);
}

using Sharing = ServerTest;

TEST_F(Sharing, WhatMustWaitIsHeldByReferenceUntilItHasGone) {
  start();
  std::array peers{connect(4096), connect(4096)};
  const auto message = std::make_shared<const std::string>(pattern(8 << 20, 3));
  server.for_each([&](Connection& peer) {
    EXPECT_TRUE(peer.send(pattern(3)) && peer.send_shared(message) && peer.send_shared(nullptr));
    peer.send(pattern(5, 3 + message->size()));
    peer.close();
  });
  EXPECT_EQ(message.use_count(), 3);
  read_to_end(peers[0]);
  EXPECT_TRUE(peers[0].received == pattern(8 + message->size()));
  EXPECT_EQ(message.use_count(), 2);
  peers[1].reset();
  EXPECT_TRUE(run_until(loop, [&] { return message.use_count() == 1; }));
}

TEST_F(Sharing, CountsTowardsMaxOutput) {
  start({}, {.max_output = 1 << 20});
  const Peer peer = connect(4096);
  EXPECT_FALSE(connection().send_shared(std::make_shared<const std::string>(pattern(16 << 20))));
  EXPECT_EQ(reason(), CloseReason::output_overflow);
}

}  // namespace
}  // namespace test
