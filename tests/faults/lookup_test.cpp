// Shared, bounded look-ups, with a stand-in for getaddrinfo.
#include <netdb.h>

#include <tickloop/net/lookup.hpp>

#include "faults/inject.hpp"
#include "support/peer.hpp"

namespace test {
namespace {

/// Names that begin with "slow" hang until the test lets them go, and "bad" fails.
class Lookups : public ServerTest {
 protected:
  Lookups() {
    injected.look_up = [this] {
      ++calls;
      ++under_way;
      while (looked_up_name.starts_with("slow") && hanging) std::this_thread::sleep_for(1ms);
      const int result = looked_up_name == "bad" ? EAI_NONAME : 0;
      --under_way;
      return result;
    };
  }
  ~Lookups() override {
    hanging = false;
    EXPECT_TRUE(run_until(loop, [&] { return threads() <= other_threads; }))
        << "idle threads must end";
    injected = {};
  }

  Lookup look_up(const Address& address) {
    return {loop, address, [this](const std::vector<Address>& found, std::error_code error) {
              answers.push_back(error ? error.message() : to_string(found.back()));
            }};
  }
  /// Reading the counter shows TSan that the calls of the threads which have gone are over.
  static std::size_t threads() {
    const std::size_t count = test::threads();
    static_cast<void>(look_ups_ended.load());
    return count;
  }
  Address named(std::string_view name) { return {name, server.address().port()}; }

