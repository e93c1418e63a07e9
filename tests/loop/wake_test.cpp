// Waiting, on the real clock.
#include <poll.h>

#include "support/common.hpp"

namespace test {
namespace {

/// Runs `count` timers of `delay` one after another, and checks that none is early.
void run_in_a_row(Loop& loop, int count, Duration delay) {
  TimePoint started = real_time();
  Timer timer(loop, [&] {
    EXPECT_GE(real_time() - started, delay);
    started = real_time();
    timer.start(delay);
    if (--count == 0) loop.stop();
  });
  timer.start(delay);
  loop.run();
}

bool readable(int fd, std::chrono::milliseconds wait) {
  pollfd entry{fd, POLLIN, 0};
  return ::poll(&entry, 1, static_cast<int>(wait.count())) == 1;
}

using Waking = EachWake;
INSTANTIATE_FOR_EACH_WAKE(Waking);

TEST_P(Waking, IsNeverEarlyAndTakesAtMostThreeWaitsATimer) {
  for (const Duration delay : {900us, 10'500us}) {
    loop.reset_stats();
    run_in_a_row(loop, 100, delay);
    EXPECT_LE(loop.stats().turns, 300U);
    EXPECT_GT(loop.stats().idle, 0s);
  }
}

TEST_P(Waking, StartCountsFromAFreshReadingAfterBlocking) {
  TimePoint started;
  int runs = 0;
  const auto block_then_start = [&](Timer& timer) {
    std::this_thread::sleep_for(100ms);
    started = real_time();
    timer.start(50ms);
  };
  Timer timer(loop, [&] {
    EXPECT_GE(real_time() - started, 50ms);
    if (++runs == 2) return loop.stop();
    block_then_start(timer);
  });
  block_then_start(timer);
  loop.run();
}

TEST_P(Waking, DeadlinesThatHavePassedRunOnTheNextTurn) {
  int runs = 0;
  Timer timer(loop, [&] { ++runs; });
  for (const TimePoint deadline : {real_time(), real_time() - 1h, TimePoint(), TimePoint::min()}) {
    timer.start_at(deadline);
    loop.run_once();
    EXPECT_EQ(std::exchange(runs, 0), 1);
  }
}

TEST_P(Waking, ALoneTimerCostsOneWakeUp) {
  loop.after(700ms, [&] { loop.stop(); });
  loop.run();
  EXPECT_LE(loop.stats().wakeups, 1U);
  EXPECT_EQ(loop.stats().turns, 1U);
  EXPECT_LE(loop.stats().timerfd_arms, 1U);
}

TEST_P(Waking, AnEarlierDeadlineShortensTheNextWait) {
  const Pair pair;
  Watcher watcher(loop, pair.near, Io::write, [&](Io) { watcher = {}; });
  loop.after(patience, [] { FAIL(); });
  loop.run_once();  // was about to sleep for the long one
  loop.after(5ms, [&] { loop.stop(); });
  loop.run();
  EXPECT_EQ(loop.stats().timers_run, 1U);
}

TEST_P(Waking, PushingATimerBackArmsNothing) {
  const Pair pair;
  Timer idle(loop, [] {});
  const Watcher watcher(loop, pair.near, Io::write, [&](Io) {
    idle.stop();
    idle.start(1h);
  });
  for (int i = 0; i < 100; ++i) loop.run_once();
  EXPECT_LE(loop.stats().timerfd_arms, 1U);
}

TEST_P(Waking, AFarDeadlineDoesNotOverflowTheWait) {
  for (const Duration delay : {Duration(1ms * (1LL << 32)), Duration::max()}) {
    const TimerId id = loop.after(delay, [] { FAIL(); });
    loop.reset_stats();
    std::jthread stopper([&] {
      std::this_thread::sleep_for(20ms);
      loop.stop();
    });
    loop.run();
    EXPECT_LE(loop.stats().turns, 2U);
    loop.cancel(id);
  }
}

TEST_P(Waking, RunForLastsAtLeastThatLongAndRunsWhatFellDue) {
  bool ran = false;
  const TimePoint started = real_time();
  loop.after(20ms, [&] { ran = true; });
  EXPECT_TRUE(loop.run_for(20ms));
  EXPECT_GE(real_time() - started, 20ms);
  EXPECT_TRUE(ran);
  EXPECT_TRUE(loop.run_for(-1s));
}

TEST_P(Waking, SpinIsNeverEarlyAndStillSleeps) {
  Loop spinning({.wake = GetParam(), .spin = 200us});
  run_in_a_row(spinning, 20, 10ms);
  EXPECT_GT(spinning.stats().wakeups, 0U);
  EXPECT_LE(spinning.stats().turns, 60U);
}

TEST_P(Waking, ASpinThatIsLongerThanEveryWaitLearnsToSleep) {
  Loop spinning({.wake = GetParam(), .spin = 1s});
  run_in_a_row(spinning, 20, 10ms);
  EXPECT_GT(spinning.stats().wakeups, 0U);
}

TEST_P(Waking, SpinServesTasksAndIo) {
  Loop spinning({.wake = GetParam(), .spin = std::chrono::hours::max()});
  spinning.after(patience, [&] { FAIL(); });
  const Pair pair;
  const Watcher watcher(spinning, pair.near, Io::read, [&](Io) { spinning.stop(); });
  const std::jthread other([&] { spinning.post([&] { pair.poke(); }); });
  spinning.run();
  EXPECT_EQ(spinning.stats().wakeups, 0U);
}

TEST_P(Waking, ResolutionGathersTimersIntoFewWakeUps) {
  Loop coarse({.wake = GetParam(), .resolution = 50ms});
  int runs = 0;
  for (int i = 1; i <= 100; ++i) {
    const TimePoint deadline = real_time() + i * 1ms;
    coarse.at(deadline, [&, deadline] {
      EXPECT_GE(real_time(), deadline);
      if (++runs == 100) coarse.stop();
    });
  }
  coarse.run();
  EXPECT_LE(coarse.stats().turns, 6U);
}

using Embedded = EachWake;
INSTANTIATE_FOR_EACH_WAKE(Embedded);

TEST_P(Embedded, AnOuterPollDrivesIoTimersAndTasks) {
  const Pair pair;
  std::string log;
  Watcher watcher(loop, pair.near, Io::read, [&](Io) {
    log += "io";
    watcher = {};
    loop.stop();
  });
  const std::jthread other([&] {
    loop.post([&] {
      log += "task ";
      loop.after(5ms, [&] {
        log += "timer ";
        loop.post([&] { loop.post([&] { pair.poke(); }); });
      });
    });
  });
  int turns = 0;
  do {
    const auto next = GetParam() == Wake::timeout ? loop.next_deadline() : std::nullopt;
    const auto wait = next ? std::max(*next - real_time(), 0ns) : patience;
    ASSERT_TRUE(readable(loop.fd(), std::chrono::ceil<std::chrono::milliseconds>(wait)) || next);
    ASSERT_LT(++turns, 20);
  } while (loop.poll());
  EXPECT_EQ(log, "task timer io");
}

TEST_P(Embedded, TheDescriptorIsReadableOnlyWhileThereIsWork) {
  int hooks = 0;
  const BeforeWait hook(loop, [&] { ++hooks; });
  loop.post([] {});
  while (readable(loop.fd(), 0ms)) {
    loop.poll();
    ASSERT_LT(hooks, 5);
  }
  EXPECT_EQ(hooks, 2) << "the hooks must run between the task and the outer wait";
  const BeforeWait late(loop, [] {});
  EXPECT_TRUE(readable(loop.fd(), 0ms));
}

TEST(EmbeddedTimerfd, ATimerStartedBetweenPollsMakesTheDescriptorReadable) {
  Loop loop({.wake = Wake::timerfd});
  const int fd = loop.fd();
  int runs = 0;
  Timer timer(loop, [&] { ++runs; });
  loop.after(1h, [] {});
  for (int i = 1; i <= 3; ++i) {
    if (i == 1) timer.start(2ms);
    if (i == 2) timer.start_at(TimePoint());
    if (i == 3) loop.after(2ms, [&] { ++runs; });
    while (runs < i) {
      ASSERT_TRUE(readable(fd, patience));
      loop.poll();
    }
  }
}

TEST(EmbeddedTimerfd, ATimerThatFallsDueDuringAPollIsNotLost) {
  Loop loop({.wake = Wake::timerfd});
  const int fd = loop.fd();
  for (int delay = 0; delay < 3000; ++delay) {
    bool ran = false;
    loop.after(20us + delay * 7ns, [&] { ran = true; });
    // One of these polls reads the clock just before the deadline, and fetches just after it.
    while (!ran && real_time() < loop.next_deadline()) loop.poll();
    while (!ran) {
      ASSERT_TRUE(readable(fd, 5s));
      loop.poll();
    }
  }
}

}  // namespace
}  // namespace test
