// Periodic timers, on the manual clock.
#include "support/common.hpp"

namespace test {
namespace {

class Periodic : public OnManualClock {
 protected:
  /// Logs "now/deadline/missed" in milliseconds.
  Timer timer{loop, [this] {
                log += fmt::format("{}/{}/{} ", elapsed() / 1ms,
                                   timer.deadline().time_since_epoch() / 1ms, timer.missed());
              }};

  std::string after_a_stall(Missed missed, Duration stall) {
    timer.start_every(10ms, missed);
    loop.stall(stall);
    loop.advance(16ms);
    return log;
  }
};

TEST_F(Periodic, SlowCallbacksCauseNoDrift) {
  int runs = 0;
  TimePoint last;
  timer = Timer(loop, [&] {
    last = timer.deadline();
    loop.stall(3ms);
    if (++runs == 1000) timer.stop();
  });
  timer.start_every(10ms);
  loop.advance(1min);
  EXPECT_EQ(runs, 1000);
  EXPECT_EQ(last, TimePoint(10'000ms));
}

TEST_F(Periodic, SkipRunsOnceAndKeepsThePhase) {
  EXPECT_EQ(after_a_stall(Missed::skip, 105ms), "105/100/9 110/110/0 120/120/0 ");
  EXPECT_EQ(timer.deadline(), TimePoint(130ms));
  EXPECT_EQ(timer.missed(), 0U);
}

TEST_F(Periodic, BurstCatchesUp) {
  EXPECT_EQ(after_a_stall(Missed::burst, 35ms), "35/10/0 35/20/0 35/30/0 40/40/0 50/50/0 ");
}

TEST_F(Periodic, DelayCountsFromTheLateRun) {
  EXPECT_EQ(after_a_stall(Missed::delay, 35ms), "35/10/2 45/45/0 ");
}

TEST_F(Periodic, AFirstRunInThePastStillSetsThePhase) {
  loop.advance(25ms);
  timer.start_every_at(TimePoint(3ms), 10ms);
  loop.advance(10ms);
  EXPECT_EQ(log, "25/23/2 33/33/0 ");
  timer.start_every_at(TimePoint::min(), 1h);
  loop.poll();
  EXPECT_GT(timer.deadline(), loop.now());
}

TEST_F(Periodic, AStallEarlierInALongStepCountsToo) {
  for (int i = 0; i < 19; ++i) loop.after(10ms, [this, i] { loop.stall(i == 17 ? 95ms : 0ms); });
  timer.start_every(10ms);
  loop.advance(110ms);
  EXPECT_EQ(log, "10/100/9 110/110/0 ");
}

TEST_F(Periodic, StartMakesItRunOnceAgain) {
  timer.start_every(10ms);
  timer.start(5ms);
  loop.advance(1s);
  EXPECT_EQ(log, "5/5/0 ");
}

TEST_F(Periodic, APeriodOfZeroOrLessIsRefused) {
  EXPECT_THROW(timer.start_every(0s), std::invalid_argument);
  EXPECT_THROW(timer.start_every_at(loop.now(), -1s), std::invalid_argument);
  EXPECT_THROW(loop.every(0s, note("")), std::invalid_argument);
  EXPECT_FALSE(timer.active());
}

TEST_F(Periodic, ItCanCancelItselfStartMoreAndStillReadItsCaptures) {
  TimerId id;
  int others = 0;
  id = loop.every(1s, [&, text = std::string(100, 'x')] {
    EXPECT_TRUE(loop.cancel(id));
    for (int i = 0; i < 1000; ++i) loop.after(1s, [&] { ++others; });
    log = text;
    EXPECT_FALSE(loop.cancel(id));
  });
  loop.advance(1min);
  EXPECT_EQ(log, std::string(100, 'x'));
  EXPECT_EQ(others, 1000);
}

TEST_F(Periodic, ItKeepsItsStateAndItsScheduleThroughAnException) {
  loop.every(1s, [this, count = 0]() mutable {
    log += std::to_string(++count);
    if (count == 1) throw std::runtime_error("first");
  });
  EXPECT_THROW(loop.advance(3s), std::runtime_error);
  loop.advance(2s);
  EXPECT_EQ(log, "123");
}

}  // namespace
}  // namespace test