  // A sanitizer starts a thread of its own along with our first.
  const std::size_t other_threads = (std::jthread([] {}).join(), threads());
  std::atomic<bool> hanging = true;
  std::atomic<int> calls = 0;
  std::atomic<int> under_way = 0;
  std::vector<std::string> answers;
};

TEST_F(Lookups, GiveAddressesWithTheirPortOrAnErrorAndNeverInsideTheConstructor) {
  for (const char* address : {"good:80", "bad:80", "1.2.3.4:5"}) {
    const std::size_t before = answers.size();
    const Lookup lookup = look_up(address);
    EXPECT_EQ(answers.size(), before);
    loop.advance(1s);
  }
  EXPECT_EQ(answers,
            (std::vector<std::string>{"127.0.0.1:80", gai_strerror(EAI_NONAME), "1.2.3.4:5"}));
  EXPECT_THROW(look_up({}), std::invalid_argument);
}

TEST_F(Lookups, OfOneNameShareOneCallAndAHungNameHoldsUpNoOther) {
  std::vector<Lookup> lookups;
  for (std::uint16_t port = 1; port <= 5000; ++port) lookups.push_back(look_up({"slow", port}));
  lookups.push_back(look_up("good:1"));
  ASSERT_TRUE(run_until(loop, [&] { return answers.size() == 1; }));
  lookups.front() = {};
  hanging = false;
  ASSERT_TRUE(run_until(loop, [&] { return answers.size() == 5000; }));
  EXPECT_EQ(answers.back(), "127.0.0.1:5000");
  EXPECT_EQ(calls, 2);
}

TEST_F(Lookups, AtMostSixteenRunAtOnceAndACancelledOneThatWaitsIsNeverMade) {
  std::vector<Lookup> lookups(40);
  for (std::size_t i = 0; i < 40; ++i) lookups[i] = look_up(fmt::format("slow{}:1", i));
  ASSERT_TRUE(run_until(loop, [&] { return under_way == 16; }));
  std::this_thread::sleep_for(20ms);
  EXPECT_EQ(under_way, 16);
  lookups.resize(30);
  hanging = false;
  ASSERT_TRUE(run_until(loop, [&] { return answers.size() == 30; }));
  EXPECT_EQ(calls, 30);
}

TEST_F(Lookups, ARetryAfterATimeoutMakesANewCall) {
  start();
  injected.look_up = [this] {
    for (const int call = ++calls; call == 1 && hanging;) std::this_thread::sleep_for(1ms);
    return 0;
  };
  Client client(loop, named("once"), {.on_error = [](auto&) {}}, {}, {.reconnect = true});
  client.connect();
  loop.advance(11s);
  EXPECT_TRUE(run_until(loop, [&] { return client.connection() != nullptr; }));
  EXPECT_EQ(calls, 2);
}

TEST_F(Lookups, RetriesOfANameThatAlwaysHangsLeaveThreadsForOthers) {
  for (int retry = 1; retry <= 40; ++retry) {
    const Lookup given_up = look_up("slow:1");
    ASSERT_TRUE(run_until(loop, [&] { return under_way == std::min(retry, 12); }));
  }
  const Lookup other = look_up("good:1");
  EXPECT_TRUE(run_until(loop, [&] { return answers.size() == 1; }));
  EXPECT_EQ(calls, 13);
}

TEST_F(Lookups, ARetryTakesAnOlderCallsAddressesButNotItsFailure) {
  for (const int outcome : {0, EAI_AGAIN}) {
    std::array<std::atomic<bool>, 2> may_end{};
    calls = 0;
    answers.clear();
    injected.look_up = [&] {
      const auto call = static_cast<std::size_t>(calls++);
      while (!may_end.at(call)) std::this_thread::sleep_for(1ms);
      return call == 0 ? outcome : 0;
    };
    Lookup lookup;
    for (const int call : {1, 2}) {
      lookup = {};
      lookup = look_up("late:1");
      ASSERT_TRUE(run_until(loop, [&] { return calls == call; }));
    }
    const auto with_both = threads();
    may_end[0] = true;
    EXPECT_TRUE(run_until(loop, [&] { return threads() == with_both - 1; }));
    loop.poll();
    EXPECT_EQ(answers.size(), outcome == 0 ? 1U : 0U);
    may_end[1] = true;
    EXPECT_TRUE(run_until(loop, [&] { return threads() == with_both - 2 && !answers.empty(); }));
    EXPECT_EQ(answers, std::vector<std::string>{"127.0.0.1:1"});
  }
}

TEST_F(Lookups, AHungNameKeepsNoClientFromItsNextAddress) {
  start();
  Client client(loop, named("slow"), {});
  client.add_address(named("good"));
  client.connect();
  loop.advance(250ms);
  EXPECT_TRUE(run_until(loop, [&] { return client.connection() != nullptr; }));
}

TEST_F(Lookups, TheManualClockWaitsForAnInstantResolver) {
  start();
  for (int i = 0; i < 50; ++i) {
    Client client(loop, named("good"), {});
    client.connect();
    loop.advance(1min);
    ASSERT_NE(client.connection(), nullptr);
  }
}

TEST_F(Lookups, ACallbackMayDestroyItsHandleAndAHandleMayOutliveItsLoop) {
  auto own = std::make_unique<Loop>();
  const Lookup orphan(*own, "slow:1", [](auto&&...) { ADD_FAILURE(); });
  Lookup lookup;
  lookup = Lookup(*own, "good:1", [&](auto&&...) {
    lookup = {};
    own.reset();
  });
  own->run();
  EXPECT_EQ(own, nullptr);
}

TEST_F(Lookups, AnAnswerThatComesDuringAStallBeatsTheTimeout) {
  start();
  Client client(loop, named("slow"), {});
  client.connect();
  ASSERT_TRUE(run_until(loop, [&] { return under_way == 1; }));
  loop.after(0s, [&] {
    for (hanging = false; threads() > other_threads;) std::this_thread::sleep_for(1ms);
    loop.stall(11s);
  });
  EXPECT_TRUE(run_until(loop, [&] { return client.connection() != nullptr; }));
}

TEST_F(Lookups, ANamesFirstAddressThatAcceptsAndClosesIsTriedLast) {
  start();
  const Server bad(loop, {"127.0.0.2", server.address().port()},
                   {.on_open = [this](Connection& peer) { log += "bad", peer.close(); }});
  Client client(loop, named("good"), {}, {}, {.reconnect = true});
  client.connect();
  loop.advance(1s);
  EXPECT_EQ(log, "bad");
  EXPECT_EQ(opened.size(), 1U);
}

TEST_F(Lookups, ABadAddressThatIsNearDoesNotOutrunAGoodNameThatIsSlow) {
  start();
  const Server bad(loop, "0",
                   {.on_open = [this](Connection& peer) { log += "bad", peer.close(); }});
  Client client(loop, bad.address(), {}, {}, {.reconnect = true});
  client.add_address(named("slow"));
  client.connect();
  loop.advance(450ms);
  hanging = false;
  EXPECT_TRUE(run_until(loop, [&] { return opened.size() == 1; }));
  EXPECT_EQ(log, "bad");
}

TEST_F(Lookups, ARetryThatFoundNoThreadToSpareStartsOnceOneIs) {
  std::atomic<bool> busy = true;
  injected.look_up = [&] {
    const bool first = ++calls == 1;
    while (first ? hanging.load() : busy.load()) std::this_thread::sleep_for(1ms);
    return 0;
  };
  std::vector<Lookup> lookups(12);
  for (std::size_t i = 0; i < 12; ++i) {
    lookups[i] = look_up(fmt::format("name{}:1", i));
    ASSERT_TRUE(run_until(loop, [&] { return calls == static_cast<int>(i) + 1; }));
  }
  lookups[0] = {};
  lookups[0] = look_up("name0:1");
  busy = false;
  EXPECT_TRUE(run_until(loop, [&] { return answers.size() == 12; }));
}

TEST_F(Lookups, LoopsOnSeveralThreadsShareAndCancelThem) {
  std::atomic<int> answered = 0;
  std::array<std::jthread, 4> askers;
  for (std::jthread& asker : askers) {
    asker = std::jthread([&] {
      for (int round = 0; round < 100; ++round) {
        Loop own;
        const Address name = fmt::format("name{}:1", round % 3);
        const Lookup unanswered(own, "other:1", [](auto&&...) {});
        Lookup lookup(own, name, [](auto&&...) { ADD_FAILURE(); });
        lookup = Lookup(own, name, [&](auto&&...) { ++answered, own.stop(); });
        own.run_for(patience);
      }
    });
  }
  askers = {};
  EXPECT_EQ(answered, 400);
}

TEST_F(Lookups, AChildThatTakesTheLoopOverAsksAgain) {
  const Lookup lookup = look_up("slow:1");
  ASSERT_TRUE(run_until(loop, [&] { return under_way == 1; }));
  EXPECT_TRUE(passes_in_child([&] {
    hanging = false;
    EXPECT_TRUE(run_until(loop, [&] { return answers.size() == 1; }));
  }));
}

}  // namespace
}  // namespace test
