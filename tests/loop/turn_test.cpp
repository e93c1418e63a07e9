// The order of a turn, stopping, exceptions and fairness.
#include "support/common.hpp"

namespace test {
namespace {

using Turn = OnManualClock;

TEST_F(Turn, RunsHooksThenIoThenTimersThenTasks) {
  const Pair pair;
  pair.poke();
  loop.post(note("task "));
  loop.after(0s, note("timer "));
  const Watcher watcher(loop, pair.near, Io::read, [&](Io) { log += "io "; });
  const BeforeWait hook(loop, note("hook "));
  EXPECT_TRUE(loop.poll());
  EXPECT_EQ(log, "hook io timer task ");
}

TEST_F(Turn, StopFinishesTheTurnAndRunsTheHooks) {
  const BeforeWait hook(loop, note("hook "));
  loop.after(0s, [&] { loop.stop(); });
  loop.after(0s, note("timer "));
  loop.post([&] { loop.post(note("later ")); });
  loop.run();
  EXPECT_EQ(log, "hook timer hook ");
}

TEST_F(Turn, StopBeforeRunIsUsedUpByThatRun) {
  loop.stop();
  loop.stop();
  loop.run();
  loop.after(1s, note("a"));
  EXPECT_TRUE(loop.run_for(1s));
  EXPECT_EQ(log, "a");
  loop.stop();
  EXPECT_FALSE(loop.run_once());
  EXPECT_TRUE(loop.poll());
}

TEST_F(Turn, StopInAHookDoesNotWait) {
  const BeforeWait hook(loop, [&] { loop.stop(); });
  loop.run();
  EXPECT_EQ(loop.stats().turns, 1U);
}

TEST_F(Turn, StopEndsAnAdvanceAtThatTime) {
  loop.after(1s, [&] { loop.stop(); });
  EXPECT_FALSE(loop.advance(1h));
  EXPECT_EQ(elapsed(), 1s);
}

TEST_F(Turn, RunningFromACallbackIsRefused) {
  loop.post([&] {
    EXPECT_THROW(loop.run(), std::logic_error);
    EXPECT_THROW(loop.poll(), std::logic_error);
    EXPECT_THROW(loop.advance(1s), std::logic_error);
    log = "checked";
  });
  loop.poll();
  EXPECT_EQ(log, "checked");
}

TEST(Options, MisuseIsRefused) {
  EXPECT_THROW(Loop({.spin = -1ms}), std::invalid_argument);
  EXPECT_THROW(Loop({.resolution = -1ms}), std::invalid_argument);
  EXPECT_THROW(Loop({.time_slice = -1ms}), std::invalid_argument);
  EXPECT_THROW(Loop().advance(1s), std::logic_error);
  EXPECT_THROW(Loop().stall(1s), std::logic_error);
}

TEST_F(Turn, NowIsCachedInAStepAndFreshOutside) {
  loop.post([&] {
    loop.stall(1s);
    EXPECT_EQ(loop.now(), TimePoint());
    EXPECT_EQ(loop.read_clock(), TimePoint(1s));
    loop.after(1s, [&] { log = std::to_string(elapsed() / 1s); });
  });
  loop.advance(1min);
  EXPECT_EQ(log, "2");
  EXPECT_EQ(elapsed(), 1min);
}

TEST_F(Turn, AnExceptionFromAnyStepLosesNothing) {
  const auto once_then_throw = [&](char name) {
    return [this, name, done = false]() mutable {
      if (std::exchange(done, true)) return;
      log += name;
      throw std::runtime_error("from a callback");
    };
  };
  const std::array<Pair, 2> pairs;
  std::vector<Watcher> watchers;
  for (const Pair& pair : pairs) {
    pair.poke();
    watchers.emplace_back(loop, pair.near, Io::read,
                          [f = once_then_throw('i')](Io) mutable { f(); });
    loop.after(0s, once_then_throw('t'));
    loop.post(once_then_throw('p'));
  }
  const BeforeWait hook(loop, once_then_throw('h'));
  loop.stop();
  for (int i = 0; i < 7; ++i) EXPECT_THROW(loop.run(), std::runtime_error);
  loop.run();  // the stop has waited for a run that returns
  EXPECT_EQ(log, "hiittpp");
}

TEST_F(Turn, CallbacksThatAlwaysThrowStarveNobody) {
  const auto fail = [](auto&&...) { throw std::runtime_error("always"); };
  const Pair pair;
  const BeforeWait hook(loop, fail);
  const Watcher watcher(loop, pair.near, Io::write, fail);
  Timer again(loop, [&] {
    again.start(0s);
    fail();
  });
  again.start(0s);
  loop.post(note("task"));
  for (int i = 0; i < 4; ++i) EXPECT_THROW(loop.run(), std::runtime_error);
  EXPECT_EQ(log, "task");
}

TEST_F(Turn, AStopFollowedByAnExceptionStillFinishesItsTurn) {
  loop.after(0s, [&] {
    loop.stop();
    throw std::runtime_error("after the stop");
  });
  loop.after(0s, note("timer "));
  loop.post(note("task"));
  EXPECT_THROW(loop.run(), std::runtime_error);
  loop.run();
  EXPECT_EQ(log, "timer task");
}

TEST_F(Turn, ThePollAfterAnExceptionIsAWholeOne) {
  loop.post([] { throw std::runtime_error("the last of its batch"); });
  EXPECT_THROW(loop.poll(), std::runtime_error);
  loop.post(note("task"));
  loop.run_once();
  EXPECT_EQ(log, "task");
}

TEST_F(Turn, TheInstantAfterAStallSettlesToo) {
  loop.after(10ms, [&] {
    loop.stall(1ms);
    loop.after(
        0s, [&] { loop.post([&] { loop.post([&] { log = std::to_string(elapsed() / 1ms); }); }); });
  });
  loop.advance(1h);
  EXPECT_EQ(log, "11");
}

TEST_F(Turn, EndlessTimersAndTasksStarveNobody) {
  Timer again(loop, [&] { again.start(0s); });
  again.start(0s);
  const std::function<void()> post = [&] { loop.post(post); };
  post();
  EXPECT_THROW(loop.advance(1s), std::logic_error);

  const Pair pair;
  pair.poke();
  const Watcher watcher(loop, pair.near, Io::read, [&](Io) { loop.stop(); });
  loop.reset_stats();
  loop.run();
  EXPECT_LE(loop.stats().turns, 2U);
}

TEST_F(Turn, ATimerStormIsCutIntoSteps) {
  int since_io = 0;
  int longest = 0;
  for (int i = 0; i < 100'000; ++i)
    loop.after(1s, [&] { longest = std::max(longest, ++since_io); });
  const Pair pair;
  const Watcher watcher(loop, pair.near, Io::write, [&](Io) { since_io = 0; });
  loop.stall(1s);
  while (loop.next_deadline()) loop.poll();
  EXPECT_EQ(loop.stats().timers_run, 100'000U);
  EXPECT_LE(longest, 1024);
}

TEST_F(Turn, AFloodOfTasksIsCutIntoStepsAndAllRunBeforeAStopTakesEffect) {
  for (const bool from_a_task : {false, true}) {
    int since_timer = 0;
    int longest = 0;
    int total = 0;
    Timer tick(loop, [&] {
      since_timer = 0;
      tick.start(0s);
    });
    tick.start(0s);
    if (from_a_task) loop.post([&] { loop.stop(); });
    for (int i = 0; i < 20'000; ++i)
      loop.post([&] { longest = (++total, std::max(longest, ++since_timer)); });
    if (!from_a_task) loop.stop();
    loop.run();
    EXPECT_EQ(total, 20'000);
    EXPECT_LE(longest, 1024);
  }
}

TEST_F(Turn, AdvanceLetsIoSettleAtEachDeadline) {
  const Pair pair;
  const Watcher watcher(loop, pair.near, Io::read, [&](Io) {
    char byte = 0;
    log += std::to_string(::read(pair.near, &byte, 1) * elapsed() / 1s);
  });
  loop.every(1s, [&] { loop.post([&] { pair.poke(); }); });
  loop.advance(3s);
  EXPECT_EQ(log, "123");
}

TEST_F(Turn, AStallPastTheEndOfAnAdvanceStillRunsWhatWasDueByThen) {
  loop.post([&] { loop.stall(1h); });
  loop.after(1s, note("a"));
  loop.every(1ms, [&] { loop.stall(2ms); });  // never catches up, and must not hold us here
  EXPECT_TRUE(loop.advance(2s));
  EXPECT_EQ(log, "a");
}

TEST_F(Turn, HooksMayRemoveAndAddHooks) {
  std::array<BeforeWait, 4> hooks;
  hooks[0] = BeforeWait(loop, [&] {
    hooks[0] = {};
    hooks[1] = {};
    hooks[3] = BeforeWait(loop, note("d"));
    log += "a";
  });
  hooks[1] = BeforeWait(loop, note("b"));
  hooks[2] = BeforeWait(loop, note("c"));
  loop.run_once();  // does not wait, since one hook has not run yet
  loop.poll();
  EXPECT_EQ(log, "accd");
}

TEST_F(Turn, StatsCountWhatRanAndCanBeReset) {
  for (int i = 1; i <= 100; ++i) loop.after(i * 1ms, [] {});
  loop.post([&] { loop.stall(7ms); });
  loop.stall(101ms);
  loop.poll();
  const Stats stats = loop.stats();
  EXPECT_EQ(stats.turns, 1U);
  EXPECT_EQ(stats.timers_run, 100U);
  EXPECT_EQ(stats.tasks_run, 1U);
  EXPECT_EQ(stats.busy, 7ms);
  EXPECT_EQ(stats.longest_turn, 7ms);
  for (const auto& [got, exact] : {std::pair(stats.lateness.p50, 50ms),
                                   {stats.lateness.p90, 90ms},
                                   {stats.lateness.p99, 99ms}}) {
    EXPECT_GE(got, exact);
    EXPECT_LE(got, exact * 1.032);
  }
  EXPECT_TRUE(contains(fmt::format("{}", stats), "max 100.0 ms"));
  loop.reset_stats();
  EXPECT_EQ(to_string(loop.stats()), to_string(Stats()));
}

class Sliced : public testing::Test {
 protected:
  /// A callback that takes 1 ms.
  auto slow(char name) {
    return [this, name](auto&&...) {
      log += name;
      loop.stall(1ms);
    };
  }

  Loop loop{{.time_slice = 2ms, .manual_clock = true}};
  std::string log;
};

TEST_F(Sliced, ADueTimerGoesFirstAndTheBatchIsKept) {
  const std::array<Pair, 5> pairs;
  std::vector<Watcher> watchers;
  watchers.reserve(pairs.size());
  char name = 'a';
  for (const Pair& pair : pairs) watchers.emplace_back(loop, pair.near, Io::write, slow(name++));
  loop.after(1ms, slow('T'));
  for (int i = 0; i < 3; ++i) loop.poll();
  EXPECT_EQ(log, "abTcdeabcde");
}

TEST_F(Sliced, WaitingIoGoesBeforeTheRestOfTheTimersAndTasks) {
  const Pair pair;
  const Watcher watcher(loop, pair.near, Io::write, [&](Io) { log += "|"; });
  for (int i = 0; i < 3; ++i) {
    loop.after(0s, slow('t'));
    loop.post(slow('p'));
  }
  loop.stop();
  loop.run();
  EXPECT_EQ(log, "|ttpp|tp");
}

}  // namespace
}  // namespace test
