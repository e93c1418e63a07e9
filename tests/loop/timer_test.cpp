// One-shot timers, on the manual clock.
#include <cmath>
#include <tickloop/timer/shape.hpp>

#include "support/common.hpp"

namespace test {
namespace {

using Timers = OnManualClock;

static_assert(sizeof(Timer) <= 80);

TEST_F(Timers, RunByDeadlineAndEqualOnesInTheOrderLastStarted) {
  Timer a(loop, note("a"));
  a.start(2s);
  loop.after(2s, note("b"));
  loop.after(2s - 1ns, note("c"));
  a.start(2s);
  loop.advance(2s - 2ns);
  EXPECT_EQ(log, "");
  loop.advance(2ns);
  EXPECT_EQ(log, "cba");
}

TEST_F(Timers, APastDeadlineCountsAsNow) {
  loop.advance(1h);
  loop.at(TimePoint(30min), note("a"));
  loop.at(TimePoint::min(), note("b"));
  loop.after(-5s, note("c"));
  loop.poll();
  EXPECT_EQ(log, "abc");
}

void check_span(std::int64_t from_tick, std::int64_t ticks, bool in_callback, bool creep) {
  const Duration delay = ticks * DefaultShape::tick;
  Loop loop({.manual_clock = true});
  loop.advance(from_tick * DefaultShape::tick);
  const TimePoint deadline = loop.now() + delay;
  std::vector<TimePoint> runs;
  Timer timer(loop, [&] { runs.push_back(loop.now()); });
  if (in_callback) {
    loop.after(0s, [&] { timer.start(delay); });
    loop.poll();
  } else {
    timer.start(delay);
  }
  while (creep && loop.now() + 1ns < deadline) loop.advance((deadline - loop.now()) / 2);
  if (!creep) loop.stall(delay - 1ns);
  loop.advance(2 * delay);
  EXPECT_EQ(runs, std::vector{deadline}) << ticks << " ticks from " << from_tick;
}

TEST(TimerSpans, EachRunsOnceAtItsDeadlineAroundEveryLevelsSpan) {
  std::int64_t span = 1;
  for (const std::size_t slots : DefaultShape::slots) {
    span *= static_cast<std::int64_t>(slots);
    for (const std::int64_t from : {std::int64_t{0}, span / 2, span - 1}) {
      for (const std::int64_t ticks : {span - 1, span, span + 1, 2 * span}) {
        for (const int way : {0, 1, 2, 3}) check_span(from, ticks, way >= 2, way % 2 == 0);
      }
    }
  }
}

TEST_F(Timers, HugeDurationsSaturateAndNeverRun) {
  loop.advance(1s);
  const std::vector<AnyDuration> delays{Duration::max(),
                                        std::chrono::hours::max(),
                                        1ms * (1LL << 31),
                                        1ms * (1LL << 36),
                                        std::chrono::duration<double>(INFINITY),
                                        std::chrono::duration<std::uint64_t>::max()};
  std::vector<TimerId> ids;
  for (const AnyDuration delay : delays) {
    ids.push_back(loop.after(delay, note("once")));
    ids.push_back(loop.every(delay, note("every")));
  }
  ids.push_back(loop.at(
      std::chrono::time_point<std::chrono::steady_clock, std::chrono::hours>::max(), note("at")));
  loop.advance(24h);
  EXPECT_EQ(log, "");
  for (const TimerId id : ids) EXPECT_TRUE(loop.cancel(id));
  EXPECT_THROW(loop.after(std::chrono::duration<double>(NAN), note("")), std::invalid_argument);
}

TEST_F(Timers, TheEndOfTimeNeverComes) {
  loop.after(Duration::max(), note("never"));
  loop.advance(std::chrono::hours::max());
  loop.stall(1h);
  loop.advance(1h);
  EXPECT_EQ(log, "");
}

TEST(Durations, RoundUpAndSaturate) {
  using std::chrono::duration;
  EXPECT_EQ(AnyDuration(1.5s).get(), 1500ms);
  EXPECT_EQ(AnyDuration(duration<double>(0.1)).get(), 100ms);
  EXPECT_EQ(AnyDuration(duration<float>(3600)).get(), 1h);
  EXPECT_EQ(AnyDuration(0.1ns).get(), 1ns);
  EXPECT_EQ(AnyDuration(-1.9ns).get(), -1ns);
  EXPECT_EQ(AnyDuration(duration<int, std::pico>(1001)).get(), 2ns);
  EXPECT_EQ(AnyDuration(duration<int, std::ratio<1, 3>>(1)).get(), 333'333'334ns);
  EXPECT_EQ(AnyDuration(std::chrono::hours::min()).get(), Duration::min());
  EXPECT_EQ(AnyDuration(duration<float>(-INFINITY)).get(), Duration::min());
  EXPECT_EQ(later_by(TimePoint(-1s), Duration::min()), TimePoint::min());
  EXPECT_EQ(ConnectionOptions{.idle_timeout = std::chrono::hours::max()}.idle_timeout.get(),
            Duration::max());
}

TEST_F(Timers, WorkAfterAnEmptyWheelPassesItsWholeRange) {
  loop.advance(24h * 365);
  loop.after(10s, note("a"));
  loop.advance(10s - 1ns);
  EXPECT_EQ(log, "");
  loop.advance(1ns);
  EXPECT_EQ(log, "a");
}

TEST_F(Timers, OneDueInThisTurnCanStillBeStoppedOrMoved) {
  Timer b(loop, note("b"));
  Timer c(loop, note("c"));
  loop.after(1s, [&] {
    EXPECT_TRUE(b.stop());
    c.start(10ms);
  });
  b.start(1s);
  c.start(1s);
  loop.advance(1009ms);
  EXPECT_EQ(log, "");
  loop.advance(1h);
  EXPECT_EQ(log, "c");
  EXPECT_EQ(c.deadline(), TimePoint(1010ms));
  EXPECT_FALSE(b.stop());
}

TEST_F(Timers, OneStartedInAStepWaitsForTheNextTurn) {
  loop.after(0s, [&] { loop.after(0s, note("b")); });
  loop.after(0s, note("a"));
  loop.poll();
  EXPECT_EQ(log, "a");
  loop.poll();
  EXPECT_EQ(log, "ab");
}

TEST_F(Timers, CancelIsTrueOnlyIfItPreventedARun) {
  TimerId id;
  EXPECT_FALSE(loop.cancel(id));
  id = loop.after(1s, [&] { EXPECT_FALSE(loop.cancel(id)); });
  loop.advance(1s);
  EXPECT_FALSE(loop.cancel(TimerId()));
  const TimerId next = loop.after(1s, note("a"));  // reuses the storage
  EXPECT_FALSE(loop.cancel(id));

  Loop other;
  other.after(1s, note("b"));
  EXPECT_FALSE(other.cancel(next));
  EXPECT_TRUE(loop.cancel(next));
  EXPECT_FALSE(loop.cancel(next));
}

TEST_F(Timers, MovingKeepsTheDeadlineAndTheOrder) {
  std::vector<Timer> timers;
  for (const char* name : {"a", "b", "c", "d", "e"})
    timers.emplace_back(loop, note(name)).start(1s);
  timers.erase(timers.begin() + 1);
  Timer& same = timers[0];
  timers[0] = std::move(same);
  loop.advance(1s);
  EXPECT_EQ(log, "acde");
}

TEST_F(Timers, ACallbackMayMoveItsOwnTimer) {
  Timer second;
  Timer first(loop, [&] {
    log += "a";
    if (second.loop() == nullptr) second = std::move(first);
  });
  first.start_every(1s);
  loop.advance(3s);
  EXPECT_EQ(log, "aaa");
}

TEST_F(Timers, ACallbackMayReplaceItsOwnTimerAndGoOnUsingItsCaptures) {
  Timer timer;
  timer = Timer(loop, [&, text = std::make_unique<std::string>(100, 'x')] {
    timer = Timer(loop, note("new"));
    timer.start(1s);
    log += text->substr(0, 1);
  });
  timer.start_every(1s);
  loop.advance(5s);
  EXPECT_EQ(log, "xnew");
}

TEST_F(Timers, AnEmptyCallbackIsRefused) {
  void (*null)() = nullptr;
  EXPECT_THROW(static_cast<void>(Timer(loop, null)), std::invalid_argument);
  EXPECT_THROW(loop.after(1s, std::function<void()>()), std::invalid_argument);
  EXPECT_THROW(loop.post({}), std::invalid_argument);
  EXPECT_THROW(Task()(), std::bad_function_call);
}

TEST_F(Timers, NextDeadlineIsNeverLaterThanTheFirstTimer) {
  EXPECT_FALSE(loop.next_deadline());
  loop.after(1h, note(""));
  const TimerId id = loop.after(1s, note(""));
  EXPECT_EQ(loop.next_deadline(), TimePoint(1s));
  loop.cancel(id);
  EXPECT_EQ(loop.next_deadline(), TimePoint(1h));
}

}  // namespace
}  // namespace test
