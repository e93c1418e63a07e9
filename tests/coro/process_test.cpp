// Child processes and adopted descriptors, from coroutines.
#include <fcntl.h>

#include <tickloop/coro/process.hpp>

#include "support/children.hpp"

namespace test {
namespace {

using co::Async;
using CoChildren = WithChildren;

constexpr ProcessOptions all_piped{
    .input = Stdio::pipe, .output = Stdio::pipe, .errors = Stdio::pipe};

Async<std::string> read_all(co::Socket& from) {
  std::string all;
  while (const auto bytes = co_await from.read_some()) all += *bytes;
  co_return all;
}

TEST_F(CoChildren, NoOrderOfWritingWaitingAndReadingDeadlocks) {
  const std::string data = pattern(3 * megabyte);
  for (const bool waits_first : {false, true}) {
    co::run(loop, [&]() -> Async<> {
      co::Process child(loop, sh("echo ready; tee /dev/stderr; exit 3"), all_piped);
      EXPECT_EQ(co_await child.output().read_line(), "ready");
      for (std::size_t at = 0; at < data.size(); at += 65536)
        co_await child.input().write(std::string_view(data).substr(at, 65536));
      co_await child.input().close();
      if (waits_first) co_await child.wait();
      EXPECT_TRUE(co_await read_all(child.output()) == data);
      EXPECT_TRUE(co_await read_all(child.errors()) == data);
      EXPECT_EQ(to_string(co_await child.wait()), "exit code 3");
    });
  }
}

TEST_F(CoChildren, NorDoesWaitingOnceAnotherCoroutineHasStoppedReading) {
  for (const int way : {0, 1, 2, 3, 4}) {
    co::run(loop, [&]() -> Async<> {
      co::Process child(loop, sh("echo ready; head -c 1000000 /dev/zero"), all_piped);
      const auto greeting = [&]() -> Async<> { co_await child.output().read_line(); };
      const auto finish = [&]() -> Async<> { co_await child.wait(); };
      co::Group group = co_await co::open_group();
      if (way == 0) co_await co::timeout(patience, greeting());
      if (way == 1) co_await co::all(child.wait(), greeting());
      if (way == 2) co_await co::all(greeting(), finish());
      if (way == 3) group.spawn(greeting);
      if (way == 4) co_await greeting();
      co_await co::timeout(patience, finish());
      EXPECT_EQ((co_await read_all(child.output())).size(), 1'000'000U);
    });
  }
}

TEST_F(CoChildren, NorDoesJoiningAGroupThatFeedsIt) {
  for (const Duration delay : {0ms, 50ms}) {
    co::run(loop, [&]() -> Async<> {
      co::Process child(loop, sh("echo ready; cat"), all_piped);
      co_await child.output().read_line();
      co::Group group = co_await co::open_group();
      group.spawn([&]() -> Async<> {
        co_await child.input().write(pattern(2 * megabyte));
        co_await child.input().close();
      });
      co_await co::sleep(delay);
      co_await co::timeout(patience, group.join());
      EXPECT_EQ((co_await read_all(child.output())).size(), 2 * megabyte);
    });
  }
}

TEST_F(CoChildren, ASlowReaderHoldsTheChildBackWhileAnotherCoroutineWaitsForIt) {
  co::run(loop, [&]() -> Async<> {
    co::Process child(loop, {"head", "-c", "20000000", "/dev/zero"}, all_piped);
    const auto read = [&]() -> Async<> { co_await child.output().read_some(); };
    const auto read_once = [&]() -> Async<> {
      co_await co::timeout(patience, read());
      co_await co::sleep(200ms);
    };
    const auto first = co_await co::race(child.wait(), read_once());
    EXPECT_EQ(first.index(), 1U);
    const auto waiting = co_await child.output().read_some();
    EXPECT_LE(waiting->size(), 2 * 65536U);
  });
}

TEST_F(CoChildren, OutputThatIsLeftForLaterHasALimit) {
  co::run(loop, [&]() -> Async<> {
    co::Process child(loop, {"cat", "/dev/zero"}, all_piped);
    const ExitStatus status = co_await child.wait();
    EXPECT_EQ(to_string(status), "signal 13, with its output cut short");
    EXPECT_THROW(co_await read_all(child.output()), co::SocketError);
  });
}

TEST_F(CoChildren, ReadsThatAreWaitingComeBeforeTheExitAndTheLastLineNeedsNoEnd) {
  co::run(loop, [&]() -> Async<> {
    co::Process child(loop, sh("seq 9999; printf 10000"), all_piped);
    int lines = 0;
    const auto count = [&]() -> Async<> {
      while (const auto line = co_await child.output().read_line())
        EXPECT_EQ(*line, std::to_string(++lines));
    };
    co_await co::race(child.wait(), count());
    EXPECT_EQ(lines, 10'000);
  });
}

TEST_F(CoChildren, ADaemonThatIsLeftBehindEndsNeitherInAHangNorInAnError) {
  Loop manual({.manual_clock = true});
  co::run(manual, [&]() -> Async<> {
    co::Process child(manual, sh("sleep 20 & printf started"),
                      {.output = Stdio::pipe, .own_group = true});
    EXPECT_EQ(co_await read_all(child.output()), "started");
    const ExitStatus status = co_await child.wait();
    EXPECT_TRUE(status.code == 0 && status.output_cut);
  });
}

TEST_F(CoChildren, ATimeoutLeavesOneRunningAndDroppingItEndsIt) {
  co::run(loop, [&]() -> Async<> {
    co::Process child(loop, {"sleep", "60"});
    EXPECT_FALSE(co_await co::within(10ms, child.wait()));
    EXPECT_TRUE(is_running(child.pid()));
    EXPECT_TRUE(contains(message_of<std::logic_error>([&] { static_cast<void>(child.output()); }),
                         ".output = Stdio::pipe"));
    loop.post([&] { child = {}; });
    EXPECT_THROW(co_await child.wait(), std::system_error);
    EXPECT_THROW(static_cast<void>(child.wait()), std::logic_error);
  });
}

TEST_F(CoChildren, ACommandThatCannotStartEndsOnlyItsSession) {
  std::string reported;
  loop.on_error([&](const std::system_error& error) { reported = error.what(); });
  const Server server = co::serve(loop, "0", [&](co::Socket) -> Async<> {
    const co::Process child(loop, {"no-such-program"});
    co_return;
  });
  const Peer peer(server.address());
  EXPECT_TRUE(run_until(loop, [&] { return !reported.empty(); }));
  EXPECT_TRUE(contains(reported, "no-such-program"));
}

TEST_F(CoChildren, ASessionThatAChildsStreamEndsIsReported) {
  std::string reported;
  loop.on_error([&](const std::system_error& error) { reported = error.what(); });
  const Server server = co::serve(loop, "0", [&](co::Socket) -> Async<> {
    co::Process child(loop, {"true"}, all_piped);
    co_await child.wait();
    co_await child.input().write("too late");
  });
  const Peer peer(server.address());
  EXPECT_TRUE(run_until(loop, [&] { return !reported.empty(); }));
  EXPECT_TRUE(contains(reported, "the input of \"true\""));
}

using CoAdoption = WithChildren;

TEST_F(CoAdoption, ASessionRunsOnAFileAndAPipeAndRunDeliversWhatItWrote) {
  Pipe pipe;
  std::string received;
  std::jthread reader([&] {
    std::array<char, 4096> buffer{};
    for (ssize_t count = 0; (count = ::read(pipe.out, buffer.data(), buffer.size())) > 0;)
      received.append(buffer.data(), static_cast<std::size_t>(count));
  });
  co::run(loop, [&]() -> Async<> {
    const int file = file_with("GET\r\n\r\nrest").release();
    co::Socket peer = co_await co::adopt(file, pipe.in.release());
    EXPECT_EQ(co_await peer.read_until("\r\n\r\n"), "GET");
    EXPECT_EQ(co_await peer.read_line(), "rest");
    EXPECT_EQ(co_await peer.read_line(), std::nullopt);
    co_await peer.write(pattern(megabyte));
  });
  reader.join();
  EXPECT_TRUE(received == pattern(megabyte));
}

TEST_F(CoAdoption, OutputThatADroppedSocketLosesIsReportedByName) {
  std::string reported;
  loop.on_error([&](const std::system_error& error) { reported = error.what(); });
  co::run(loop, [&]() -> Async<> {
    co::Socket full = co_await co::adopt(::open("/dev/full", O_WRONLY));
    co_await full.write("x");
  });
  EXPECT_TRUE(contains(reported, "descriptor"));
  EXPECT_TRUE(contains(reported, "No space left"));
}

TEST_F(CoAdoption, AFlushFailsIfAUnixPeerLeavesWithoutReading) {
  co::run(loop, [&]() -> Async<> {
    Pair pair;
    co::Socket near = co_await co::adopt(pair.near.release());
    ::shutdown(pair.far, SHUT_WR);
    co_await near.write("unread");
    EXPECT_FALSE(co_await co::within(10ms, near.flush()));
    pair.far.close();
    EXPECT_THROW(co_await near.flush(), co::SocketError);
  });
}

TEST_F(CoAdoption, TakesBothEndsOfASocketPair) {
  co::run(loop, [&]() -> Async<> {
    Pair pair;
    co::Socket near = co_await co::adopt(pair.near.release());
    co::Socket far = co_await co::adopt(pair.far, pair.far);
    pair.far.release();
    co_await near.write("ping\n");
    near.shutdown();
    EXPECT_EQ(co_await read_all(far), "ping\n");
    co_await far.write("pong");
    co_await far.close();
    EXPECT_EQ(co_await read_all(near), "pong");
  });
}

}  // namespace
}  // namespace test
