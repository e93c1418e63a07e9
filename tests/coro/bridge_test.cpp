// Results that come to a coroutine from callbacks and threads.
#include "coro/fixture.hpp"

namespace test {
namespace {

class Bridges : public EachWake {};

TEST_P(Bridges, APendingResultComesFromAnyThreadAndOutlastsACancelledWait) {
  co::run(loop, [&]() -> Async<> {
    co::Pending<std::string> pending(loop);
    const auto completer = pending.completer();
    EXPECT_FALSE(co_await co::within(1ms, pending.wait()));
    const std::jthread other([completer] { EXPECT_TRUE(completer.set("done")); });
    EXPECT_EQ(co_await pending.wait(), "done");
    EXPECT_FALSE(completer.set("again"));
    EXPECT_THROW(co_await pending.wait(), std::future_error);
  });
}

TEST_P(Bridges, AFailureOrTheLossOfEveryCompleterThrows) {
  std::optional<co::Pending<>::Completer> survivor;
  co::run(loop, [&]() -> Async<> {
    co::Pending<> dropped(loop);
    loop.after(1ms, [completer = dropped.completer()] {});
    EXPECT_THROW(co_await dropped.wait(), std::future_error);
    co::Pending<> failed(loop);
    failed.completer().fail(std::make_exception_ptr(std::range_error("no")));
    EXPECT_THROW(co_await failed.wait(), std::range_error);
    survivor = co::Pending<>(loop).completer();
  });
  EXPECT_FALSE(survivor->set());
}

TEST_P(Bridges, OffloadGivesAResultOrAnExceptionAndATimeoutAsksItToStop) {
  WorkerPool pool({.threads = 1});
  co::run(loop, [&]() -> Async<> {
    const auto until_stopped = [](const std::stop_token& stop) {
      while (!stop.stop_requested()) std::this_thread::sleep_for(100us);
    };
    EXPECT_FALSE(co_await co::within(5ms, co::offload(pool, until_stopped)));
    const auto parse = [](const std::string& text) { return std::stoi(text); };
    EXPECT_EQ(co_await co::offload(pool, parse, std::string("42")), 42);
    EXPECT_THROW(co_await co::offload(pool, parse, std::string("x")), std::invalid_argument);
  });
}

TEST_P(Bridges, OffloadWaitsForRoomInAFullPool) {
  static std::atomic<bool> may_finish;
  may_finish = false;
  WorkerPool pool;
  int total = 0;
  const auto one = [&]() -> Async<> {
    const int result = co_await co::offload(pool, [] { return may_finish.wait(false), 1; });
    total += result;
  };
  co::run(loop, [&]() -> Async<> {
    co_await co::with_group([&](co::Group& group) -> Async<> {
      for (int i = 0; i < 1500; ++i) group.spawn(one);
      for (int i = 0; i < 3; ++i) co_await co::yield();
      may_finish = true;
      may_finish.notify_all();
      co_await group.join();
    });
  });
  EXPECT_EQ(total, 1500);
}

INSTANTIATE_FOR_EACH_WAKE(Bridges);

}  // namespace
}  // namespace test
