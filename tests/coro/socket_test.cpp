// Coroutines on real sockets.
#include "coro/fixture.hpp"

namespace test {
namespace {

class Sessions : public Coroutines {
 protected:
  ~Sessions() override { server = {}; }

  template <class F>
  Peer serve(F session, const ConnectionOptions& options = {},
             const ServerOptions& server_options = {}) {
    server = co::serve(loop, "0", std::move(session), options, server_options);
    Peer peer(server.address());
    settle();
    return peer;
  }
  void settle() {
    loop.advance(0s);
    std::this_thread::sleep_for(2ms);
    loop.advance(0s);
  }
  void say(const Peer& peer, std::string_view bytes) {
    EXPECT_TRUE(
        run_until(loop, [&] { return bytes.remove_prefix(peer.write(bytes)), bytes.empty(); }));
    settle();
  }
  void read_to_end(Peer& peer) {
    EXPECT_TRUE(run_until(loop, [&] { return peer.read(), peer.ended; }));
  }

  /// Logs each line, and how the input ended.
  auto log_lines() {
    return [this](co::Socket peer) -> Async<> {
      try {
        while (const auto line = co_await peer.read_line())
          log += fmt::format("<{}>", line->substr(0, 9));
        log += "end";
      } catch (const co::SocketError& error) {
        log += fmt::format("{}: {}", error.reason(), error.code().message());
      }
    };
  }

