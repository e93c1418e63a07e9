// Starting, running and cancelling jobs.
#include "coro/fixture.hpp"

namespace test {
namespace {

using Jobs = Coroutines;

Async<int> at_once(int value) { co_return value; }

/// Every other level goes through a timeout, which gives it a fiber of its own.
Async<> descend(int depth, std::vector<int>& destroyed) {
  const auto mark = on_destruction([&destroyed, depth] { destroyed.push_back(depth); });
  if (depth == 0) {
    co_await co::sleep(1h);
  } else if (depth % 2 == 0) {
    co_await descend(depth - 1, destroyed);
  } else {
    co_await co::timeout(2h, descend(depth - 1, destroyed));
  }
}

TEST_F(Jobs, AJobRunsFromTheLoopAndKeepsItsCapturesAndArguments) {
  co::Job job;
  {
    const auto body = [this, text = std::string(50, 'a')](const std::string& more) -> Async<> {
      co_await co::sleep(1s);
      log = text + more;
    };
    job = co::spawn(loop, body, std::string(50, 'b'));
  }
  loop.advance(1s - 1ns);
  EXPECT_TRUE(job.active() && log.empty());
  loop.advance(1ns);
  EXPECT_EQ(log, std::string(50, 'a') + std::string(50, 'b'));
  EXPECT_FALSE(job.active());
}

TEST_F(Jobs, RunGivesTheResultOrTheExceptionOrSaysThatItWasStopped) {
  Loop real;
  EXPECT_EQ(co::run(real, at_once, 7), 7);
  EXPECT_EQ(message_of<std::runtime_error>([&] { co::run(real, [&] { return after(1ms, -1); }); }),
            "negative");
  real.after(1ms, [&] { real.stop(); });
  EXPECT_TRUE(
      contains(message_of<std::runtime_error>([&] { co::run(real, [&] { return after(1h, 2); }); }),
               "stopped"));
  EXPECT_EQ(log, "~-1 ~2 ");
}

TEST_F(Jobs, AnUncaughtExceptionLeavesRunAndOtherJobsGoOn) {
  start([&] { return after(1s, -1); });
  start([&] { return after(1s, 2); });
  EXPECT_THROW(loop.advance(1h), std::runtime_error);
  loop.advance(0s);
  EXPECT_EQ(log, "~-1 ~2 ");
}

TEST_F(Jobs, AMillionAwaitsThatFinishAtOnceNeedNoStack) {
  int total = 0;
  start([&]() -> Async<> {
    for (int i = 0; i < 1'000'000; ++i) total += co_await at_once(1);
  });
  EXPECT_EQ(total, 1'000'000);
}

TEST_F(Jobs, DeepRecursionReturnsOrIsCancelledInnermostFirst) {
  for (const bool cancel : {true, false}) {
    std::vector<int> destroyed;
    start([&] { return descend(100'000, destroyed); });
    cancel ? jobs.clear() : void(loop.advance(1h));
    EXPECT_EQ(destroyed.size(), 100'001U);
    EXPECT_TRUE(std::is_sorted(destroyed.begin(), destroyed.end()));
  }
}

TEST_F(Jobs, OneThatIsCancelledFromWithinRunsToItsNextAwait) {
  co::Channel<int> channel(1);
  const auto inner = [&]() -> Async<> {
    const auto destroyed = trace("~inner ");
    jobs.clear();
    log += "goes on ";
    co_await channel.send(1);
    log += "never";
  };
  start([&]() -> Async<> {
    const auto destroyed = trace("~outer");
    co_await co::race(inner(), co::sleep(1h));
  });
  EXPECT_EQ(log, "goes on ~inner ~outer");
  EXPECT_TRUE(channel.try_send(2)) << "the last await had no effect";
}

TEST_F(Jobs, OneMayCancelTheJobThatOwnsIt) {
  start([&]() -> Async<> {
    const co::Job child = co::spawn(loop, [this]() -> Async<> {
      const auto destroyed = trace("~child");
      jobs.clear();
      co_await co::yield();
    });
    co_await after(1h, 1);
  });
  EXPECT_EQ(log, "~1 ~child");
}

TEST_F(Jobs, OnceTheLoopIsGoneNothingResumesAndTheJobStillFreesItsFrames) {
  auto own = std::make_unique<Loop>();
  co::Job sleeper = co::spawn(*own, [&] { return after(1h, 1); });
  co::Job culprit = co::spawn(*own, [&]() -> Async<> {
    const auto destroyed = trace("~culprit");
    own.reset();
    co_await at_once(1);
    log += "never";
  });
  own->run();
  EXPECT_FALSE(sleeper.active() || culprit.active());
  EXPECT_EQ(log, "");
  sleeper.cancel();
  culprit.cancel();
  EXPECT_EQ(log, "~1 ~culprit");
}

TEST_F(Jobs, AnOperationThatIsAlwaysReadyLetsItsTimeoutEndItAndSocketsBeServed) {
  Loop real({.resolution = 1ms, .time_slice = 100us});
  const Pair pair;
  int events = 0;
  const Watcher watcher(real, pair.near, Io::write, [&](Io) { ++events; });
  co::Event set;
  set.set();
  const auto spin = [&]() -> Async<> {
    while (true) co_await set.wait();
  };
  EXPECT_THROW(co::run(real, [&]() -> Async<> { co_await co::timeout(50ms, spin()); }),
               co::TimedOut);
  EXPECT_GT(events, 1);
}

TEST_F(Jobs, YieldWaitsForTheNextTurn) {
  jobs.push_back(co::spawn(loop, [&]() -> Async<> {
    for (; &co_await co::this_loop() == &loop; co_await co::yield()) log += "x";
  }));
  for (int i = 0; i < 3; ++i) loop.poll();
  EXPECT_EQ(log, "xxx");
}

}  // namespace
}  // namespace test
