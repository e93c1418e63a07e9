// A group as a local variable.
#include "coro/fixture.hpp"

namespace test {
namespace {

class LocalGroups : public Coroutines {
 protected:
  ~LocalGroups() override { jobs.clear(); }

  void add(co::Group& group, Duration delay, int value) {
    group.spawn([this, delay, value] { return after(delay, value); });
  }
  Async<> nest(int depth) {
    const auto counted = on_destruction([this] { ++destroyed; });
    co::Group group = co_await co::open_group();
    if (depth > 1) group.spawn([this, depth] { return nest(depth - 1); });
    co_await co::sleep(1h);
  }

  int destroyed = 0;
};

TEST_F(LocalGroups, ChildrenGoInTheirGroupsPlaceAmongTheVariablesHoweverTheScopeEnds) {
  for (const std::string_view ending : {"return", "throw", "cancel", "timeout"}) {
    log.clear();
    const auto owner = [&]() -> Async<> {
      const auto first = trace("first ");
      co::Group outer = co_await co::open_group();
      const auto second = trace("second ");
      auto inner = co_await co::open_group();
      const auto third = trace("third ");
      add(inner, 1h, 3);
      add(outer, 1h, 1);
      add(outer, 1h, 2);
      co_await after(ending == "return" || ending == "throw" ? 1s : 1h, 4);
      if (ending == "throw") throw std::range_error("thrown");
    };
    start([&]() -> Async<> { co_await co::within(2s, owner()); });
    if (ending == "cancel") jobs.clear();
    message_of<std::range_error>([&] { loop.advance(2s); });
    EXPECT_EQ(log, "~4 third ~3 second ~2 ~1 first ") << ending;
  }
}

TEST_F(LocalGroups, AChildsExceptionIsThrownFromWhateverTheOwnerAwaits) {
  co::Channel<int> channel(1);
  // The exception is the owner's, so a coroutine that it has called must not get to catch it.
  const auto careless = [&]() -> Async<> {
    try {
      co_await after(1h, 2);
    } catch (const std::runtime_error&) {
      log += "swallowed ";
    }
  };
  for (const std::string_view wait : {"join", "operation", "call", "race"}) {
    log.clear();
    start([&]() -> Async<> {
      co::Group group = co_await co::open_group();
      add(group, 1h, 1);
      add(group, 1s, -1);
      try {
        if (wait == "join") co_await group.join();
        if (wait == "operation") co_await channel.receive();
        if (wait == "call") co_await careless();
        if (wait == "race") co_await co::race(channel.receive(), careless());
      } catch (const std::runtime_error& error) {
        log += error.what();
      }
      add(group, 0s, 3);
      co_await group.join();
    });
    loop.advance(1s);
    EXPECT_EQ(log,
              wait == "call" || wait == "race" ? "~-1 ~1 ~2 negative~3 " : "~-1 ~1 negative~3 ");
    EXPECT_FALSE(jobs.back().active()) << wait;
  }
}

TEST_F(LocalGroups, AnExceptionIsNotLostToAnOwnerThatIsAboutToReturn) {
  co::Event done;
  start([&]() -> Async<> {
    co::Group group = co_await co::open_group();
    group.spawn([&]() -> Async<> {
      co_await co::sleep(1s);
      done.set();
      throw std::range_error("last words");
    });
    co_await done.wait();
  });
  EXPECT_THROW(loop.advance(1s), std::range_error);
}

TEST_F(LocalGroups, AChildThatWouldJoinItselfIsToldSo) {
  start([&]() -> Async<> {
    co::Group group = co_await co::open_group();
    group.spawn([&]() -> Async<> {
      EXPECT_THROW(co_await group.join(), std::logic_error);
      EXPECT_THROW(co_await co::timeout(1min, group.join()), std::logic_error);
      log += "child ";
    });
    co_await group.join();
    log += "owner";
  });
  loop.advance(1s);
  EXPECT_EQ(log, "child owner");
}

TEST_F(LocalGroups, AnotherJobsJoinEndsWithTheGroup) {
  co::Group* shared = nullptr;
  start([&]() -> Async<> {
    co::Group group = co_await co::open_group();
    shared = &group;
    add(group, 1h, 1);
    co_await co::sleep(1s);
  });
  start([&]() -> Async<> {
    co_await shared->join();
    log += "joined";
  });
  loop.advance(1s);
  EXPECT_EQ(log, "~1 joined");
}

TEST_F(LocalGroups, DeepNestingIsCancelledWithoutStack) {
  start([this] { return nest(50'000); });
  jobs.clear();
  EXPECT_EQ(destroyed, 50'000);
}

TEST_F(LocalGroups, WithGroupStillCancelsItsChildrenBeforeItsBody) {
  const auto body = [&](co::Group& group) -> Async<> {
    add(group, 1h, 1);
    co_await after(1h, 2);
  };
  start([&]() -> Async<> { co_await co::with_group(body); });
  jobs.clear();
  EXPECT_EQ(log, "~1 ~2 ");
}

}  // namespace
}  // namespace test
