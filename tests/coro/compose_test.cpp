// Races, timeouts, groups, and the things that coroutines wait for together.
#include "coro/fixture.hpp"

namespace test {
namespace {

using Composing = Coroutines;

TEST_F(Composing, ARacesLosersAreGoneBeforeTheCallerResumes) {
  start([&]() -> Async<> {
    const auto first = co_await co::race(after(3s, 1), after(2s, 2), co::sleep(1h));
    log += fmt::format("won {} at {}", std::get<1>(first), elapsed() / 1s);
  });
  loop.advance(1h);
  EXPECT_EQ(log, "~2 ~1 won 2 at 2");
}

TEST_F(Composing, AllGivesEveryResultAndTheFirstExceptionEndsItOrARaceAtOnce) {
  start([&]() -> Async<> {
    EXPECT_EQ(co_await co::all(after(2s, 1), co::yield(), after(1s, 2)),
              std::tuple(1, std::monostate(), 2));
    EXPECT_THROW(co_await co::all(after(1h, 3), after(1s, -1)), std::runtime_error);
    EXPECT_THROW(co_await co::race(after(1h, 4), after(1s, -2)), std::runtime_error);
  });
  loop.advance(4s);
  EXPECT_EQ(log, "~2 ~1 ~-1 ~3 ~-2 ~4 ");
}

TEST_F(Composing, ATimeoutThrowsOrGivesNothingAndWhatIsReadyBeatsIt) {
  start([&]() -> Async<> {
    EXPECT_THROW(co_await co::timeout(1s, after(2s, 1)), co::TimedOut);
    EXPECT_EQ(co_await co::within(1s, after(2s, 2)), std::nullopt);
    EXPECT_FALSE(co_await co::within(1s, co::sleep(2s)));
    EXPECT_TRUE(co_await co::within(1s, co::sleep(1s)));
    EXPECT_EQ(co_await co::timeout(1s, after(1s, 3)), 3);
    log += std::to_string(elapsed() / 1s);
  });
  loop.advance(1h);
  EXPECT_EQ(log, "~1 ~2 ~3 5");
}

TEST_F(Composing, APlainFunctionMayBuildAnOperationAndReturnIt) {
  co::Channel<std::string> channel(1);
  const auto either = [&](int value) {
    return co::within(2s, co::race(channel.receive(), after(1s, value)));
  };
  start([&]() -> Async<> { log += std::to_string(std::get<1>((co_await either(7)).value())); });
  loop.advance(1s);
  EXPECT_EQ(log, "~7 7");
}

TEST_F(Composing, OfThreeReadyChannelsARaceTakesFromTheFirstOnly) {
  std::array channels{co::Channel<int>(1), co::Channel<int>(1), co::Channel<int>(1)};
  start([&]() -> Async<> {
    for (int i = 0; i < 3; ++i) {
      log += std::to_string(
          (co_await co::race(channels[0].receive(), channels[1].receive(), channels[2].receive()))
              .index());
    }
  });
  for (int i = 3; i-- > 0;) channels[static_cast<std::size_t>(i)].try_send(i);
  loop.advance(0s);
  EXPECT_EQ(log, "012");
}

TEST_F(Composing, AClosedChannelRefusesWaitingSendersAndIsDrained) {
  co::Channel<std::unique_ptr<int>> channel(1);
  for (int i = 0; i < 3; ++i) {
    start([&, i]() -> Async<> {
      log += co_await channel.send(std::make_unique<int>(i)) ? "sent " : "refused ";
    });
  }
  EXPECT_FALSE(channel.try_send(nullptr));
  channel.close();
  start([&]() -> Async<> {
    while (const auto message = co_await channel.receive()) log += std::to_string(**message);
    log += " end";
  });
  EXPECT_EQ(log, "sent refused refused 0 end");
  EXPECT_THROW(co::Channel<int>(0), std::invalid_argument);
}

TEST_F(Composing, DestroyingAChannelEndsItsWaiters) {
  auto channel = std::make_unique<co::Channel<int>>(1);
  start([&]() -> Async<> { log = co_await channel->receive() ? "message" : "end"; });
  channel.reset();
  loop.poll();
  EXPECT_EQ(log, "end");
}

TEST_F(Composing, APermitGoesToTheNextIfItsWaiterIsWokenAndCancelledInOneTurn) {
  co::Semaphore semaphore(1);
  for (const char* name : {"a", "b", "c", "d"}) {
    start([&, name]() -> Async<> {
      const auto permit = co_await semaphore.acquire();
      log += name;
      co_await co::sleep(1s);
    });
  }
  jobs[0].cancel();
  jobs[1].cancel();
  loop.advance(0s);
  EXPECT_EQ(log, "ac");
  loop.advance(1s);
  EXPECT_EQ(log, "acd");
}

TEST_F(Composing, AnEventReleasesItsWaitersInOrderEvenIfItIsResetAtOnce) {
  co::Event event;
  for (const char* name : {"a", "b"}) {
    start([&, name]() -> Async<> {
      for (co_await event.wait();; co_await event.wait()) log += name;
    });
  }
  event.set();
  event.reset();
  loop.advance(0s);
  EXPECT_EQ(log, "ab");
}

TEST_F(Composing, AGroupJoinsOrCancelsItsChildren) {
  const auto child = [this](Duration delay, int value) { return after(delay, value); };
  start([&]() -> Async<> {
    log += std::to_string(co_await co::with_group([&](co::Group& group) -> Async<int> {
      group.spawn(child, 2s, 1);
      group.spawn(child, 1s, 2);
      co_await group.join();
      group.spawn(child, 1h, 3);
      co_await co::yield();
      co_return 9;
    }));
  });
  loop.advance(2s);
  EXPECT_EQ(log, "~2 ~1 ~3 9");
}

TEST_F(Composing, AChildsExceptionCancelsTheOthersAndThenTheBodyAtOnce) {
  const auto body = [&](co::Group& group) -> Async<> {
    group.spawn([this] { return after(1h, 1); });
    group.spawn([this] { return after(1s, -1); });
    co_await after(1h, 2);
  };
  start([&]() -> Async<> { co_await co::with_group(body); });
  EXPECT_THROW(loop.advance(1s), std::runtime_error);
  EXPECT_EQ(log, "~-1 ~1 ~2 ");
}

}  // namespace
}  // namespace test
