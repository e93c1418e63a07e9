// Output, backpressure and the ways of closing.
#include <set>

#include "support/peer.hpp"

namespace test {
namespace {

using Writing = ServerTest;

TEST_F(Writing, AHundredMegabytesAreEchoedAfterAHalfCloseAndSoIsALateReply) {
  std::size_t most_queued = 0;
  start({.on_data =
             [&](Connection& peer, Input& in) {
               echo(peer, in);
               most_queued = std::max(most_queued, peer.queued());
             },
         .on_end =
             [this](Connection& peer, Input&) {
               loop.after(20ms, [ref = peer.ref()] {
                 ref.get()->send("late");
                 ref.get()->close();
               });
               log = "ended";
             }});
  Peer peer = connect();
  const std::string data = pattern(100 * megabyte);
  std::string_view unsent = data;
  ASSERT_TRUE(run_until(loop, [&] {
    unsent.remove_prefix(peer.write(unsent));
    if (unsent.empty()) peer.half_close();
    peer.read(32768);
    return log == "ended";
  }));
  loop.advance(20ms);
  read_to_end(peer);
  EXPECT_TRUE(peer.received == data + "late");
  EXPECT_EQ(peer.error, 0);
  EXPECT_EQ(reason(), CloseReason::peer_closed);
  EXPECT_LE(most_queued, ConnectionOptions().high_water + 65536);
}

TEST_F(Writing, AClientAndAnEchoServerDoNotDeadlockOnFifteenMegabytes) {
  start({.on_data = echo});
  const std::string data = pattern(15 * megabyte);
  Client client(loop, server.address(),
                {.on_open = [&](Connection& c) { c.send(data); },
                 .on_data = [&](Connection&, Input& in) { log += in.take_all(); }},
                for_client());
  client.connect();
  ASSERT_TRUE(run_until(loop, [&] { return log.size() == data.size(); }));
  EXPECT_TRUE(log == data);
}

TEST_F(Writing, CloseDeliversEverythingToASlowReaderThatKeepsSending) {
  start();
  Peer peer = connect();
  const std::string data = pattern(8 * megabyte);
  EXPECT_TRUE(connection().send(data));
  connection().close();
  EXPECT_FALSE(connection().send("more"));
  ASSERT_TRUE(run_until(loop, [&] {
    peer.write("chatter");
    peer.read(30'000);
    return peer.ended;
  }));
  EXPECT_TRUE(peer.received == data);
  EXPECT_EQ(peer.error, 0);
  peer.close();
  EXPECT_EQ(reason(), CloseReason::closed);
}

TEST_F(Writing, LingerEndsACloseThatNobodyReadsAndReportsTheLoss) {
  start({}, {.linger = 5s});
  for (const std::size_t size : {8 * megabyte, megabyte / 4}) {  // the kernel takes all the second
    closed.clear();
    Peer peer = connect(4096);
    connection().send(pattern(size));
    connection().close();
    loop.advance(5s - 1ns);
    EXPECT_TRUE(closed.empty());
    loop.advance(1ns);
    EXPECT_EQ(reason(), CloseReason::linger_timeout);
    read_to_end(peer);
    const bool whole = closed[0].queued == 0;
    EXPECT_EQ(peer.received.size() == size, whole);
    EXPECT_EQ(peer.error, whole ? 0 : ECONNRESET) << "only a stream that was cut short is reset";
  }
}

TEST_F(Writing, APeerThatOnlyFailsToCloseHasLostNothing) {
  start({}, {.linger = 5s});
  Peer peer = connect();
  connection().send("bye");
  connection().close();
  read_to_end(peer);
  loop.advance(5s);
  EXPECT_EQ(reason(), CloseReason::closed);
  EXPECT_EQ(peer.received, "bye");
}

TEST_F(Writing, ShutdownFlushesAndKeepsReading) {
  start({.on_data = [this](Connection&, Input& in) { log += in.take_all(); }});
  Peer peer = connect();
  connection().send(pattern(8 * megabyte));
  connection().shutdown();
  read_to_end(peer);
  EXPECT_EQ(peer.received.size(), 8 * megabyte);
  say(peer, "still here");
  peer.close();
  EXPECT_EQ(reason(), CloseReason::closed);
  EXPECT_EQ(log, "still here");
}

TEST_F(Writing, AbortAndDestructionResetAStreamThatIsCutShort) {
  for (const bool abort : {true, false}) {
    start();
    Peer peer = connect();
    connection().send(pattern(8 * megabyte));
    if (abort) {
      connection().abort();
      EXPECT_TRUE(closed.empty()) << "no handler runs inside a method";
    } else {
      server = {};
    }
    read_to_end(peer);
    EXPECT_EQ(peer.error, ECONNRESET);
  }
  ASSERT_EQ(closed.size(), 1U);
  EXPECT_GT(closed[0].queued, 0U);
}

TEST_F(Writing, AnAbortResetsEvenIfTheOwnerIsDestroyedAtOnce) {
  start();
  Peer peer = connect();
  connection().abort();
  server = {};
  read_to_end(peer);
  EXPECT_EQ(peer.error, ECONNRESET);
}

TEST_F(Writing, ALimitOfZeroIsNoLimit) {
  start({.on_data =
             [](Connection& peer, Input& in) {
               if (in.size() == 8 * megabyte) echo(peer, in);
             }},
        {.max_input = 0, .max_output = 0});
  Peer peer = connect();
  say(peer, pattern(8 * megabyte));
  peer.half_close();
  read_to_end(peer);
  EXPECT_EQ(peer.received.size(), 8 * megabyte);
}

TEST_F(Writing, AFullConnectionStopsReadingUntilItDrainsAndThatKeepsTheUsersPause) {
  start({.on_data = [this](Connection&, Input& in) { log += in.take_all(); },
         .on_drain = [this](Connection& peer) { log += peer.full() ? "full " : "drained "; }});
  for (const bool pause : {false, true}) {
    log.clear();
    Peer peer = connect();
    connection().send(pattern(8 * megabyte));
    EXPECT_TRUE(connection().full());
    if (pause) connection().pause();
    say(peer, "hello");
    EXPECT_EQ(log, "");
    ASSERT_TRUE(
        run_until(loop, [&] { return peer.read() == 0 && peer.received.size() == 8 * megabyte; }));
    settle();
    EXPECT_EQ(log, pause ? "drained " : "drained hello");
  }
}

TEST_F(Writing, SendTimeoutClosesAPeerThatTakesNothing) {
  start({}, {.send_timeout = 8s});
  const Peer peer = connect(4096);
  connection().send(pattern(8 * megabyte));
  loop.advance(8s - 1ns);
  EXPECT_TRUE(closed.empty());
  loop.advance(1min);
  EXPECT_EQ(reason(), CloseReason::send_timeout);
}

TEST_F(Writing, SendingTwiceToAClosedPeerRaisesNoSigpipeAndGivesOneClose) {
  std::signal(SIGPIPE, SIG_DFL);
  start({.on_data = [this](Connection&, Input& in) { log += in.take_all(); }});
  Peer peer = connect();
  peer.write("last words");
  peer.close();
  for (const TimePoint end = real_time() + patience; connection().send("x");)
    ASSERT_LT(real_time(), end);
  EXPECT_EQ(reason(), CloseReason::error);
  loop.advance(1h);
  ASSERT_EQ(closed.size(), 1U);
  EXPECT_EQ(closed[0].error, std::errc::broken_pipe);
  EXPECT_EQ(log, "last words");
}

TEST_F(Writing, APausedConnectionWhoseWriteFailedEndsWithinLinger) {
  start({}, {.linger = 5s});
  connect().reset();
  connection().pause();
  for (const TimePoint end = real_time() + patience; connection().send("x");)
    ASSERT_LT(real_time(), end);
  loop.advance(5s);
  ASSERT_EQ(closed.size(), 1U);
  EXPECT_EQ(closed[0].error, std::errc::connection_reset);
}

TEST_F(Writing, ClosingAfterAnUnseenResetIsNotReportedAsClean) {
  start();
  Peer peer = connect();
  peer.reset();
  std::this_thread::sleep_for(5ms);
  connection().close();
  EXPECT_EQ(reason(), CloseReason::error);
}

TEST(CloseReasons, EachHasItsOwnWords) {
  std::set<std::string> names;
  for (int i = 0; i <= static_cast<int>(CloseReason::output_overflow); ++i) {
    EXPECT_TRUE(names.insert(fmt::format("{}", static_cast<CloseReason>(i))).second);
  }
}

}  // namespace
}  // namespace test
