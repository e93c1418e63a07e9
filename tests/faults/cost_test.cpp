// The promises about allocations and system calls, with and without `gather`.
#include <sys/resource.h>

#include <climits>
#include <deque>

#include "faults/inject.hpp"
#include "support/peer.hpp"

namespace test {
namespace {

class Cost : public ServerTest, public testing::WithParamInterface<bool> {
 protected:
  /// How often `action` makes the named call.
  static int count(std::string_view call, const std::function<void()>& action) {
    const Fault never(call, 0, INT_MAX);
    action();
    return never.calls();
  }
};

TEST_P(Cost, NoAcceptIsWastedOnAFewCallersAndAllComeInOneTurn) {
  start({}, {.gather = GetParam()});
  std::vector<Peer> peers(3);
  for (Peer& peer : peers) peer = Peer(server.address());
  EXPECT_EQ(count("accept4", [&] { loop.poll(); }), 3);
  EXPECT_EQ(server.size(), 3U);
}

TEST_P(Cost, TimersTasksAndEchoesAllocateNothingInTheSteadyState) {
  start({.on_data = echo}, {.idle_timeout = 1min, .heartbeat = 10s, .gather = GetParam()});
  Peer peer = connect();
  peer.received.reserve(100);
  int runs = 0;
  const auto two_pointers = [&runs, self = this] { runs += self != nullptr ? 1 : 0; };
  const auto work = [&] {
    for (int i = 0; i < 300; ++i) {
      Timer timer(loop, two_pointers);
      timer.start(500ms);
      loop.after(1s, two_pointers);
      loop.cancel(loop.every(1s, two_pointers));
      loop.post(two_pointers);
      peer.write("hello");
      loop.advance(1s);
      peer.read();
      peer.received.clear();
    }
  };
  work();
  const long before = allocations;
  work();
  EXPECT_EQ(allocations - before, 0);
  EXPECT_EQ(runs, 1800);
}

TEST_P(Cost, MovingATimerEarlierAllocatesNothingEvenTheFirstTime) {
  std::vector<Timer> timers;
  for (int i = 0; i < 10; ++i) timers.emplace_back(loop, [] {}).start(1min);
  loop.advance(1s);
  const long before = allocations;
  timers.front().start(15s);
  loop.advance(1s);
  EXPECT_EQ(allocations - before, 0);
}

TEST_P(Cost, GatheringWritesOnceToEachSubscriberHoweverManyMessagesThereAre) {
  start({}, {.gather = GetParam()});
  std::array peers{connect(), connect(), connect()};
  const auto message = std::make_shared<const std::string>(pattern(200));
  const auto publish = [&] {
    loop.post([&] {
      for (int i = 0; i < 50; ++i) server.for_each([&](Connection& c) { c.send_shared(message); });
    });
    loop.poll();
  };
  EXPECT_EQ(count("send", publish), GetParam() ? 0 : 150);
  EXPECT_EQ(count("sendmsg", publish), GetParam() ? 3 : 0);
  for (Peer& peer : peers)
    EXPECT_TRUE(peer.read_until([&] { return peer.received.size() == 20'000; }));
}

TEST_P(Cost, EightRequestsInAPacketGetOneWriteUnlessGatheringIsTurnedOff) {
  start({.on_data = echo_lines},
        GetParam() ? ConnectionOptions() : ConnectionOptions{.gather = false});
  Peer peer = connect();
  const auto ask = [&] { say(peer, "1\n2\n3\n4\n5\n6\n7\n8\n"); };
  EXPECT_EQ(count("send", ask) + count("sendmsg", ask), GetParam() ? 1 : 8);
  EXPECT_TRUE(peer.read_until("1234567812345678"));
}

TEST_P(Cost, PausingAndResumingWithinAStepMakesNoSystemCall) {
  start({.on_data =
             [](Connection& peer, Input& in) {
               peer.pause();
               echo(peer, in);
               peer.resume();
             }},
        {.gather = GetParam()});
  Peer peer = connect();
  EXPECT_EQ(count("epoll_ctl", [&] { say(peer, "hello"); }), 0);
  EXPECT_TRUE(peer.read_until("hello"));
}

TEST(Memory, AConnectionCostsLessThanTwiceAsMuchAmongManyLoopsAsOnOne) {
  constexpr std::size_t connections = 4000;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max<rlim_t>(limit.rlim_cur, connections + 500);
  if (::setrlimit(RLIMIT_NOFILE, &limit) != 0) GTEST_SKIP() << "this needs 4,500 descriptors";
  const auto bytes_over = [](std::size_t count) {
    std::deque<Loop> loops(count);
    std::deque<Server> servers;
    for (Loop& loop : loops) servers.push_back(Server::without_listener(loop, {}));
    const std::size_t before = live_bytes;
    for (std::size_t made = 0; made < connections;) {
      Pair pair;
      for (Fd* end : {&pair.near, &pair.far}) servers[made++ % count].adopt(end->release());
    }
    for (Loop& loop : loops) loop.poll();
    return live_bytes - before;
  };
  EXPECT_LT(bytes_over(64), 2 * bytes_over(1));
}

INSTANTIATE_TEST_SUITE_P(, Cost, testing::Bool(),
                         [](auto& gather) { return gather.param ? "gathered" : "direct"; });

}  // namespace
}  // namespace test
