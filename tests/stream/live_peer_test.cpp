// A peer that is doing its part loses nothing, and our own stall times nobody out.
#include "support/peer.hpp"

namespace test {
namespace {

class LivePeer : public ServerTest {
 protected:
  /// Sends `size` bytes and closes, while the peer reads 40 KB a second.
  void close_on_a_slow_reader(std::size_t size) {
    start();
    // A buffer that the kernel may grow would reopen its window in steps of megabytes.
    Peer peer = connect(128 << 10);
    grow_send_buffer(connection().fd());
    connection().send(pattern(size));
    connection().close();
    while (!peer.ended) {
      ASSERT_TRUE(run_until(loop, [&, goal = peer.received.size() + 40'000] {
        peer.read(goal - peer.received.size());
        return peer.received.size() == goal || peer.ended;
      }));
      loop.advance(1s);
    }
    expect_whole(peer, size);
    peer.close();
    EXPECT_EQ(reason(), CloseReason::closed);
  }

  /// Sends 1 KB every 100 ms, for a minute or until the connection closes. Returns the total.
  std::size_t feed(Peer& peer) {
    std::size_t sent = 0;
    for (; elapsed() < 1min && closed.empty(); sent += 1000) {
      connection().send(pattern(1000, sent));
      EXPECT_TRUE(peer.read_until([&] { return peer.received.size() == sent + 1000; }));
      loop.advance(100ms);
    }
    return sent;
  }

