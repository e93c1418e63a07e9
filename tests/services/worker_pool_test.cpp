// Work on other threads, and its results on the loop.
#include <deque>
#include <latch>
#include <tickloop/worker_pool.hpp>

#include "support/common.hpp"
#include "support/seeds.hpp"

namespace test {
namespace {

class Pools : public OnManualClock {
 protected:
  /// A `done` that logs the result, or the error.
  auto record() {
    return [this](std::future<int> result) {
      try {
        log += std::to_string(result.get()) + " ";
      } catch (const std::exception& error) {
        log += fmt::format("({}) ", error.what());
      }
    };
  }

  /// Submits work that runs until it is asked to stop, and waits for it to begin.
  Work occupy(WorkerPool& pool) {
    const int before = begun;
    Work work = pool.submit(
        loop,
        [this](const std::stop_token& stop) {
          ++begun;
          while (!stop.stop_requested()) std::this_thread::sleep_for(100us);
          return -1;
        },
        record());
    while (begun == before) std::this_thread::yield();
    return work;
  }

  bool logs(std::string_view text) {
    return run_until(loop, [&] { return log == text; });
  }

  std::atomic<int> begun = 0;
};

TEST_F(Pools, AResultOrAnExceptionComesBackOnTheLoopInOrder) {
  WorkerPool pool({.threads = 1});
  const Work first = pool.submit(
      loop, [owned = std::make_unique<int>(7)] { return *owned; }, record());
  const Work second = pool.submit(
      loop, []() -> int { throw std::runtime_error("failed"); }, record());
  EXPECT_TRUE(second.active());
  EXPECT_TRUE(logs("7 (failed) "));
  EXPECT_FALSE(second.active());
  EXPECT_THROW(WorkerPool({.threads = 0}), std::invalid_argument);
}

TEST_F(Pools, AResultThatIsNotTakenIsDestroyedOnTheLoopsThread) {
  WorkerPool pool({.threads = 1});
  for (int round = 0; round < 200; ++round) {
    std::atomic<std::thread::id> destroyed_on;
    const Work work = pool.submit(
        loop, [&] { return on_destruction([&] { destroyed_on = std::this_thread::get_id(); }); },
        [](std::future<std::shared_ptr<int>>) {});
    while (work.active()) loop.run_once();
    ASSERT_EQ(destroyed_on.load(), std::this_thread::get_id());
  }
}

TEST_F(Pools, AFullQueueIsAnErrorInTheFutureAndCancellingMakesRoom) {
  WorkerPool pool({.threads = 1, .max_waiting = 1});
  Work running = occupy(pool);
  Work waiting = pool.submit(
      loop, [this] { return ++begun; }, record());
  const Work refused = pool.submit(
      loop, [] { return 2; }, record());
  EXPECT_EQ(log, "");
  loop.poll();
  EXPECT_TRUE(contains(std::exchange(log, {}), "queue is full"));
  waiting.cancel();
  waiting = pool.submit(
      loop, [] { return 3; }, record());
  running = {};
  EXPECT_TRUE(logs("3 "));
  EXPECT_EQ(begun, 1);
}

TEST_F(Pools, ThreadsRunSideBySideAndTakeNoSignals) {
  WorkerPool pool({.threads = 3});
  std::latch all_running(3);
  const auto meet = [&] {
    all_running.arrive_and_wait();
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    return sigismember(&mask, SIGTERM);
  };
  const std::array works{pool.submit(loop, meet, record()), pool.submit(loop, meet, record()),
                         pool.submit(loop, meet, record())};
  EXPECT_TRUE(logs("1 1 1 "));
}

TEST_F(Pools, DestroyingThePoolStopsItsWorkAndRunsNoDone) {
  std::optional<WorkerPool> pool(std::in_place, WorkerPoolOptions{.threads = 1});
  const Work running = occupy(*pool);
  const Work waiting = pool->submit(
      loop, [this] { return ++begun; }, record());
  pool.reset();
  loop.poll();
  EXPECT_EQ(log, "");
  EXPECT_EQ(begun, 1);
  EXPECT_FALSE(running.active() || waiting.active());
}

TEST(PoolModel, DoneRunsExactlyOnceUnlessSomethingWasDestroyedFirst) {
  for_each_seed(100, [](Random& random) {
    struct Entry {
      Work work;
      int runs = 0;
      bool cancelled = false;
    };
    auto loop = std::make_unique<Loop>();
    auto pool =
        std::make_unique<WorkerPool>(WorkerPoolOptions{random.below(3U) + 1, random.below(4U)});
    std::deque<Entry> entries;
    const std::function<void()> act = [&] {
      const int choice = random.below(200);
      if (!loop || !pool) return;
      if (choice == 0) return loop.reset();
      if (choice == 1) return pool.reset();
      if (choice < 60 && !entries.empty()) {
        Entry& entry = entries[random.below(entries.size())];
        entry.cancelled = true;
        return entry.work.cancel();
      }
      Entry& entry = entries.emplace_back();
      const auto on_this_thread = on_destruction(
          [id = std::this_thread::get_id()] { EXPECT_EQ(std::this_thread::get_id(), id); });
      entry.work = pool->submit(
          *loop, [] { std::this_thread::yield(); },
          [&, on_this_thread](std::future<void>) {
            EXPECT_TRUE(++entry.runs == 1 && !entry.cancelled && pool);
            if (random.one_in(2)) act();
            if (random.one_in(10)) throw std::runtime_error("from done");
          });
    };
    const auto poll = [&] { message_of<std::runtime_error>([&] { return loop && loop->poll(); }); };
    for (int step = 0; step < 40; ++step) random.one_in(3) ? poll() : act();
    const auto owed = [](const Entry& entry) { return entry.runs == 0 && !entry.cancelled; };
    for (const TimePoint end = real_time() + patience;
         loop && pool && std::any_of(entries.begin(), entries.end(), owed); poll()) {
      ASSERT_LT(real_time(), end);
    }
  });
}

}  // namespace
}  // namespace test
