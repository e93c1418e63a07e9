// A budget bounds a turn, and changes no outcome. Nor does a stop that an exception has cut off.
#include "coro/fixture.hpp"

namespace test {
namespace {

class Budgets : public Coroutines {
 protected:
  ~Budgets() override { jobs.clear(); }

  /// Runs `body` after each number of ready operations that can spend the budget at some point
  /// within it. `meanwhile` runs between turns, as soon as the body has begun.
  void at_every_budget(const std::function<Async<>()>& body,
                       const std::function<void()>& meanwhile) {
    for (int count = 245; count < 262 && !HasFailure(); ++count) {
      bool begun = false;
      const co::Job job = co::spawn(loop, [&]() -> Async<> {
        for (int i = 0; i < count; ++i) co_await co::this_loop();
        begun = true;
        co_await body();
      });
      while (!begun) loop.poll();
      meanwhile();
      loop.advance(0s);
      EXPECT_FALSE(job.active()) << "after " << count << " operations";
    }
  }
  void pulse() {
    event.set();
    event.reset();
  }
  Async<> wait_in_a_call() { co_await event.wait(); }
  static Async<> nothing() { co_return; }

  co::Event event;
  co::Channel<int> channel{1};
};

TEST_F(Budgets, AWaitBeginsAtItsAwaitInEveryForm) {
  for (const std::function<Async<>()>& body : std::vector<std::function<Async<>()>>{
           [this] { return wait_in_a_call(); },
           [this]() -> Async<> { co_await co::timeout(1h, event.wait()); },
           [this]() -> Async<> { co_await co::timeout(1h, wait_in_a_call()); },
           [this]() -> Async<> { co_await co::race(channel.receive(), wait_in_a_call()); },
           [this]() -> Async<> {
             co_await co::all(co::this_loop(), event.wait(), wait_in_a_call());
           },
           [this]() -> Async<> {
             co_await co::with_group([&](co::Group&) { return wait_in_a_call(); });
           }})
    at_every_budget(body, [this] { pulse(); });
}

TEST_F(Budgets, AnEventThatWasSetAtTheAwaitCounts) {
  at_every_budget(
      [this]() -> Async<> {
        event.set();
        co_await event.wait();
      },
      [this] { event.reset(); });
}

TEST_F(Budgets, AMessageThatWasReadyIsNotTakenByALaterReceiver) {
  at_every_budget(
      [this]() -> Async<> {
        jobs.clear();
        channel.try_send(1);
        const auto message = co_await channel.receive();
        EXPECT_EQ(message, 1);
      },
      [this] {
        jobs.push_back(co::spawn(loop, [this]() -> Async<> { co_await channel.receive(); }));
      });
}

TEST_F(Budgets, TheSamePartWinsARace) {
  at_every_budget(
      [this]() -> Async<> {
        channel.try_send(1);
        const auto first = co_await co::race(co::within(0s, channel.receive()), nothing());
        EXPECT_EQ(first.index(), 0U);
      },
      [] {});
}

TEST_F(Budgets, SoDoesAReadOrAWrite) {
  const Server server = co::serve(loop, "0", [this](co::Socket peer) -> Async<> {
    for (int line = 0; line < 1000; ++line) {
      if (line == 0) co_await peer.read(1);
      const auto read = co_await co::race(co::race(peer.read_line()), nothing());
      const auto written = co_await co::race(peer.write("x"), nothing());
      if (read.index() + written.index() > 0) log += "lost ";
      if (line % 3 == 0) co_await co::this_loop();
    }
    log += "done";
  });
  const Peer peer(server.address());
  peer.write(std::string(1001, '\n'));
  EXPECT_TRUE(run_until(loop, [&] { return log.ends_with("done"); }));
  EXPECT_EQ(log, "done");
}

TEST_F(Budgets, CoverAJobThatReplacesItself) {
  int operations = 0;
  co::Job job;
  const std::function<Async<>()> body = [&]() -> Async<> {
    for (int i = 0; i < 200; ++i, ++operations) co_await co::this_loop();
    job = co::spawn(loop, body);
  };
  job = co::spawn(loop, body);
  loop.poll();
  EXPECT_LE(operations, 7000);
}

TEST_F(Budgets, AreSharedByCoroutinesThatWakeEachOther) {
  for (const std::size_t capacity : {1U, 3U, 100U, 100'000U}) {
    co::Channel<int> pipe(capacity);
    int received = 0;
    const co::Job sender = co::spawn(loop, [&]() -> Async<> {
      for (int i = 0;; ++i) co_await pipe.send(i);
    });
    const co::Job receiver = co::spawn(loop, [&]() -> Async<> {
      while (const auto message = co_await pipe.receive()) EXPECT_EQ(message, received++);
    });
    for (int turn = 1; turn <= 3; ++turn) {
      loop.poll();
      EXPECT_LE(received, 4000 * turn);
    }
    EXPECT_GT(received, 500);
  }
}

TEST_F(Budgets, BoundCoroutinesThatAwaitNothing) {
  int calls = 0;
  const co::Job job = co::spawn(loop, [&]() -> Async<> {
    for (;; ++calls) co_await co::race(nothing());
  });
  loop.poll();
  EXPECT_LE(calls, 1024);
}

TEST_F(Coroutines, ARunThatAnotherJobsExceptionEndsLeavesNoStopBehind) {
  const auto throw_as_we_end = [this]() -> Async<> {
    jobs.push_back(co::spawn(loop, []() -> Async<> {
      throw std::range_error("another job");
      co_return;
    }));
    co_return;
  };
  EXPECT_THROW(co::run(loop, throw_as_we_end), std::range_error);
  EXPECT_EQ(co::run(loop, [this] { return after(1s, 7); }), 7);
}

TEST_F(Coroutines, APendingThatHasBeenMovedFromIsInert) {
  co::Pending<int> pending(loop);
  const co::Pending<int> other = std::move(pending);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_FALSE(pending.completer().set(1));
  EXPECT_THROW(co::run(loop, [&]() -> Async<> { co_await pending.wait(); }), std::future_error);
}

TEST_F(Coroutines, AChannelMakesAMessageInPlace) {
  struct Message {
    int number;
    std::string text;
  };
  const std::string text(100, 'x');
  co::Channel<Message> channel(3);
  co::run(loop, [&]() -> Async<> {
    Message named{2, text};
    co_await channel.emplace(1, text);
    co_await channel.send(named);
    co_await channel.emplace(std::move(named));
    for (int i = 0; i < 3; ++i) {
      const auto message = co_await channel.receive();
      log += std::to_string(message->number) + (message->text == text ? " " : "? ");
    }
  });
  EXPECT_EQ(log, "1 2 2 ");
}

}  // namespace
}  // namespace test
