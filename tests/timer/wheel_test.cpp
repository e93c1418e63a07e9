// What the multi-level wheel promises beyond the other queues.
#include <random>
#include <vector>

#include "support/seeds.hpp"
#include "timer/inspector.hpp"

namespace tickloop {
namespace {

using namespace std::chrono_literals;

/// Sleeps until each wake-up that the wheel asks for, and returns when `node` came out.
template <class Wheel>
TimePoint sleep_until_popped(Wheel& wheel, TimePoint now, const TimerNode& node, int& wakeups) {
  while (wheel.next_wake()) {
    now = std::max(now, *wheel.next_wake());
    ++wakeups;
    if (pop_due(wheel, now) == &node) return now;
  }
  return TimePoint::min();
}

TEST(Wheel, ALoneTimerCostsOneWakeUpAtEveryLevel) {
  for (const Duration delay : {Duration(5ms), Duration(10s), Duration(1h), Duration(24h * 400)}) {
    TimerNode node;
    TimerWheel<> wheel;
    wheel.start(node, TimePoint(delay));
    int wakeups = 0;
    EXPECT_EQ(sleep_until_popped(wheel, {}, node, wakeups), TimePoint(delay));
    EXPECT_EQ(wakeups, 1);
  }
}

TEST(Wheel, TheClockShapeRunsEachTimerAtExactlyItsSecond) {
  for (const int from : {0, 1, 59, 60, 61, 3599, 3600, 43'199, 43'200, 86'399, 1'000'003}) {
    constexpr std::array delays{1, 59, 60, 3599, 3600, 43'199, 50'000};
    std::array<TimerNode, delays.size()> nodes;
    const TimePoint start(from * 1s);
    TimerWheel<ClockShape> wheel(start);
    for (std::size_t i = 0; i < delays.size(); ++i) wheel.start(nodes[i], start + delays[i] * 1s);
    std::vector<int> ran_at;
    for (int second = 0; second <= 50'000; ++second) {
      while (pop_due(wheel, start + second * 1s) != nullptr) ran_at.push_back(second);
    }
    EXPECT_EQ(ran_at, std::vector(delays.begin(), delays.end())) << from;
  }
}

TEST(Wheel, SkynetsShapeIsRightAcrossTickTwoToThe32) {
  const TimePoint start(((std::int64_t{1} << 32) - 300) * 10ms);
  std::vector<TimerNode> nodes(20'000);
  TimerWheel<SkynetShape> wheel(start);
  for (std::size_t i = 0; i < nodes.size(); ++i)
    wheel.start(nodes[i], start + 10ms * static_cast<int>(i));
  for (const TimerNode& node : nodes) {
    ASSERT_EQ(pop_due(wheel, node.deadline() - 1ns), nullptr);
    ASSERT_EQ(pop_due(wheel, node.deadline()), &node);
  }
}

TEST(Wheel, AStepDoesNoMoreThanItsBudget) {
  std::vector<TimerNode> nodes(50'000);
  TimerWheel<> wheel;
  for (TimerNode& node : nodes) wheel.start(node, TimePoint(1h));
  for (const TimerNode* next = nodes.data(); wheel.size() > 0;) {
    Budget budget(100);
    const TimerNode* first = next;
    while (TimerNode* node = pop_due(wheel, TimePoint(2h), budget)) ASSERT_EQ(node, next++);
    ASSERT_LE(next - first, 100);
  }
}

TEST(Wheel, ACrowdIsSortedAheadOfTimeSoItsFirstTimerIsNotLate) {
  for (const Duration delay : {Duration(100ms), Duration(10s), Duration(1h), Duration(1h + 17s)}) {
    std::vector<TimerNode> nodes(50'000);
    TimerWheel<> wheel;
    for (TimerNode& node : nodes) wheel.start(node, TimePoint(delay));
    int steps = 0;
    for (TimePoint now; (now = std::max(now + 1us, *wheel.next_wake())) < TimePoint(delay);
         ++steps) {
      Budget budget;
      ASSERT_EQ(pop_due(wheel, now, budget), nullptr);
    }
    EXPECT_LT(steps, 400) << "it never goes back to sleep";
    Budget a_step_a_level(Budget().left() * DefaultShape::slots.size());
    EXPECT_EQ(pop_due(wheel, TimePoint(delay), a_step_a_level), nodes.data());
  }
}

TEST(Wheel, ACrowdBehindALoneTimerIsSortedAheadOfTimeToo) {
  constexpr Duration width = DefaultShape::tick * 256;
  std::vector<TimerNode> nodes(50'000);
  TimerNode lone;
  TimerWheel<> wheel;
  wheel.start(lone, TimePoint(11 * width - 1ns));
  for (TimerNode& node : nodes) wheel.start(node, TimePoint(11 * width));
  EXPECT_EQ(wheel.next_wake(), TimePoint(10 * width));
}

TEST(Wheel, ATimerDueBeforeACrowdDoesNotWaitForTheCrowdToBeMoved) {
  std::vector<TimerNode> nodes(50'000);
  TimerNode first;
  TimerWheel<> wheel;
  wheel.start(first, TimePoint(1min));
  ASSERT_EQ(pop_due(wheel, TimePoint(1min - 1ns)), nullptr);
  wheel.start(first, TimePoint(1min + 1ms));
  for (TimerNode& node : nodes) wheel.start(node, TimePoint(1h));
  Budget one_step;
  EXPECT_EQ(pop_due(wheel, TimePoint(2h), one_step), &first);
}

TEST(Wheel, APastDeadlineLosesNoTimerWhenTheBudgetRunsOutJustBeforeIt) {
  for (int i = 0; i < 200; ++i) {
    const TimePoint now(1h + 7ms * i);
    std::vector<TimerNode> sorted(300);
    std::array<TimerNode, 3> nodes;
    TimerWheel<> wheel(now);
    wheel.start(nodes[1], now + 50ms);
    wheel.start(nodes[2], now + 200ms);
    for (TimerNode& node : sorted) wheel.start(node, now + 5ms);
    ASSERT_EQ(pop_due(wheel, now + 5ms - 1ns), nullptr);
    for (TimerNode& node : sorted) wheel.stop(node);
    wheel.start(nodes[0], TimePoint());
    Budget budget(128);
    pop_due(wheel, now + 10ms, budget);
    detail::Inspector::check(wheel);
    wheel.stop(nodes[0]);
    ASSERT_EQ(pop_due(wheel, now + 100ms), &nodes[1]);
  }
}

TEST(Wheel, MemoryDoesNotGrowUnderEndlessStartAndStop) {
  std::vector<TimerNode> nodes(5000);
  TimerNode first;  // sorted and never stopped, so the stopped timers behind it are not swept away
  test::Random random(1);
  TimerWheel<> wheel;
  TimePoint now;
  const auto churn = [&] {
    for (int i = 0; i < 100; ++i) {
      for (TimerNode& node : nodes) wheel.start(node, now + 100ms + Duration(random.below(1000)));
      if (!first.active()) wheel.start(first, now + 100ms - 1ns);
      pop_due(wheel, now += 10us);  // which sorts the crowd ahead of time
      for (TimerNode& node : nodes) wheel.stop(node);
    }
    return detail::Inspector::capacity(wheel);
  };
  const std::size_t settled = churn();
  EXPECT_EQ(churn(), settled);
}

TEST(Wheel, NorBesideLongLivedTimersInTheSameSlot) {
  std::array<TimerNode, 10> lasting;
  std::vector<TimerNode> nodes(1000);
  test::Random random(1);
  TimerWheel<> wheel;
  for (TimerNode& node : lasting) wheel.start(node, TimePoint(1h));
  const auto churn = [&] {
    for (int i = 0; i < 200'000; ++i) {
      TimerNode& node = nodes[random.below(nodes.size())];
      wheel.stop(node);
      wheel.start(node, TimePoint(1h));
    }
    detail::Inspector::check(wheel);
    return detail::Inspector::capacity(wheel);
  };
  const std::size_t settled = churn();
  EXPECT_EQ(churn(), settled);
}

TEST(Wheel, ABatchComesOutInOrderHoweverItsDeadlinesAreSpread) {
  // A narrow spread gives ties, and one far timer crowds the rest into a single bucket of the sort.
  for (const std::size_t count : {16U, 17U, 500U, 1024U, 1025U}) {
    for (const Duration spread : {Duration(2), Duration(300), Duration(1ms), Duration(10s)}) {
      for (const Duration far : {0s, 10s}) {
        std::vector<TimerNode> nodes(count);
        std::vector<TimerNode*> expected;
        std::mt19937_64 random(count);
        std::uniform_int_distribution<Duration::rep> offset(0, spread.count() - 1);
        TimerWheel<> wheel;
        for (TimerNode& node : nodes) {
          wheel.start(node,
                      TimePoint(1h + (expected.empty() ? far : 0s) + Duration(offset(random))));
          expected.push_back(&node);
        }
        std::stable_sort(expected.begin(), expected.end(),
                         [](auto* a, auto* b) { return a->deadline() < b->deadline(); });
        for (TimerNode* node : expected) ASSERT_EQ(pop_due(wheel, TimePoint(2h)), node);
      }
    }
  }
}

TEST(Wheel, TransferKeepsTheOrderWhereverTheTimerIs) {
  std::array<TimerNode, 6> from;
  std::array<TimerNode, 6> to;
  constexpr std::array<Duration, 6> deadlines{0ms, 0ms, 5ms, 5ms, 1h, 1h};
  TimerWheel<> wheel;
  for (std::size_t i = 2; i < 6; ++i) wheel.start(from[i], TimePoint(deadlines[i]));
  EXPECT_EQ(pop_due(wheel, TimePoint(5ms - 1ns)), nullptr);  // sorts two of them into a run
  for (std::size_t i = 0; i < 2; ++i) wheel.start(from[i], TimePoint(deadlines[i]));
  for (std::size_t i = 6; i-- > 0;) wheel.transfer(from[i], to[i]);
  detail::Inspector::check(wheel);
  for (TimerNode& node : to) EXPECT_EQ(pop_due(wheel, TimePoint(1h)), &node);
}

TEST(Wheel, NeverReadsATimerThatHasBeenStopped) {
  TimerWheel<> wheel;
  TimerNode kept;
  std::vector<TimerNode> others(2000);
  for (TimerNode& node : others) wheel.start(node, TimePoint(std::chrono::hours(24)));
  for (const std::size_t count : {10U, 256U, 257U, 5000U}) {
    const TimePoint deadline{std::chrono::seconds(count)};
    std::vector<TimerNode> nodes(count);
    for (TimerNode& node : nodes) wheel.start(node, deadline);
    wheel.start(kept, deadline);
    ASSERT_EQ(pop_due(wheel, deadline - std::chrono::seconds(1)), nullptr);
    for (TimerNode& node : nodes) wheel.stop(node);
    nodes = std::vector<TimerNode>();
    EXPECT_EQ(wheel.size(), others.size() + 1);
    EXPECT_EQ(pop_due(wheel, deadline), &kept);
    EXPECT_EQ(pop_due(wheel, deadline), nullptr);
  }
}

TEST(Wheel, AmongFewTimersOneThatIsStoppedCostsNoWakeUp) {
  TimerWheel<> wheel;
  std::vector<TimerNode> nodes(10);
  for (TimerNode& node : nodes) wheel.start(node, TimePoint(std::chrono::hours(1)));
  wheel.start(nodes[0], TimePoint(std::chrono::seconds(1)));
  ASSERT_EQ(pop_due(wheel, TimePoint()), nullptr);
  wheel.stop(nodes[0]);
  EXPECT_EQ(wheel.next_wake(), TimePoint(std::chrono::hours(1)));
}

}  // namespace
}  // namespace tickloop
