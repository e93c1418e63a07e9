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

TEST_F(LastLook, FindsMoreResultsThanATurnTakesEvenIfTheLoopIsNeverIdle) {
  constexpr std::size_t count = 2500;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  if (limit.rlim_max < 3 * count || ::setrlimit(RLIMIT_NOFILE, &limit) != 0)
    GTEST_SKIP() << "too few descriptors";
  struct Waiter {
    Pair pair;
    co::Event event;
    Watcher watcher;
  };
  std::deque<Waiter> waiters(count);
  for (Waiter& waiter : waiters) {
    // The watchers stay ready for ever, and each result passes through a task.
    waiter.watcher = Watcher(loop, waiter.pair.near, Io::read,
                             [this, &waiter](Io) { loop.post([&waiter] { waiter.event.set(); }); });
    start_timed([&waiter] { return waiter.event.wait(); });
  }
  loop.after(0s, [&] {
    for (const Waiter& waiter : waiters) waiter.pair.poke();
    loop.stall(11s);
  });
  // A turn that stalls again ends the look as early as it can.
  loop.every(1s, [this] { loop.stall(20s); });
  EXPECT_TRUE(run_until(loop, [&] { return log.size() == count; }));
  EXPECT_EQ(log, std::string(count, '+'));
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

TEST(LastLookInRealTime, EndsOnALoopThatIsNeverIdle) {
  Loop loop;
  const Pair pair;
  pair.poke();
  const Watcher always_ready(loop, pair.near, Io::read, [&](Io) { loop.post([] {}); });
  const auto spin = []() -> Async<> {
    for (int turns = 0;; ++turns) co_await co::yield();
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
