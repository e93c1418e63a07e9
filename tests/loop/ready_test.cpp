// The core's ready queue, and its check on threads.
#include "loop/core.hpp"
#include "support/common.hpp"

namespace test {
namespace {

struct Item final : detail::ReadyItem {
  explicit Item(Task task) : action(std::move(task)) {}
  void on_ready() override { action(); }

  Task action;
};

class Ready : public OnManualClock {
 protected:
  detail::Core& core = detail::Core::of(loop);
};

TEST_F(Ready, ItemsRunOnceInOrderAtTheEndOfTheirStep) {
  Item a(note("a"));
  Item b(note("b"));
  Item later(note("later"));
  loop.after(0s, [&] {
    core.schedule_for_next_turn(later);
    for (Item* item : {&b, &a, &b}) core.schedule(*item);
    Item cancelled(note("cancelled"));
    core.schedule(cancelled);
  });
  loop.post(note(" task "));
  loop.poll();
  EXPECT_EQ(log, "ba task ");
  loop.run_once();  // It would wait for ever if the queue did not make the wait a poll.
  EXPECT_EQ(log, "ba task later");
  EXPECT_EQ(loop.stats().timers_run, 1U);
}

TEST_F(Ready, AnItemThatIsAlwaysReadyStarvesNobodyEvenIfItThrows) {
  for (const bool throws : {false, true}) {
    log.clear();
    Item again([&] {
      core.schedule(again);
      if (throws) throw std::runtime_error("always");
    });
    core.schedule(again);
    loop.post(note("task"));
    for (int i = 0; i < 3000 && log.empty(); ++i)
      message_of<std::runtime_error>([&] { loop.poll(); });
    EXPECT_EQ(log, "task");
  }
}

TEST(WrongThread, IsCaughtInADebugBuild) {
#ifdef NDEBUG
  GTEST_SKIP() << "the check is compiled out";
#else
  const auto misuse = [](const std::function<void(Loop&, Timer&, Connection&)>& call) {
    Loop loop;
    Timer timer(loop, [] {});
    Server server = Server::without_listener(loop, {});
    Pair pair;
    Connection& connection = server.adopt(pair.near.release());
    loop.post([&] { std::jthread([&] { call(loop, timer, connection); }); });
    loop.poll();
  };
  EXPECT_DEATH(misuse([](Loop& loop, auto&&...) { loop.after(1s, [] {}); }), "other threads");
  EXPECT_DEATH(misuse([](Loop&, Timer& timer, auto&) { timer.stop(); }), "other threads");
  EXPECT_DEATH(misuse([](Loop&, Timer&, Connection& peer) { peer.send("x"); }), "other threads");
#endif
}

}  // namespace
}  // namespace test
