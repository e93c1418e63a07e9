#include <poll.h>

#include <atomic>
#include <future>

#include "support/common.hpp"

namespace test {
namespace {

class TimerThreads : public testing::Test {
 protected:
  /// Waits, without running the loop, until a message is queued.
  void wait_for_message() {
    pollfd entry{loop.fd(), POLLIN, 0};
    ASSERT_EQ(::poll(&entry, 1, 30'000), 1);
  }

  Loop loop;
  Mailbox box = loop.mailbox();
  TimerThread timers;
  int runs = 0;
};

TEST_F(TimerThreads, RunTasksOnTheLoopInOrderAndNeverEarly) {
  timers.after(std::chrono::hours::max(), box, [] { FAIL(); });
  timers.after(1h, box, [] { FAIL(); });
  const TimePoint start = real_time() + 5ms;
  for (int i = 0; i < 500; ++i) {
    const TimePoint deadline = start + i / 200 * 3ms;
    timers.at(deadline, box, [this, i, deadline, thread = std::this_thread::get_id()] {
      EXPECT_GE(real_time(), deadline);
      EXPECT_EQ(std::this_thread::get_id(), thread);
      EXPECT_EQ(runs++, i);
    });
  }
  EXPECT_TRUE(run_until(loop, [&] { return runs == 500; }));
}

TEST_F(TimerThreads, CancelWorksEvenOnAQueuedMessage) {
  const TimerId id = timers.after(0s, box, [&] { ++runs; });
  wait_for_message();
  EXPECT_TRUE(timers.cancel(id));
  EXPECT_FALSE(timers.cancel(id));
  loop.poll();
  EXPECT_EQ(runs, 0);
}

TEST_F(TimerThreads, EachTimerEitherRunsOrIsCancelledInARace) {
  constexpr int count = 3000;
  int cancelled = 0;
  std::jthread racer([&] {
    for (int i = 0; i < count; ++i) {
      const TimerId id = timers.after(0s, box, [&] { ++runs; });
      for (const TimePoint end = real_time() + 1us * (i % 100); real_time() < end;) {
      }
      if (timers.cancel(id)) ++cancelled;
    }
    loop.stop();
  });
  loop.run();
  racer.join();
  EXPECT_EQ(runs + cancelled, count);
}

TEST_F(TimerThreads, APeriodicTimerDoesNotPileUpBehindAStalledLoop) {
  TimerId id;
  id = timers.every(1ms, box, [&] {
    if (++runs < 3) return;
    EXPECT_TRUE(timers.cancel(id));
  });
  wait_for_message();
  std::this_thread::sleep_for(30ms);
  loop.poll();
  EXPECT_EQ(loop.stats().tasks_run, 1U);
  EXPECT_TRUE(run_until(loop, [&] { return runs == 3; }));
  loop.run_for(10ms);
  EXPECT_EQ(runs, 3);
  EXPECT_THROW(timers.every(0s, box, [] {}), std::invalid_argument);
}

TEST_F(TimerThreads, CancelIsFalseWhileARunIsUnderWayElsewhere) {
  TimerId id;
  id = timers.every(1ms, box, [&] {
    EXPECT_FALSE(std::async(std::launch::async, [&] { return timers.cancel(id); }).get());
    ++runs;
  });
  EXPECT_TRUE(run_until(loop, [&] { return runs > 0; }));
  loop.run_for(10ms);
  EXPECT_EQ(runs, 1);
}

TEST_F(TimerThreads, ATimerWhoseLoopIsGoneIsDropped) {
  std::atomic<bool> destroyed = false;
  timers.every(1ms, Loop().mailbox(), [hold = on_destruction([&] { destroyed = true; })] {});
  EXPECT_TRUE(run_until(loop, [&] { return destroyed.load(); }));
}

TEST_F(TimerThreads, DestructionCancelsQueuedMessagesAndMayComeFromATask) {
  auto own = std::make_unique<TimerThread>();
  own->after(0s, box, [&] { own.reset(); });
  own->after(0s, box, [&] { ++runs; });
  EXPECT_TRUE(run_until(loop, [&] { return !own; }));
  loop.poll();
  EXPECT_EQ(runs, 0);
}

TEST_F(TimerThreads, CanBeMadeAndDestroyedAtOnce) {
  for (int i = 0; i < 1000; ++i) TimerThread().after(1h, box, [&] { ++runs; });
  loop.poll();
  EXPECT_EQ(runs, 0);
}

TEST_F(TimerThreads, TakeNoSignalsAndLeaveTheCallersMaskAlone) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  EXPECT_EQ(sigismember(&mask, SIGTERM), 0);

  std::promise<int> blocked;  // a task that is dropped is destroyed on the timer thread
  timers.after(50ms, {}, [hold = on_destruction([&, caller = std::this_thread::get_id()] {
                            pthread_sigmask(SIG_BLOCK, nullptr, &mask);
                            blocked.set_value(std::this_thread::get_id() == caller
                                                  ? 1
                                                  : sigismember(&mask, SIGTERM));
                          })] {});
  EXPECT_EQ(blocked.get_future().get(), 1);
}

TEST(TimerThreadCost, SleepsWhileItsMessageWaitsForAStalledLoop) {
  Loop loop;
  TimerThread timers;
  int runs = 0;
  timers.every(1ns, loop.mailbox(), [&] { ++runs; });
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(300ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 20);
  EXPECT_TRUE(run_until(loop, [&] { return runs > 3; }));
}

}  // namespace
}  // namespace test
