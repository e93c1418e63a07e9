// Posting, stopping and signals, across threads.
#include <future>
#include <tickloop/coro.hpp>

#include "support/common.hpp"

namespace test {
namespace {

using Posting = EachWake;
INSTANTIATE_FOR_EACH_WAKE(Posting);

TEST_P(Posting, NoWakeUpIsLostInTenThousandExchanges) {
  int runs = 0;
  const std::jthread sender([&] {
    for (int i = 0; i < 10'000; ++i) {
      std::promise<void> answer;
      auto answered = answer.get_future();
      loop.post([&runs, i, answer = std::move(answer)]() mutable {
        EXPECT_EQ(runs++, i);
        answer.set_value();
      });
      answered.wait();
    }
    loop.stop();
  });
  loop.run();
  EXPECT_EQ(runs, 10'000);
}

TEST_P(Posting, TasksRunInOrderForEachSenderAndBeforeItsStop) {
  std::array<int, 3> next{};
  const std::jthread boss([&] {
    std::vector<std::jthread> senders;
    senders.reserve(next.size());
    for (int& count : next) {
      senders.emplace_back([&count, box = loop.mailbox()] {
        for (int i = 0; i < 5000; ++i) box.post([&count, i] { EXPECT_EQ(count++, i); });
      });
    }
    senders.clear();
    loop.stop();
  });
  loop.run();
  EXPECT_EQ(next, (std::array{5000, 5000, 5000}));
}

TEST(Stopping, TheOwnerMayDestroyTheLoopAsSoonAsRunReturns) {
  for (int i = 0; i < 300; ++i) {
    auto loop = std::make_unique<Loop>();
    const std::jthread other([raw = loop.get(), i] {
      if (i % 2 == 0) return raw->stop();
      raw->post([raw] { raw->stop(); });
    });
    EXPECT_FALSE(loop->run_for(patience));
    loop.reset();
  }
}

TEST(Mailboxes, EachTaskIsRunOrDestroyedWhileTheLoopIsDestroyed) {
  for (int i = 0; i < 50; ++i) {
    const auto token = std::make_shared<int>();
    auto loop = std::make_unique<Loop>();
    std::jthread sender([&token, box = loop->mailbox()] {
      for (int sent = 0; sent < 20'000; ++sent) {
        if (box.post([token] { ++*token; })) continue;
        EXPECT_FALSE(box.post([] {}));
        break;
      }
    });
    loop->run_once();
    loop.reset();
    sender.join();
    EXPECT_EQ(token.use_count(), 1);
  }
}

TEST(Signals, ArriveWhicheverThreadsExist) {
  const TimerThread timers;
  std::promise<void> finished;
  const std::jthread older([&] { finished.get_future().wait(); });
  Loop loop;
  const Signal signal(loop, SIGUSR1, [&] { loop.stop(); });
  for (int i = 0; i < 3; ++i) {
    ::kill(::getpid(), SIGUSR1);
    EXPECT_FALSE(loop.run_for(patience));
  }
  finished.set_value();
}

TEST(Signals, ReachEveryWatcherButNoneThatCameLater) {
  Loop one;
  Loop two;
  std::string log;
  Signal a(one, SIGUSR2, [&] {
    a = {};
    log += "a";
  });
  const Signal b(two, SIGUSR2, [&] { log += "b"; });
  std::raise(SIGUSR2);
  const Signal c(one, SIGUSR2, [&] { log += "c"; });
  for (Loop* loop : {&one, &two, &one, &two}) loop->poll();
  EXPECT_EQ(log, "ab");
  std::raise(SIGUSR2);
  for (Loop* loop : {&one, &two}) loop->poll();
  EXPECT_EQ(log, "abcb");
}

TEST(Signals, TheFormerActionReturns) {
  Loop loop;
  const std::size_t before = open_descriptors();
  const auto former = std::signal(SIGUSR1, SIG_IGN);
  static_cast<void>(Signal(loop, SIGUSR1, [] {}));
  EXPECT_EQ(std::signal(SIGUSR1, former), SIG_IGN);
  for (const int number : {SIGKILL, 0, -1, 1000}) {
    EXPECT_THROW(static_cast<void>(Signal(loop, number, [] {})), std::system_error);
  }
  EXPECT_EQ(open_descriptors(), before);
}

TEST(Completers, OnManyThreadsWakeEveryWaiterAndMayOutliveTheLoop) {
  std::array<std::jthread, 4> setters;
  Loop loop;
  std::vector<co::Pending<int>> results;
  std::array<std::vector<co::Pending<int>::Completer>, 4> shares;
  for (std::size_t i = 0; i < 4000; ++i)
    shares[i % 4].push_back(results.emplace_back(loop).completer());
  for (std::size_t i = 0; i < 4; ++i) {
    setters[i] = std::jthread([completers = std::move(shares[i])] {
      for (const auto& completer : completers) completer.set(1);
    });
  }
  const auto add_up_half = [&]() -> co::Async<int> {
    int sum = 0;
    for (co::Pending<int>& result : std::span(results).first(2000)) sum += co_await result.wait();
    co_return sum;
  };
  EXPECT_EQ(co::run(loop, add_up_half), 2000);
}

}  // namespace
}  // namespace test