  Server server;
};

Async<> echo_session(co::Socket peer) {
  while (const auto bytes = co_await peer.read_some()) co_await peer.write(*bytes);
}

TEST_F(Sessions, EachKindOfReadWaitsForItsMessageHoweverItIsSplit) {
  Peer peer = serve([&](co::Socket socket) -> Async<> {
    EXPECT_EQ(co_await socket.read_line(), "one");
    EXPECT_EQ(co_await socket.read(3), "two");
    const auto framed = [](Input& in) -> std::optional<std::string> {
      if (in.empty() || in.size() <= static_cast<std::size_t>(in.view()[0] - '0'))
        return std::nullopt;
      return std::string(*in.take(static_cast<std::size_t>(in.take(1)->front() - '0')));
    };
    EXPECT_EQ(co_await socket.read_with(framed), "three");
    std::array<char, 1> byte{};
    while (co_await socket.read_into(byte) > 0) log += byte[0];
    EXPECT_EQ(co_await socket.read_some(), std::nullopt);
    co_await socket.write("bye");
  });
  for (const char byte : std::string_view("one\r\ntwo5threefour")) say(peer, {&byte, 1});
  peer.half_close();
  read_to_end(peer);
  EXPECT_EQ(log + peer.received, "fourbye");
  EXPECT_EQ(peer.error, 0);
}

TEST_F(Sessions, WhatCameIsDeliveredAndThenTheCauseOfTheEndIsThrown) {
  const auto outcome = [&](std::string_view bytes, void (*finish)(Peer&)) {
    log.clear();
    Peer peer = serve(log_lines(), {.idle_timeout = 1min, .max_input = 200'000});
    peer.write(bytes);
    settle();
    finish(peer);
    settle();
    loop.advance(1h);
    return log;
  };
  EXPECT_EQ(outcome("a\n" + std::string(200'000, 'b') + "\n", [](Peer& peer) { peer.close(); }),
            "<a><bbbbbbbbb>end");
  EXPECT_EQ(outcome("a\nb", [](Peer& peer) { peer.close(); }),
            "<a>closed by the peer: Bad message");
  EXPECT_EQ(outcome("a\n", [](Peer& peer) { peer.reset(); }), "<a>error: Connection reset by peer");
  EXPECT_EQ(outcome("a\n", [](Peer&) {}), "<a>idle timeout: Connection timed out");
  EXPECT_EQ(outcome(std::string(200'001, 'b'), [](Peer&) {}), "input overflow: Message too long");
}

TEST_F(Sessions, AReadThatTimesOutHasTakenNothing) {
  const Peer peer = serve([&](co::Socket socket) -> Async<> {
    while (true) log += (co_await co::within(1s, socket.read_line())).value_or("-").value();
  });
  say(peer, "hal");
  loop.advance(2s);
  say(peer, "f\n");
  EXPECT_EQ(log, "--half");
}

TEST_F(Sessions, ASessionThatDoesNotReadOrWhosePeerDoesNotHoldsLittle) {
  Peer peer = serve(echo_session);
  const std::string data = pattern(40 << 20);
  std::string_view unsent = data;
  for (std::size_t written = 1; written > 0; settle())
    unsent.remove_prefix(written = peer.write(unsent));
  EXPECT_FALSE(unsent.empty());
  server.for_each([](Connection& each) { EXPECT_LT(each.queued(), 512U << 10); });
  ASSERT_TRUE(run_until(loop, [&] {
    unsent.remove_prefix(peer.write(unsent));
    if (unsent.empty()) peer.half_close();
    return peer.read(), peer.ended;
  }));
  EXPECT_TRUE(peer.received == data);
}

TEST_F(Sessions, ReturningDeliversEverythingAndAnyOtherEndResets) {
  for (const std::string_view end :
       {"return", "throw", "time out", "cancel", "destroy the server"}) {
    SCOPED_TRACE(end);
    const std::size_t size = end == "return" ? 16 << 20 : 10;
    Peer peer = serve([&](co::Socket socket) -> Async<> {
      co_await socket.write(pattern(size));
      co_await co::sleep(1s);
      if (end == "throw") throw std::range_error("not absorbed");
      if (end == "destroy the server") server = {};
      if (end != "return") co_await co::timeout(1s, co::sleep(1h));
    });
    if (end == "cancel") server = {};
    EXPECT_EQ(message_of<std::range_error>([&] { loop.advance(2s); }) == "not absorbed",
              end == "throw");
    read_to_end(peer);
    EXPECT_EQ(peer.received.size(), size);
    EXPECT_EQ(peer.error, end == "return" ? 0 : ECONNRESET);
  }
}

TEST_F(Sessions, ASessionCountsUntilItsCoroutineEndsAndTheEndOfTheGraceCancelsIt) {
  Peer first = serve(
      [&](co::Socket socket) -> Async<> {
        log += "start ";
        co_await socket.close();
        co_await after(10s, 1);
      },
      {}, {.max_connections = 1});
  Peer second(server.address());
  first.close();
  second.close();
  settle();
  EXPECT_EQ(server.size(), 1U);
  loop.advance(10s);
  settle();
  server.shutdown(1s, note("done"));
  loop.advance(1s - 1ns);
  EXPECT_EQ(log, "start ~1 start ");
  loop.advance(1ns);
  EXPECT_EQ(log, "start ~1 start ~1 done");
}

TEST_F(Sessions, OneThatBeginsAfterTheShutdownIsCancelledAtTheEndOfTheGraceToo) {
  server = co::serve(loop, "0", [&](const co::Socket&) { return after(1h, 1); });
  Pair pair;
  server.adopt(pair.near.release());
  server.shutdown(1s, note("done"));
  loop.advance(1s);
  EXPECT_EQ(log, "~1 done");
}

TEST_F(Sessions, HeartbeatsComeWhenDueAndKeepNobodyAlive) {
  Peer peer = serve(
      [](co::Socket socket) -> Async<> {
        while (true) {
          co_await socket.heartbeat();
          socket.send(".");
        }
      },
      {.idle_timeout = 35s, .heartbeat = 10s, .idle_counts_sends = true});
  loop.advance(1h);
  read_to_end(peer);
  EXPECT_EQ(peer.received, "...");
}

TEST_F(Sessions, AWriterThatWaitsForRoomHearsOfAResetAlthoughInputIsUnread) {
  Peer peer = serve([&](co::Socket socket) -> Async<> {
    const auto destroyed = trace("ended");
    while (true) co_await socket.write(pattern(1 << 20));
  });
  peer.write(pattern(200'000));
  settle();
  peer.reset();
  EXPECT_TRUE(run_until(loop, [&] { return log == "ended"; }));
}

TEST_F(Sessions, AClientConnectsOrThrowsAndItsLastWordsOutliveItsJob) {
  server = co::serve(loop, "0", [&](co::Socket socket) -> Async<> {
    std::size_t total = 0;
    while (const auto bytes = co_await socket.read_some()) total += bytes->size();
    log += std::to_string(total);
  });
  const Port refusing;
  Port silent;
  silent.jam();
  const std::size_t before = open_descriptors();
  start([&]() -> Async<> {
    EXPECT_FALSE(co_await co::within(1s, co::connect(silent.address())));
    EXPECT_THROW(co_await co::connect(refusing.address()), co::SocketError);
    co::Socket socket = co_await co::connect(server.address());
    EXPECT_EQ(socket.peer(), server.address());
    co_await socket.write(pattern(16 << 20));
  });
  loop.advance(1s);
  EXPECT_TRUE(run_until(loop, [&] { return log == "16777216" && open_descriptors() == before; }));
}

TEST_F(Sessions, ASessionMayDestroyTheLoopAndASocketMayOutliveEverything) {
  co::Socket kept;
  auto own = std::make_unique<Loop>();
  server = co::serve(*own, "0", [&](co::Socket socket) -> Async<> {
    co_await socket.read_some();
    own.reset();
    co_await socket.read_some();
  });
  const co::Job client = co::spawn(*own, [&]() -> Async<> {
    kept = co_await co::connect(server.address());
    kept.send("x");
  });
  own->run();
  server = {};
  EXPECT_EQ(kept.connection(), nullptr);
  EXPECT_FALSE(kept.send("x"));
  EXPECT_THROW(static_cast<void>(co::Socket().read_some()), std::logic_error);
}

TEST_F(Sessions, CanWaitForThePeersEndWithoutTakingItsInput) {
  const auto session = [this](co::Socket peer) -> Async<> {
    try {
      const auto first = co_await co::race(co::sleep(1h), peer.wait_for_end());
      log += fmt::format("{} {} ", first.index(), (co_await peer.read_some()).value_or(""));
    } catch (const co::SocketError& error) {
      log += to_string(error.reason());
    }
  };
  Peer finishing = serve(session);
  say(finishing, "kept");
  EXPECT_EQ(log, "");
  finishing.half_close();
  settle();
  serve(session).reset();
  settle();
  EXPECT_EQ(log, "1 kept error");
}

TEST_F(Sessions, CanWaitForTheCloseAndHearOfAResetBehindUnreadInput) {
  const auto session = [this](co::Socket peer) -> Async<> {
    try {
      peer.shutdown();
      co_await peer.wait_for_close();
      log += "clean ";
    } catch (const co::SocketError& error) {
      log += to_string(error.reason());
    }
  };
  Peer finishing = serve(session);
  loop.advance(1h);
  EXPECT_EQ(log, "");
  finishing.close();
  settle();
  Peer resetting = serve(session);
  say(resetting, pattern(70'000));
  resetting.reset();
  settle();
  EXPECT_EQ(log, "clean error");
}

TEST_F(Sessions, CanWaitForRoomAndThenUntilThePeerHasEverything) {
  const Fd file = file_with(pattern(16 * megabyte));
  Peer peer = serve([&](co::Socket socket) -> Async<> {
    socket.send_file(file, 0, 16 * megabyte);
    co_await socket.wait_for_room();
    log += "room ";
    co_await socket.flush();
    log += "flushed";
  });
  loop.advance(1s);
  EXPECT_EQ(log, "");
  ASSERT_TRUE(run_until(loop, [&] { return peer.read(4096), !log.empty(); }));
  loop.advance(1s);
  EXPECT_EQ(log, "room ");
  ASSERT_TRUE(run_until(loop, [&] { return peer.read(), loop.advance(10ms), peer.ended; }));
  EXPECT_EQ(log, "room flushed");
  EXPECT_TRUE(peer.received == pattern(16 * megabyte));
}

TEST_F(Sessions, AConnectTriesSeveralAddressesAndAShutdownCanBeAwaited) {
  const Port refusing;
  server = co::serve(loop, "0", [](co::Socket peer) -> Async<> {
    co_await co::sleep(2s);
    co_await peer.write("late\n");
  });
  co::run(loop, [&]() -> Async<> {
    std::vector<Address> addresses;
    EXPECT_THROW(co_await co::connect_any(addresses), std::invalid_argument);
    addresses = {refusing.address(), server.address()};
    co::Socket socket = co_await co::connect_any(addresses);
    co_await co::shutdown(server, 1min);
    EXPECT_GE(elapsed(), 2s);
    EXPECT_EQ(server.size(), 0U);
    EXPECT_EQ(co_await socket.read_line(), "late");
    EXPECT_THROW(co_await co::connect_any(addresses), co::SocketError);
    server = {};
    co_await co::shutdown(server, 1min);
  });
}

TEST_F(Sessions, AHoldCanBeAskedForAfterTheConnectionHasEnded) {
  Peer peer = serve([&](co::Socket socket) -> Async<> {
    log += socket.hold() ? "held " : "empty ";
    co_await co::sleep(1s);
    log += socket.hold() ? "held" : "empty";
  });
  peer.reset();
  settle();
  loop.advance(1s);
  EXPECT_EQ(log, "held empty");
}

TEST_F(Sessions, OneThatWouldWaitForItsOwnServersShutdownIsToldSo) {
  Server other = co::serve(loop, "0", [](co::Socket) -> Async<> { co_return; });
  Peer peer = serve([&](co::Socket socket) -> Async<> {
    EXPECT_THROW(co_await co::shutdown(server, 1s), std::logic_error);
    EXPECT_THROW(co_await co::timeout(1min, co::shutdown(server, 1s)), std::logic_error);
    co_await co::shutdown(other, 1s);
    co_await socket.write("done");
  });
  read_to_end(peer);
  EXPECT_EQ(peer.received, "done");
  EXPECT_NE(server.listener_fd(), -1);
}

TEST_F(Sessions, AnswerEachRequestOrNeverBeginItWhenTheGraceEnds) {
  for (const bool peer_finishes : {false, true}) {
    std::size_t begun = 0;
    Peer peer = serve([&](co::Socket socket) -> Async<> {
      while (const auto line = co_await socket.read_line()) {
        ++begun;
        co_await co::sleep(70ms);
        co_await socket.write(";");
      }
    });
    say(peer, std::string(90, '\n'));
    if (peer_finishes) peer.half_close();
    server.shutdown(1s);
    loop.advance(1s);
    read_to_end(peer);
    EXPECT_GE(begun, 13U);
    EXPECT_EQ(peer.received.size(), begun);
    EXPECT_EQ(peer.error, ECONNRESET);
  }
}

}  // namespace
}  // namespace test
