// The library never cleanly ends a connection that is in use, and does not keep one that is not.
#include <tickloop/worker_pool.hpp>

#include "stream/ending_fixture.hpp"

namespace test {
namespace {

class Endings : public EndingTest {
 protected:
  /// Each request is a number of milliseconds, after which it is sent back through `take(peer)`.
  template <class Take>
  static auto reply_late(Take take) {
    return [take](Connection& peer, Input& in) {
      while (const auto line = in.take_line()) {
        const std::string text(*line);
        peer.loop()->after(std::stoi(text) * 1ms, [text, reply = take(peer)] {
          if (reply) reply.get()->send(text + ";");
        });
      }
    };
  }
  static auto through_a_ref() {
    return reply_late([](Connection& peer) { return peer.ref(); });
  }
  static auto through_a_hold() {
    return reply_late([](Connection& peer) { return peer.hold(); });
  }

  /// Sends the pattern from `on_open` and `on_drain`, and closes after `size` bytes.
  static Handlers download(std::size_t size) {
    const auto pump = [size](Connection& peer) {
      auto& sent = peer.state<std::size_t>();
      for (; sent < size && !peer.full(); sent += 65536) peer.send(pattern(65536, sent));
      if (sent == size) peer.close();
    };
    return {.on_open = pump, .on_drain = pump};
  }
};

// The peer finishes.

TEST_F(Endings, APeerThatHasFinishedGetsItsLateReplies) {
  start({.on_data = through_a_ref()});
  Peer peer = connect();
  say(peer, "50\n900\n");
  peer.half_close();
  pass(peer, 899ms);
  EXPECT_EQ(seen_by(peer), "50;<open>");
  pass(peer, 300ms);
  EXPECT_EQ(seen_by(peer), "50;900;<end>");
  EXPECT_EQ(reason(), CloseReason::peer_closed);
}

TEST_F(Endings, APeerThatHasFinishedIsResetAfterLingerUnlessItIsHeld) {
  for (const bool held : {false, true}) {
    held ? start({.on_data = through_a_hold()}) : start({.on_data = through_a_ref()});
    Peer peer = connect();
    say(peer, "10000\n100000\n");
    peer.half_close();
    pass(peer, 39s);
    EXPECT_EQ(seen_by(peer), "10000;<open>");
    pass(peer, 2s);
    EXPECT_EQ(seen_by(peer), held ? "10000;<open>" : "10000;<reset>");
    pass(peer, 59s);
    EXPECT_EQ(seen_by(peer), held ? "10000;100000;<end>" : "10000;<reset>");
    EXPECT_EQ(closed.back().reason, held ? CloseReason::peer_closed : CloseReason::linger_timeout);
  }
}

TEST_F(Endings, ARefThatAnotherThreadDropsOwesNoReply) {
  ConnectionRef kept;
  start({.on_data = [&](Connection& peer, Input& in) { kept = (in.take_all(), peer.ref()); }});
  Peer peer = connect();
  say(peer, "x");
  EXPECT_TRUE(kept == opened[0] && !(kept < opened[0]));
  EXPECT_EQ(std::hash<ConnectionRef>()(kept), std::hash<ConnectionRef>()(opened[0]));
  peer.half_close();
  pass(peer, 2s);
  EXPECT_TRUE(kept);  // Asking is not following.
  pass(peer, 2s);
  EXPECT_EQ(seen_by(peer), "<open>");
  std::thread([ref = std::move(kept)] {}).join();
  pass(peer, 250ms);
  EXPECT_EQ(seen_by(peer), "<end>");
}

TEST_F(Endings, AnUploadFromATimerGoesOnAfterTheServerHasFinished) {
  start({.on_data = [&](Connection&, Input& in) { log += in.take_all(); }});
  Client client(loop, server.address(), {}, for_client());
  client.connect();
  ASSERT_TRUE(run_until(loop, [&] { return client.connection() != nullptr && !opened.empty(); }));
  for (std::size_t piece = 0; piece < 20; ++piece) {
    ASSERT_NE(client.connection(), nullptr);
    EXPECT_TRUE(client.connection()->send(pattern(1000, piece * 1000)));
    if (piece == 2) connection().shutdown();
    settle();
    loop.advance(100ms);
  }
  loop.advance(150ms);
  EXPECT_EQ(reason(), CloseReason::closed);
  EXPECT_TRUE(log == pattern(20'000));
}

TEST_F(Endings, AChatMemberWhoLeavesIsClosedWithinASecond) {
  std::vector<ConnectionRef> members;
  start({.on_data = [&](Connection& peer, Input& in) {
    if (!in.take_line()) return;
    members.push_back(peer.ref());
    for (const ConnectionRef& member : members) member.get()->send("joined;");
  }});
  Peer first = connect();
  say(first, "JOIN\n");
  Peer second = connect();
  say(second, "JOIN\n");
  first.half_close();
  second.half_close();
  pass(first, 250ms + 50ms);
  EXPECT_EQ(seen_by(first) + seen_by(second), "joined;joined;<end>joined;<end>");
}

TEST_F(Endings, ASinkIsClosedAtOnce) {
  start();
  Peer peer = connect();
  say(peer, "data");
  peer.half_close();
  EXPECT_EQ(reason(), CloseReason::peer_closed);
  EXPECT_EQ(closed[0].at, 0s);
}

TEST_F(Endings, HalfARequestAtTheEndMakesTheReasonUnclean) {
  start({.on_data = echo_lines});
  Peer peer = connect();
  peer.write("a\nb");
  peer.half_close();
  read_to_end(peer);
  EXPECT_EQ(seen_by(peer), "a<end>");
  EXPECT_EQ(reason(), CloseReason::error);
  EXPECT_EQ(closed[0].error, std::errc::bad_message);
}

TEST_F(Endings, ResumingDoesNotKeepAPeerThatFinishedInTheMiddleOfARequest) {
  start({.on_data = through_a_hold()});
  Peer peer = connect();
  say(peer, "500\n5");
  peer.half_close();
  settle();
  connection().resume();
  pass(peer, 500ms);
  EXPECT_EQ(seen_by(peer), "500;<end>");
}

TEST_F(Endings, ADownloadGoesOnToASlowPeerThatHasFinished) {
  start(download(16 << 20), {.pause_when_full = false});
  Peer peer = connect();
  peer.half_close();
  read_steadily(peer, 256 << 10, 2s);
  EXPECT_EQ(seen_by(peer), "16777216<end>");
}

TEST_F(Endings, APeerThatWritesAndClosesWithoutEverReadingLosesNothing) {
  start({.on_data = [&](Connection&, Input& in) { log += in.take_all(); }});
  Peer peer = connect();
  settle();  // Whatever a protocol sends after its handshake has now come, and stays unread.
  const std::string upload = pattern(1'000'000);
  std::string_view left = upload;
  while (left.remove_prefix(peer.write(left)), !left.empty()) loop.poll();
  peer.close();
  EXPECT_EQ(reason(), CloseReason::peer_closed);
  EXPECT_TRUE(log == upload);
}

// The server shuts down.

TEST_F(Endings, ShutdownLetsADownloadFinish) {
  start(download(32 << 20));
  Peer peer = connect();
  pass(peer, 50ms);
  server.shutdown(20s);
  read_steadily(peer);
  EXPECT_EQ(seen_by(peer), "33554432<end>");
}

TEST_F(Endings, ShutdownResetsADownloadThatOutlastsTheGrace) {
  start(download(64 << 20));
  Peer peer = connect();
  server.shutdown(2s, note("done"));
  read_steadily(peer, 1 << 20, 1s);
  EXPECT_TRUE(seen_by(peer).ends_with("<reset>"));
  EXPECT_EQ(reason(), CloseReason::linger_timeout);
  EXPECT_EQ(closed[0].at, 2s);
  EXPECT_EQ(log, "done");
}

TEST_F(Endings, ShutdownWaitsForAPumpOnAWorkerEvenAcrossAStall) {
  needs_linux("threads");
  start();
  Peer peer = connect();
  WorkerPool pool;
  for (std::size_t sent = 0; sent < 20'000; sent += 1000) {
    const Work work = pool.submit(
        loop, [sent] { return pattern(1000, sent); },
        [&](std::future<std::string> piece) {
          server.for_each([&](Connection& each) { each.send(piece.get()); });
        });
    ASSERT_TRUE(run_until(loop, [&] { return !work.active(); }));
    if (sent == 3000) server.shutdown(20s);
    if (sent == 9000) loop.stall(2s);
    pass(peer, 100ms);
  }
  pass(peer, 200ms);
  EXPECT_EQ(seen_by(peer), "20000<end>");
}

TEST_F(Endings, ShutdownWaitsForLateReplies) {
  start({.on_data = through_a_ref()});
  Peer peer = connect();
  say(peer, "400\n1200\n");
  server.shutdown(5s, note("done"));
  pass(peer, 1500ms);
  EXPECT_EQ(seen_by(peer), "400;1200;<end>");
  peer.close();
  EXPECT_EQ(reason(), CloseReason::shutdown);
  EXPECT_EQ(log, "done");
}

TEST_F(Endings, ShutdownWaitsForAReplyThatOnEndHasBegun) {
  start({.on_data = [](Connection&, Input&) {}, .on_end = through_a_ref()});
  Peer peer = connect();
  say(peer, "400\n1200\n");
  peer.half_close();
  settle();
  server.shutdown(5s);
  pass(peer, 1500ms);
  EXPECT_EQ(seen_by(peer), "400;1200;<end>");
}

TEST_F(Endings, ShutdownServesAnUnreadRequestAndTheBacklog) {
  start({.on_data = echo}, {}, {.max_connections = 1});
  Peer first = connect();
  loop.advance(1min);
  first.write("one");
  Peer second(server.address());
  server.shutdown(5s, note("done"));
  read_to_end(first);
  first.close();
  second.shake_hands(loop);
  loop.advance(200ms);  // It has only just been accepted, so it need not have spoken yet.
  second.write("two");
  read_to_end(second);
  EXPECT_EQ(first.received + seen_by(second) + log, "onetwo<end>");
  second.close();
  EXPECT_TRUE(run_until(loop, [&] { return log == "done"; }));
}

TEST_F(Endings, ShutdownLeavesTheBacklogOfASharedListener) {
  start();
  Fd listener(::dup(server.listener_fd()));
  Peer caller(server.address());
  server.shutdown(5s, note("done"));
  loop.advance(0s);
  EXPECT_EQ(log, "done");
  const Server successor =
      Server::from_listener(loop, listener.release(), {.on_data = echo}, for_server());
  caller.shake_hands(loop);
  say(caller, "hello");
  EXPECT_TRUE(caller.read_until("hello"));
}

TEST_F(Endings, ShutdownWaitsForTheRestOfARequest) {
  start({.on_data = echo_lines});
  Peer prompt = connect();
  Peer stuck = connect();
  say(prompt, "ha");
  say(stuck, "ha");
  server.shutdown(5s);
  pass(prompt, 3s);
  say(prompt, "lf\n");
  pass(prompt, 2s);
  EXPECT_EQ(seen_by(prompt) + seen_by(stuck), "half<end><reset>");
}

TEST_F(Endings, ShutdownWaitsOneSecondForAnIdlePeerThatDoesNotRead) {
  start({.on_data = echo});
  Peer peer = connect();
  say(peer, "hello");
  loop.advance(1min);
  server.shutdown(25s, note("done"));
  EXPECT_TRUE(connection().closing());
  loop.advance(1s - 1ns);
  EXPECT_EQ(log, "");
  loop.advance(1ns);
  EXPECT_EQ(log + seen_by(peer), "donehello<end>");
  EXPECT_EQ(reason(), CloseReason::shutdown);
}

TEST_F(Endings, ASendThatComesAfterTheLibraryHasClosedMakesTheReasonUnclean) {
  for (const std::size_t size : {200U, 16U << 20}) {
    start({.on_open = [size](Connection& peer) { peer.send(pattern(size)); }},
          {.high_water = 32 << 20});
    Peer peer = connect();
    server.shutdown(1min);
    EXPECT_FALSE(connection().send("more"));
    connection().shutdown();
    read_steadily(peer);
    // If the FIN has not gone yet, the peer is told too.
    EXPECT_EQ(seen_by(peer), size == 200 ? "200<end>" : "16777216<reset>");
    pass(peer, 2s);
    EXPECT_EQ(closed.back().reason, CloseReason::error);
    EXPECT_EQ(closed.back().error, std::errc::broken_pipe);
  }
}

// The idle timeout.

TEST_F(Endings, TheIdleTimeoutResetsIfAReplyIsOwedAndWaitsForAHold) {
  for (const bool held : {false, true}) {
    held ? start({.on_data = through_a_hold()}, {.idle_timeout = 30s})
         : start({.on_data = through_a_ref()}, {.idle_timeout = 30s});
    Peer peer = connect();
    say(peer, "35000\n");
    pass(peer, 64s);
    EXPECT_EQ(seen_by(peer), held ? "35000;<open>" : "<reset>");
    pass(peer, 1s);
    EXPECT_EQ(seen_by(peer), held ? "35000;<end>" : "<reset>");
    EXPECT_EQ(closed.back().reason, CloseReason::idle_timeout);
  }
}

TEST_F(Endings, HalfARequestDoesNotStopTheIdleTimeout) {
  start({.on_data = through_a_hold()}, {.idle_timeout = 30s});
  Peer peer = connect();
  say(peer, "35");
  pass(peer, 30s);
  EXPECT_EQ(seen_by(peer), "<reset>");
}

// Destruction.

TEST_F(Endings, DestructionInEitherOrderResetsOnlyWhereAReplyIsOwed) {
  expect_destruction_to_reset_only_where_a_reply_is_owed(
      [](Loop& own) { return Server(own, "0", {.on_data = through_a_ref()}, for_server()); });
  expect_destruction_to_reset_only_where_a_reply_is_owed(
      [](Loop& own) { return Server(own, "0", {.on_data = through_a_hold()}, for_server()); });
}

TEST_F(Endings, AHoldThatGoesJustBeforeItsServerStillCounts) {
  for (const std::string_view way : {"unwound", "torn down", "answered", "given up earlier"}) {
    Hold hold;
    start({.on_data = [&](Connection& each, Input& in) {
      each.send(in.take_all());
      hold = each.hold();
    }});
    Peer peer = connect();
    say(peer, "part;");
    if (way == "unwound") {
      loop.post([&] {
        const Hold local = std::move(hold);
        throw std::range_error("failed");
      });
      EXPECT_THROW(loop.poll(), std::range_error);
    }
    if (way == "answered") hold.get()->send("rest;");
    hold = {};
    if (way == "given up earlier") loop.poll();
    server = {};
    read_to_end(peer);
    EXPECT_EQ(peer.error != 0, way == "unwound" || way == "torn down") << way;
  }
}

TEST_F(Endings, AHoldMovesAndOutlivesItsConnection) {
  start();
  Peer peer = connect();
  Hold first = connection().hold();
  Hold second = std::move(first);
  EXPECT_FALSE(first);  // NOLINT(bugprone-use-after-move): this is the promise under test.
  first = connection().hold();
  first = std::move(second);
  peer.half_close();
  pass(peer, 1h);
  ASSERT_EQ(first.get(), &connection());
  first.get()->close();
  EXPECT_EQ(reason(), CloseReason::peer_closed);
  EXPECT_EQ(first.get(), nullptr);
}

using EndlessRequests = EndingTest;

TEST_F(EndlessRequests, AreEachAnsweredOrNeverBegunWhenTheGraceEnds) {
  int begun = 0;
  const auto answer_later = [&](Connection& peer, Input& in) {
    if (!in.take_line()) return;
    ++begun;
    peer.pause();
    loop.after(70ms, [reply = peer.hold()] {
      if (reply) reply.get()->send(";"), reply.get()->resume();
    });
  };
  for (const bool peer_finishes : {false, true}) {
    begun = 0;
    start({.on_data = answer_later});
    Peer peer = connect();
    say(peer, std::string(90, '\n'));
    if (peer_finishes) peer.half_close();
    server.shutdown(1s);
    pass(peer, 1s);
    read_to_end(peer);
    EXPECT_GE(begun, 13);
    EXPECT_EQ(seen_by(peer), std::string(static_cast<std::size_t>(begun), ';') + "<reset>");
  }
}

}  // namespace
}  // namespace test
