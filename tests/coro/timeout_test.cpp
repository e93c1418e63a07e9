// A timeout never beats a result that was ready, and yet comes on a loop that is never idle.
#include <sys/resource.h>

#include "coro/fixture.hpp"

namespace test {
namespace {

class LastLook : public Coroutines {
 protected:
  /// Starts a job that logs whether `wait` finished within 10 s.
  template <class F>
  void start_timed(F wait) {
    start([this, wait]() -> Async<> {
      const bool finished = co_await co::within(10s, wait());
      log += finished ? "+" : "-";
    });
  }
  /// From now on, every turn spends the whole budget of the ready queue.
  void keep_busy() {
    for (int i = 0; i < 30; ++i) {
      jobs.push_back(co::spawn(loop, []() -> Async<> {
        for ([[maybe_unused]] int count = 0;; ++count) co_await co::this_loop();
      }));
    }
  }
  void stall_in_a_timer() {
    loop.after(1s, [this] { loop.stall(11s); });
    loop.advance(1s);
    loop.advance(0s);
  }
};

Async<> wait_for(co::Pending<>& pending) { co_await pending.wait(); }

TEST_F(LastLook, FindsAPendingThatAThreadHasSetBehindAnyNumberOfTasks) {
  co::Pending<> pending(loop);
  start_timed([&] { return wait_for(pending); });
  loop.after(1s, [&] {
    for (int i = 0; i < 20'000; ++i) loop.post([] {});
    std::jthread([completer = pending.completer()] { completer.set(); }).join();
  });
  stall_in_a_timer();
  EXPECT_EQ(log, "+");
}

TEST_F(LastLook, FindsWorkThatHasFinished) {
  WorkerPool pool({.threads = 1});
  jobs.push_back(co::spawn(loop, [&]() -> Async<> {
    const bool finished = co_await co::within(10s, co::offload(pool, [] {}));
    log = finished ? "+" : "-";
  }));
  loop.after(0s, [&] {
    std::promise<void> after_it;
    const Work next = pool.submit(
        loop, [&] { after_it.set_value(); }, [](auto) {});
    after_it.get_future().wait();
    loop.stall(11s);
  });
  EXPECT_TRUE(run_until(loop, [&] { return !log.empty(); }));
  EXPECT_EQ(log, "+");
}

TEST_F(LastLook, FindsResultsAmongMoreEventsThanATurnTakesEvenIfTheLoopIsNeverIdle) {
  constexpr std::size_t count = 6000;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  if (limit.rlim_max < count + 100 || ::setrlimit(RLIMIT_NOFILE, &limit) != 0)
    GTEST_SKIP() << "too few descriptors";
  struct Waiter {
    Fd copy;
    co::Event event;
    Watcher watcher;
  };
  const Pair pair;
  std::deque<Waiter> waiters(count);
  for (Waiter& waiter : waiters) {
    // The watchers stay ready for ever, and each result passes through a task.
    waiter.copy = Fd(::dup(pair.near));
    waiter.watcher = Watcher(loop, waiter.copy, Io::read,
                             [this, &waiter](Io) { loop.post([&waiter] { waiter.event.set(); }); });
  }
  // There are few enough timeouts for all to fall due in one turn.
  for (std::size_t i = 0; i < count; i += 100)
    start_timed([&event = waiters[i].event] { return event.wait(); });
  loop.after(0s, [&] {
    pair.poke();
    loop.stall(11s);
  });
  // A turn that stalls again ends the look as early as it can.
  loop.every(1s, [this] { loop.stall(20s); });
  EXPECT_TRUE(run_until(loop, [&] { return log.size() == count / 100; }));
  EXPECT_EQ(log, std::string(count / 100, '+'));
}

TEST_F(LastLook, FindsAMessageForEachOfManyReceiversOnABusyLoop) {
  co::Channel<int> channel(200);
  for (int i = 0; i < 200; ++i) start_timed([&]() -> Async<> { co_await channel.receive(); });
  keep_busy();
  for (int i = 0; i < 200; ++i) channel.try_send(i);
  loop.stall(10s);
  const BeforeWait slow_turns(loop, [this] { loop.stall(20s); });
  EXPECT_TRUE(run_until(loop, [&] { return log.size() == 200; }));
  EXPECT_EQ(log, std::string(200, '+'));
}

TEST_F(LastLook, FindsWhatAHookHasYetToFlush) {
  co::Event event;
  bool batched = false;
  const BeforeWait flush(loop, [&] {
    if (batched) event.set();
  });
  start_timed([&] { return event.wait(); });
  loop.after(1s, [&] { batched = true; });
  loop.stall(11s);
  loop.advance(0s);
  EXPECT_EQ(log, "+");
}

TEST_F(LastLook, LetsTheEarlierSleepWinARaceOnABusyLoop) {
  start([this]() -> Async<> {
    const auto first = co_await co::race(co::sleep(2s), co::sleep(1s));
    log = std::to_string(first.index());
  });
  keep_busy();
  loop.stall(3s);
  const BeforeWait slow_turns(loop, [this] { loop.stall(20s); });
  EXPECT_TRUE(run_until(loop, [&] { return !log.empty(); }));
  EXPECT_EQ(log, "1");
}

TEST_F(LastLook, DoesNotKeepAdvanceFromEnding) {
  loop.every(10ms, [this] { loop.stall(15ms); });
  for (const Duration limit : {10ms, 20ms}) {
    jobs.push_back(co::spawn(loop, [this, limit]() -> Async<> {
      for (co::Event never; elapsed() < 1min;) co_await co::within(limit, never.wait());
    }));
  }
  loop.advance(1s);
  EXPECT_LT(elapsed(), 2s);
}

TEST(LastLookWithASlice, RunsManyTimeoutsInATurnBesideSlowCoroutines) {
  Loop loop({.time_slice = 1ms, .manual_clock = true});
  int expired = 0;
  std::array<co::Event, 2> events;
  std::deque<co::Job> jobs;
  for (int i = 0; i < 500; ++i) {
    jobs.push_back(co::spawn(loop, [&]() -> Async<> {
      co_await co::within(5ms, co::sleep(1h));
      ++expired;
    }));
  }
  for (const std::size_t side : {0U, 1U}) {
    jobs.push_back(co::spawn(loop, [&, side]() -> Async<> {
      for (co::Event& mine = events[side];; mine.reset()) {
        loop.stall(100us);
        events[1 - side].set();
        co_await mine.wait();
      }
    }));
  }
  for (int turn = 0; turn < 50; ++turn) loop.poll();
  EXPECT_EQ(expired, 500);
}

TEST_F(LastLook, AllowsNothingForAStallThatWasOverBeforeTheTimeoutBegan) {
  keep_busy();
  loop.stall(1h);
  loop.poll();
  const BeforeWait slow_turns(loop, [this] { loop.stall(1s); });
  jobs.push_back(co::spawn(loop, []() -> Async<> { co_await co::within(5s, co::sleep(24h)); }));
  EXPECT_TRUE(run_until(loop, [&] { return !jobs.back().active(); }));
  EXPECT_LT(elapsed(), 1h + 1min);
}

TEST_F(LastLook, LetsAnInnerTimeoutBeHandledFirst) {
  start_timed([]() -> Async<> { co_await co::within(5s, co::sleep(1h)); });
  stall_in_a_timer();
  EXPECT_EQ(log, "+");
}

TEST_F(LastLook, TakesNoFurtherTurnOnALoopThatIsIdle) {
  start_timed([] { return co::sleep(1h); });
  loop.stall(10s);
  loop.poll();
  EXPECT_EQ(log, "-");
}

TEST_F(LastLook, LetsOnlySoManyTimeoutsActInATurn) {
  for (int i = 0; i < 1500; ++i) start_timed([] { return co::sleep(1h); });
  loop.stall(10s);
  while (log.empty()) loop.poll();
  EXPECT_LE(log.size(), 1024U);
  loop.advance(0s);
  EXPECT_EQ(log, std::string(1500, '-'));
}

TEST(LastLookInRealTime, EndsOnALoopThatIsNeverIdle) {
  Loop loop;
  const Pair pair;
  pair.poke();
  const Watcher always_ready(loop, pair.near, Io::read, [&](Io) { loop.post([] {}); });
  const auto spin = []() -> Async<> {
    for ([[maybe_unused]] int turns = 0;; ++turns) co_await co::yield();
  };
  const TimePoint began = real_time();
  EXPECT_THROW(co::run(loop, [&]() -> Async<> { co_await co::timeout(5ms, spin()); }),
               co::TimedOut);
  EXPECT_GE(real_time() - began, 5ms);
}

TEST(LastLookInRealTime, AllowsForAnOuterLoopThatWasLate) {
  Loop loop({.wake = Wake::timerfd});
  static_cast<void>(loop.fd());
  const Pair pair;
  co::Event drained;
  std::optional<bool> finished;
  // It takes one byte in a turn.
  const Watcher slow_reader(loop, pair.near, Io::read, [&](Io) {
    if (char byte = 0; ::read(pair.near, &byte, 1) == 1 && byte == '!') drained.set();
  });
  const co::Job job =
      co::spawn(loop, [&]() -> Async<> { finished = co_await co::within(200ms, drained.wait()); });
  loop.poll();
  ASSERT_EQ(::write(pair.far, "0123456789!", 11), 11);
  std::this_thread::sleep_for(201ms);
  while (!finished) loop.poll();
  EXPECT_TRUE(*finished);
}

TEST_F(Coroutines, RunMovesTheManualClock) {
  EXPECT_EQ(co::run(loop, [this] { return after(24h, 7); }), 7);
  EXPECT_EQ(elapsed(), 24h);
}

TEST_F(Coroutines, RunOnTheManualClockWaitsForAThreadAndHasNoLimitOnTurns) {
  co::Pending<> pending(loop);
  const std::jthread other([completer = pending.completer()] {
    std::this_thread::sleep_for(5ms);
    completer.set();
  });
  co::run(loop, [&]() -> Async<> {
    co_await pending.wait();
    for (int turn = 0; turn < 101'000; ++turn) co_await co::yield();
  });
  EXPECT_EQ(elapsed(), 0s);
}

TEST_F(Coroutines, RunSaysSoIfItHasUsedUpTheManualClock) {
  loop.every(std::chrono::years(1), [] {});
  co::Event never;
  EXPECT_THROW(co::run(loop, [&]() -> Async<> { co_await never.wait(); }), std::logic_error);
}

TEST_F(Coroutines, TheManualClockWaitsForAPool) {
  WorkerPool pool;
  const auto offload_often = [&]() -> Async<> {
    for (int i = 0; i < 100; ++i) co_await co::timeout(5s, co::offload(pool, [] {}));
    log += "done ";
  };
  co::run(loop, offload_often);
  EXPECT_EQ(elapsed(), 0s);
  start(offload_often);
  loop.advance(1min);
  EXPECT_EQ(log, "done done ");
}

}  // namespace
}  // namespace test
