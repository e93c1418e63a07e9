// Input, pausing, state and exceptions.
#include <fcntl.h>

#include <unordered_set>

#include "support/peer.hpp"

namespace test {
namespace {

class Reading : public ServerTest {
 protected:
  /// Logs each line. "pause", "throw" and "bounce" also do something.
  void start_with_lines(const ConnectionOptions& options = {}) {
    start({.on_data =
               [this](Connection& peer, Input& in) {
                 while (const auto line = in.take_line()) {
                   log += fmt::format("<{}>", *line);
                   if (*line == "throw") throw std::runtime_error("from on_data");
                   if (*line == "pause" || *line == "bounce") peer.pause();
                   if (*line == "bounce") peer.resume();
                   if (*line == "pause" || *line == "bounce") return;
                 }
               },
           .on_end =
               [this](Connection& peer, Input& in) {
                 log += fmt::format("end:{}", in.view());
                 peer.close();
               }},
          options);
  }
};

TEST_F(Reading, LinesAreTheSameHoweverTheyAreSplit) {
  start_with_lines();
  constexpr std::string_view text = "one\r\n\ntwo\nrest";
  for (const std::size_t piece : {1U, 2U, 5U, 100U}) {
    log.clear();
    Peer peer = connect();
    for (std::size_t at = 0; at < text.size(); at += piece) say(peer, text.substr(at, piece));
    peer.half_close();
    read_to_end(peer);
    EXPECT_EQ(log, "<one><><two>end:rest");
  }
  EXPECT_EQ(reason(), CloseReason::peer_closed);
}

TEST_F(Reading, AHandlerThatTakesOneMessageACallGetsThemAll) {
  int calls = 0;
  start({.on_data = [&](Connection& peer, Input& in) {
    ++calls;
    if (const auto line = in.take_line()) peer.send(fmt::format("<{}>", *line));
  }});
  Peer peer = connect();
  say(peer, "a\nb\nc\nha");
  const int calls_so_far = calls;
  loop.advance(1s);
  EXPECT_EQ(calls, calls_so_far);  // Half a message is not offered over and over.
  peer.write("lf\nd\ne\n");
  peer.half_close();
  read_to_end(peer);
  EXPECT_EQ(peer.received, "<a><b><c><half><d><e>");
  EXPECT_EQ(reason(), CloseReason::peer_closed);
}

TEST_F(Reading, APeerIsNotIdleWhileItsMessagesAreTakenOneACall) {
  int taken = 0;
  const auto slowly = [&](Connection&, Input& in) {
    if (in.take(1)) ++taken;
    loop.stall(10ms);
  };
  start({.on_data = slowly}, {.idle_timeout = 1s});
  Peer peer = connect();
  say(peer, std::string(300, 'x'));
  EXPECT_TRUE(run_until(loop, [&] { return taken == 300 || server.size() == 0; }));
  EXPECT_EQ(taken, 300);
  loop.advance(900ms);
  EXPECT_EQ(server.size(), 1U);
}

TEST_F(Reading, AFullConnectionThatStillReadsIsOfferedTheRest) {
  const auto one_line = [&](Connection& peer, Input& in) {
    if (const auto line = in.take_line()) log += *line;
    while (!peer.full()) peer.send(std::string(65536, 'x'));
  };
  start({.on_data = one_line}, {.pause_when_full = false});
  Peer peer = connect();
  say(peer, "a\nb\nc\nd\ne\nf\n");
  EXPECT_TRUE(run_until(loop, [&] { return log == "abcdef"; }));
}

TEST_F(Reading, ALinePastTheLimitClosesEvenIfItCameWhole) {
  start_with_lines({.max_input = 8});
  Peer peer = connect();
  say(peer, "12345678\na\nb\n123456789\nc\n");
  EXPECT_EQ(reason(), CloseReason::input_overflow);
  EXPECT_EQ(log, "<12345678><a><b>");
}

TEST_F(Reading, WhatIsLeftComesAgainOnResume) {
  start_with_lines();
  Peer peer = connect();
  say(peer, "pause\na\nbounce\nb\n");
  EXPECT_EQ(log, "<pause>");
  connection().resume();
  EXPECT_EQ(log, "<pause>") << "no handler runs inside a method";
  loop.advance(0s);
  EXPECT_EQ(log, "<pause><a><bounce><b>");
}

TEST_F(Reading, AHandlerThatYieldsAfterEachLineGetsThemAllBeforeTheEnd) {
  start({.on_data = [this](Connection& peer, Input& in) {
    log += in.take_line().value_or("");
    peer.resume();
  }});
  Peer peer = connect();
  peer.write("a\nb\nc\nd\ne\nf\n");
  peer.close();
  reason();
  EXPECT_EQ(log, "abcdef");
}

TEST_F(Reading, NoDataFollowsTheEnd) {
  start({.on_data = [this](Connection&, Input&) { log += "data "; },
         .on_end = [](Connection& peer, Input&) { peer.resume(); }});
  Peer peer = connect();
  say(peer, "x");
  peer.half_close();
  settle();
  EXPECT_EQ(log, "data ");
}

TEST_F(Reading, AnExceptionFromOnEndAbortsTheConnection) {
  start({.on_end = [](Connection&, Input&) { throw std::runtime_error("end"); }});
  connect().close();
  EXPECT_THROW(reason(), std::runtime_error);
  EXPECT_EQ(reason(), CloseReason::aborted);
}

TEST_F(Reading, AStatesDestructorMayCallItsConnectionAndItsServer) {
  Server* owner = nullptr;
  auto own = std::make_unique<Server>(
      loop, "0", Handlers{.on_open = [&](Connection& peer) {
        peer.emplace_state<std::shared_ptr<int>>(on_destruction([this, &peer, owner] {
          log += peer.peer().host() + (peer.send("x") ? " sent " : " ");
          owner->for_each([](Connection& other) { other.send("someone left"); });
        }));
      }});
  owner = own.get();
  std::array peers{Peer(own->address()), Peer(own->address())};
  peers[0].close();
  EXPECT_TRUE(run_until(loop, [&] { return !log.empty(); }));
  own.reset();
  EXPECT_EQ(log, "127.0.0.1 127.0.0.1 ");
}

TEST_F(Reading, AHandlerThatResumesAndTakesNothingDoesNotSpin) {
  start({.on_data = [this](Connection& peer, Input& in) {
    log = in.view();
    peer.resume();
  }});
  Peer peer = connect();
  say(peer, "a");
  say(peer, "b");
  EXPECT_EQ(log, "ab");
}

TEST_F(Reading, APausedOneGetsTheBytesAndThenOneCloseOnResuming) {
  start({.on_open = [](Connection& peer) { peer.pause(); },
         .on_data = [this](Connection&, Input& in) { log += in.take_all(); }});
  for (const bool reset : {false, true}) {
    log.clear();
    closed.clear();
    Peer peer = connect();
    say(peer, "0123456789");
    reset ? peer.reset() : peer.close();
    settle();
    loop.advance(reset ? 29s : 1h);  // throws if it spins
    EXPECT_TRUE(log.empty() && closed.empty());
    connection().resume();
    EXPECT_EQ(reason(), reset ? CloseReason::error : CloseReason::peer_closed);
    loop.advance(1h);
    EXPECT_EQ(log, "0123456789");
    EXPECT_EQ(closed.size(), 1U);
  }
}

TEST_F(Reading, AnExceptionLosesNoInput) {
  start_with_lines();
  Peer peer = connect();
  EXPECT_THROW(say(peer, "a\nthrow\nb\nc"), std::runtime_error);
  loop.advance(0s);
  EXPECT_EQ(log, "<a><throw><b>");
  say(peer, "\n");
  EXPECT_EQ(log, "<a><throw><b><c>");
}

TEST_F(Reading, ExceptionsFromOpenAndCloseLeaveOneOfEach) {
  const std::size_t before = open_descriptors();
  start({.on_open = [](Connection&) { throw std::runtime_error("open"); },
         .on_close = [](auto&&...) { throw std::runtime_error("close"); }});
  Peer peer(server.address());
  peer.shake_hands(loop);
  peer.close();
  for (int i = 0; i < 2; ++i)
    EXPECT_THROW(run_until(loop, [] { return false; }), std::runtime_error);
  loop.advance(1h);
  EXPECT_EQ(opened.size(), 1U);
  EXPECT_EQ(closed.size(), 1U);
  EXPECT_EQ(open_descriptors(), before + 1);
}

TEST_F(Reading, AClosedConnectionWithADuplicateDescriptorIsSilent) {
  start_with_lines();
  Peer peer = connect();
  const Fd duplicate(::fcntl(connection().fd(), F_DUPFD_CLOEXEC, 0));
  connection().abort();
  EXPECT_EQ(reason(), CloseReason::aborted);
  say(peer, "a\n");
  EXPECT_EQ(log, "");
}

TEST_F(Reading, NoLineIsActedOnAfterACloseOrAnAbortOfThatConnection) {
  start({.on_data = [this](Connection& peer, Input& in) {
    while (const auto line = in.take_line()) {
      if (line == "close") peer.close();
      if (line == "abort") peer.abort();
      if (line == "kick") opened.front().get()->close();
      log += fmt::format("{}{} ", *line, peer.closing() ? "!" : "");
    }
  }});
  const Peer victim = connect();
  for (const char* lines : {"kick\na\nclose\nb\n", "abort\nc\n"}) {
    Peer peer = connect();
    say(peer, lines);
  }
  EXPECT_EQ(log, "kick a close! abort! ");
}

TEST_F(Reading, StateIsTypedAndLivesThroughOnClose) {
  struct Session {
    int id;
    std::shared_ptr<int> hold;
  };
  start({.on_close = [this](Connection& peer, auto...) {
    log += std::to_string(peer.state<Session>().id);
  }});
  Peer peer = connect();
  EXPECT_THROW(static_cast<void>(connection().state<std::reference_wrapper<int>>()),
               std::logic_error);
  EXPECT_EQ(connection().state<int>(), 0);
  EXPECT_THROW(static_cast<void>(connection().state<Session>()), std::logic_error);
  connection().emplace_state<Session>(7, on_destruction([this] {
                                        log += " destroyed";
                                        server = {};
                                      }));
  peer.close();
  reason();
  EXPECT_EQ(log, "7 destroyed");
}

TEST_F(Reading, ARefGoesNullButKeepsItsIdentity) {
  std::unordered_set<ConnectionRef> members;
  start({.on_open = [&](Connection& peer) { members.insert(peer.ref()); },
         .on_close = [&](Connection& peer, auto...) { members.erase(peer.ref()); }});
  Peer first = connect();
  const Peer second = connect();
  first.close();
  reason();
  EXPECT_EQ(members, std::unordered_set{opened[1]});
  EXPECT_EQ(opened[0].get(), nullptr);
  EXPECT_NE(opened[0], ConnectionRef());
  server = {};
  EXPECT_EQ(opened[1].get(), nullptr);
}

}  // namespace
}  // namespace test
