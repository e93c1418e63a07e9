// Errors that have no handler of their own.
#include <fcntl.h>

#include <tickloop/coro.hpp>

#include "support/peer.hpp"

namespace test {
namespace {

class UnhandledErrors : public OnManualClock {
 protected:
  /// Has a client be refused this many times.
  void refuse(int count, Handlers handlers = {}) {
    Client client(loop, refusing_.address(), std::move(handlers));
    for (int i = 0; i < count; ++i) {
      const auto events = loop.stats().events;
      client.connect();
      ASSERT_TRUE(run_until(loop, [&] { return loop.stats().events > events; }));
      loop.advance(0s);
    }
  }
  [[nodiscard]] std::string line(std::string_view more = {}) const {
    return fmt::format("tickloop: connect {}: Connection refused{}\n", refusing_.address(), more);
  }
  void log_errors() {
    loop.on_error([this](const std::system_error& error) { log += error.code().message() + ";"; });
  }

  Port refusing_;
};

TEST_F(UnhandledErrors, ArePrintedAtMostOnceASecondWithACountOfTheRest) {
  testing::internal::CaptureStderr();
  refuse(300);
  loop.advance(1s);
  refuse(2);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), line() + line(" (299 more left out)"));
}

TEST_F(UnhandledErrors, GoToTheLoopsCallbackAndOnlyIfThereIsNoOtherHandler) {
  testing::internal::CaptureStderr();
  log_errors();
  refuse(2);
  refuse(1, {.on_error = [this](const std::system_error&) { log += "own;"; }});
  loop.on_error([this, text = std::string(40, 'x')](const std::system_error&) {
    loop.on_error({});
    log += text.substr(39);
  });
  refuse(2);
  EXPECT_EQ(log, "Connection refused;Connection refused;own;x");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), line());
}

TEST_F(UnhandledErrors, IncludeADatagramsAndASessionsFailedConnect) {
  log_errors();
  UdpSocket udp(loop, "0", {}, {.max_datagram = 2});
  udp.send_to("long", udp.address());
  ASSERT_TRUE(run_until(loop, [&] { return log == "Message too long;"; }));
  const Server server = co::serve(loop, "0", [&](const co::Socket&) -> co::Async<> {
    const co::Socket target = co_await co::connect(refusing_.address());
  });
  const Peer peer(server.address());
  EXPECT_TRUE(run_until(loop, [&] { return log == "Message too long;Connection refused;"; }));
}

TEST_F(UnhandledErrors, DoNoHarmIfStandardErrorIsClosedBrokenFullOrReused) {
  for (const std::string_view state : {"closed", "broken", "full", "reused"}) {
    EXPECT_TRUE(passes_in_child([&] {
      loop.poll();
      Pair pair;
      std::array<int, 2> pipe{};
      ASSERT_EQ(::pipe2(pipe.data(), O_NONBLOCK), 0);
      while (state == "full" && ::write(pipe[1], "x", 1) == 1) continue;
      ::fcntl(pipe[1], F_SETFL, 0);
      ::dup2(pipe[1], STDERR_FILENO);
      if (state == "closed") ::close(STDERR_FILENO);
      if (state == "broken") ::close(pipe[0]);
      if (state == "reused") ::dup3(pair.near, STDERR_FILENO, O_CLOEXEC);
      refuse(2);
      EXPECT_EQ(Peer(std::move(pair.far)).read(), 0U);
    })) << state;
  }
}

}  // namespace
}  // namespace test
