// A peer that has gone is noticed in every state, and its slot comes free.
#include "support/peer.hpp"

namespace test {
namespace {

class GonePeer : public ServerTest {
 protected:
  /// Pauses a connection, whose peer then sends `last_words` and resets.
  void reset_while_paused(std::string_view last_words) {
    start({.on_data = [&](Connection&, Input& in) { log += in.take_all(); }}, {.linger = 10s});
    Peer peer = connect();
    connection().pause();
    say(peer, last_words);
    const auto events = loop.stats().events;
    peer.reset();
    ASSERT_TRUE(run_until(loop, [&] { return loop.stats().events > events; }));
  }

  void expect_reset_at(Duration time) {
    ASSERT_EQ(reason(), CloseReason::error);
    EXPECT_EQ(closed[0].error, std::errc::connection_reset);
    EXPECT_EQ(closed[0].at, time);
    EXPECT_EQ(server.size(), 0U);
  }
};

TEST_F(GonePeer, IsNoticedAtOnceByAPausedConnection) {
  reset_while_paused("");
  expect_reset_at(0s);
}

TEST_F(GonePeer, HasItsUnreadInputKeptForResumeWithoutSpinning) {
  reset_while_paused("goodbye");
  const auto events = loop.stats().events;
  for (int turn = 0; turn < 100; ++turn) loop.poll();
  EXPECT_LE(loop.stats().events, events + 1);
  loop.advance(9s);
  ASSERT_TRUE(closed.empty());
  connection().resume();
  expect_reset_at(9s);
  EXPECT_EQ(log, "goodbye");
}

TEST_F(GonePeer, HasItsUnreadInputKeptNoLongerThanLinger) {
  reset_while_paused("goodbye");
  loop.advance(24h);
  expect_reset_at(10s);
  EXPECT_EQ(log, "");
}

/// Feeds a peer 100 KB a second, with an idle timeout of 1 s, and returns how long the connection
/// outlives the peer's last packet. This takes real time, because the kernel's retransmissions do.
Duration time_to_notice_vanishing(bool idle_counts_sends) {
  Loop loop;
  std::optional<CloseReason> reason;
  Server server(loop, "127.0.0.1:0",
                {.on_close = [&](Connection&, CloseReason why, std::error_code) { reason = why; }},
                {.idle_timeout = 1s, .idle_counts_sends = idle_counts_sends});
  Peer peer(server.address());
  const auto feed = [&] {
    server.for_each([](Connection& connection) { connection.send(pattern(2000)); });
    loop.run_for(20ms);
  };
  for (int i = 0; i < 10; ++i) {
    if (!idle_counts_sends) peer.write("here");
    feed();
    peer.read();
  }
  EXPECT_FALSE(peer.received.empty());
  EXPECT_FALSE(reason);
  peer.vanish();
  const TimePoint vanished = real_time();
  while (!reason && real_time() < vanished + 10s) feed();
  EXPECT_EQ(reason, CloseReason::idle_timeout);
  return real_time() - vanished;
}

// The promise is 1.5 s, and a slow reader would get 3 s. The rest is margin for a loaded machine.

TEST(VanishedPeer, IsNotTakenForASlowReader) {
  EXPECT_LT(time_to_notice_vanishing(false) / 1ms, 2500);
}

TEST(VanishedPeer, IsNotKeptAliveBySendsThatItDoesNotAcknowledge) {
  EXPECT_LT(time_to_notice_vanishing(true) / 1ms, 2500);
}

}  // namespace
}  // namespace test