  static void expect_whole(const Peer& peer, std::size_t size) {
    EXPECT_EQ(peer.error, 0);
    EXPECT_EQ(peer.received.size(), size);
    EXPECT_TRUE(peer.received == pattern(size));
  }
};

TEST_F(LivePeer, GetsAllThatTheKernelHeldAtCloseHoweverLongItReads) {
  close_on_a_slow_reader(2'000'000);
}

TEST_F(LivePeer, GetsAllThatWasQueuedAtCloseHoweverLongItReads) {
  close_on_a_slow_reader(20'000'000);
}

TEST_F(LivePeer, GetsWhatTheKernelHeldWhenTheGraceOfAShutdownRanOut) {
  start();
  Peer peer = connect();
  grow_send_buffer(connection().fd());
  connection().send(pattern(1'000'000));
  settle();
  if (connection().queued() > 0) GTEST_SKIP() << "this kernel's send buffer does not hold 1 MB";
  server.shutdown(1s, note("done"));
  loop.advance(2s);
  EXPECT_EQ(reason(), CloseReason::linger_timeout);
  EXPECT_EQ(closed.at(0).at, 1s);
  EXPECT_EQ(log, "done");
  read_to_end(peer);
  expect_whole(peer, 1'000'000);
}

TEST_F(LivePeer, GetsWhatTheKernelHeldWhenAPausedProgramLeftTheEndUnread) {
  start({}, {.linger = 1s});
  Peer peer = connect(4096);
  connection().send(pattern(30'000));
  if (connection().queued() > 0) GTEST_SKIP() << "this kernel's send buffer does not hold 30 KB";
  connection().shutdown();
  connection().pause();
  peer.half_close();
  settle();
  loop.advance(2s);
  EXPECT_EQ(reason(), CloseReason::linger_timeout);
  EXPECT_EQ(closed.at(0).at, 1s);
  read_to_end(peer);
  expect_whole(peer, 30'000);
}

TEST_F(LivePeer, IsResetIfTheGraceOfAShutdownDropsOutputOfOurOwn) {
  start();
  Peer peer = connect(4096);
  connection().send(pattern(20'000'000));
  server.shutdown(1s, note("done"));
  loop.advance(2s);
  EXPECT_EQ(reason(), CloseReason::linger_timeout);
  ASSERT_GT(closed.at(0).queued, 0U);
  read_to_end(peer);
  EXPECT_EQ(peer.error, ECONNRESET);
}

TEST_F(LivePeer, IsNotChargedForTheTimeThatOurHandlerBlocked) {
  start({.on_data =
             [&](Connection& peer, Input& in) {
               loop.stall(700ms);
               echo(peer, in);
             }},
        {.idle_timeout = 500ms});
  Peer peer = connect();
  for (const char* request : {"1", "2", "3"}) {
    say(peer, request);
    ASSERT_TRUE(peer.read_until(request));
    loop.advance(20ms);
    ASSERT_TRUE(closed.empty());
  }
  loop.advance(1h);
  EXPECT_EQ(closed.at(0).at, 2140ms + 500ms);
}

TEST_F(LivePeer, IsNotChargedForAStallThatFollowsALongerOne) {
  start({}, {.idle_timeout = 500ms});
  loop.stall(10s);
  const Peer peer = connect();
  loop.post([&] {
    loop.stall(700ms);
    connection().send("a late question");
  });
  loop.advance(1h);
  EXPECT_EQ(closed.at(0).at, 10s + 700ms + 500ms);
}

TEST_F(LivePeer, ThatOnlyReadsIsKeptIfItsOwnConnectionCountsSends) {
  start({}, {.idle_timeout = 30s});
  const Peer other = connect();
  Peer peer = connect();
  connection().set_idle_counts_sends(true);
  loop.every(1s, [&] {
    server.for_each([&](Connection& each) {
      if (&each != &connection()) each.send("x");
    });
  });
  feed(peer);
  EXPECT_FALSE(opened[0]);
  EXPECT_TRUE(opened[1]);
}

TEST_F(LivePeer, ThatPausesInADownloadHasAllOfTheSendTimeout) {
  start({}, {.idle_timeout = 2s, .idle_counts_sends = true});
  Peer peer = connect();
  connection().send(pattern(16 * megabyte));
  std::this_thread::sleep_for(50ms);  // The kernel acknowledges what has fitted in real time.
  loop.advance(55s);
  EXPECT_TRUE(closed.empty());
  loop.advance(1h);
  EXPECT_EQ(reason(), CloseReason::send_timeout);
}

TEST_F(LivePeer, ThatOnlyReadsIsKeptWhileOurSendsCount) {
  start({}, {.idle_timeout = 30s, .idle_counts_sends = true});
  Peer peer = connect();
  const std::size_t sent = feed(peer);
  ASSERT_TRUE(closed.empty());
  loop.advance(1h);
  EXPECT_EQ(reason(), CloseReason::idle_timeout);
  EXPECT_EQ(closed.at(0).at, 1min - 100ms + 30s);
  read_to_end(peer);
  EXPECT_TRUE(peer.received == pattern(sent));
  EXPECT_EQ(peer.error, ECONNRESET);  // We cannot know that a feed has said all that it had to.
}

TEST_F(LivePeer, SeesAResetIfTheIdleTimeoutCutsAFlowingStream) {
  start({}, {.idle_timeout = 30s});
  Peer peer = connect();
  feed(peer);
  EXPECT_EQ(reason(), CloseReason::idle_timeout);
  EXPECT_EQ(closed.at(0).at, 30s);
  read_to_end(peer);
  EXPECT_EQ(peer.error, ECONNRESET);
}

TEST_F(LivePeer, SeesACleanEndIfItWasMerelyIdle) {
  start({.on_data = echo}, {.idle_timeout = 30s});
  Peer peer = connect();
  say(peer, pattern(1000));
  loop.advance(1h);
  EXPECT_EQ(reason(), CloseReason::idle_timeout);
  read_to_end(peer);
  expect_whole(peer, 1000);
}

TEST_F(LivePeer, HasTheRequestsThatAFullHandlerLeftServedAfterTheDrain) {
  constexpr std::size_t reply = 8 << 20;
  std::size_t served = 0;
  start({.on_data = [&](Connection& peer, Input& in) {
    while (!peer.full() && in.take_line()) peer.send(pattern(reply, reply * served++));
  }});
  Peer peer = connect();
  say(peer, "one\ntwo\nthree\n");
  ASSERT_EQ(served, 1U);
  ASSERT_TRUE(run_until(loop, [&] {
    peer.read();
    return peer.received.size() == 3 * reply;
  }));
  expect_whole(peer, 3 * reply);
}

}  // namespace
}  // namespace test
