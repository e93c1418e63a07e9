// Timers on the wall clock and the boot clock. Real steps and suspends are tested in a virtual
// machine.
#include <poll.h>

#include <tickloop/clock_timers.hpp>

#include "support/common.hpp"

namespace test {
namespace {

using Wall = std::chrono::system_clock::time_point;
constexpr Wall midnight(24h * 20'000);

class WallClock : public OnManualClock {
 protected:
  WallClock() { loop.set_wall_clock(midnight); }

  std::vector<Duration> runs;  // Each is the time since `midnight`.
  std::uint64_t missed = 0;
  WallTimer timer{loop, [this] {
                    runs.push_back(loop.wall_now() - midnight);
                    missed += timer.missed();
                    EXPECT_LE(timer.deadline(), loop.wall_now());
                  }};
};

TEST_F(WallClock, ADailyTimerRunsAtItsHourAndAnyOffsetNamesOne) {
  timer.start_every(24h, -21h);
  EXPECT_EQ(timer.deadline(), midnight + 3h);
  loop.advance(48h);
  EXPECT_EQ(runs, (std::vector<Duration>{3h, 27h}));
  EXPECT_EQ(loop.stats().timers_run, 2U);
  EXPECT_TRUE(timer.stop());
  EXPECT_FALSE(timer.stop() || timer.active());
}

TEST_F(WallClock, SetPastItsHourItRunsAtOnceAndSetBackAMinuteItDoesNotRunAgain) {
  timer.start_every(24h, 3h);
  loop.set_wall_clock(midnight + 3h + 10s);
  loop.poll();
  loop.set_wall_clock(loop.wall_now() - 1min);
  loop.advance(25h);
  EXPECT_EQ(runs, (std::vector<Duration>{3h + 10s, 27h}));
}

TEST_F(WallClock, SetBackAYearItWaitsForTheHourOfThatDateAndAOneShotForItsOwn) {
  timer.start_every(24h, 3h);
  WallTimer once(loop, note("once"));
  once.start_at(midnight + 3h);
  loop.set_wall_clock(midnight - 24h * 365);
  loop.advance(4h);
  EXPECT_EQ(runs, std::vector<Duration>{3h - 24h * 365});
  loop.advance(24h * 365 - 1h - 1ns);
  EXPECT_EQ(log, "");
  loop.advance(1ns);
  EXPECT_EQ(log, "once");
}

TEST_F(WallClock, AStepBeforeTheStartDoesNotMoveIt) {
  loop.set_wall_clock(midnight);
  timer.start_every(1min);
  loop.advance(1min);
  EXPECT_EQ(runs, std::vector<Duration>{1min});
}

TEST_F(WallClock, AJumpOfTwoCenturiesIsOneRunThatCountsTheRest) {
  timer.start_every(1min);
  loop.set_wall_clock(midnight + 24h * 73'000);
  loop.advance(0s);
  EXPECT_EQ(runs.size(), 1U);
  EXPECT_EQ(missed, 73'000U * 24 * 60 - 1);
  loop.set_wall_clock(midnight + 1s);
  loop.advance(1min);
  EXPECT_EQ(runs.back(), 1min);
}

TEST_F(WallClock, ASuspendPassesForWallAndBootTimersButNotForSteadyOnes) {
  loop.after(1h, note("steady "));
  BootTimer lease(loop, note("boot "));
  lease.start(1h);
  BootTimer often(loop, [&] { log += fmt::format("missed {} ", often.missed()); });
  often.start_every(50min);
  timer.start_at(loop.wall_now() + 1h);
  loop.suspend(2h);
  loop.advance(0s);
  EXPECT_EQ(log, "missed 1 boot ");
  EXPECT_EQ(runs, std::vector<Duration>{2h});
  EXPECT_EQ(often.deadline(), 150min);
  often = {};
  loop.set_wall_clock(midnight);
  loop.advance(1h);
  EXPECT_EQ(log, "missed 1 boot steady ");
}

TEST_F(WallClock, ExtremeAndBadArgumentsAreSafe) {
  timer.start_at(std::chrono::sys_seconds::max());
  loop.set_wall_clock(Wall::min());
  loop.advance(24h * 365);
  loop.set_wall_clock(std::chrono::sys_seconds::max());
  loop.advance(1h);
  EXPECT_TRUE(runs.empty());
  EXPECT_THROW(timer.start_every(0s), std::invalid_argument);
  EXPECT_THROW(Loop().suspend(1s), std::logic_error);
  EXPECT_THROW(Loop().set_wall_clock(midnight), std::logic_error);
}

TEST_F(WallClock, ATimerThatThrowsOrKeepsStartingItselfStarvesNobody) {
  int calls = 0;
  WallTimer again(loop, [&] {
    again.start_at(Wall());
    if (++calls == 1) throw std::runtime_error("once");
  });
  again.start_at(Wall());
  timer.start_at(midnight);
  EXPECT_THROW(loop.poll(), std::runtime_error);
  loop.poll();
  loop.poll();
  EXPECT_EQ(runs.size(), 1U);
  EXPECT_LE(calls, 3);
}

using RealClocks = EachWake;

TEST_P(RealClocks, TimersRunNeverEarlyAlsoEmbeddedAndAfterAFork) {
  int runs = 0;
  const TimePoint start = real_time();
  WallTimer wall(loop, [&] {
    EXPECT_GE(loop.wall_now(), wall.deadline());
    ++runs;
  });
  BootTimer boot(loop, [&] {
    EXPECT_GE(real_time() - start, 30ms);
    runs += 1000;
  });
  wall.start_every(10ms);
  boot.start(30ms);
  const auto run_embedded = [&] {
    for (pollfd entry{loop.fd(), POLLIN, 0}; runs < 1003; loop.poll())
      ASSERT_EQ(::poll(&entry, 1, 30'000), 1);
  };
  EXPECT_TRUE(passes_in_child(run_embedded));
  run_embedded();
}

TEST_P(RealClocks, ACallbackMayDestroyItsTimerOrTheLoopAndAHandleMayOutliveIt) {
  const std::size_t before = open_descriptors();
  auto own = std::make_unique<Loop>(LoopOptions{.wake = GetParam()});
  BootTimer first;
  BootTimer last(*own, [] { ADD_FAILURE(); });
  first = BootTimer(*own, [&] {
    first = {};
    own.reset();
  });
  first.start(0s);
  last.start(0s);
  own->run();
  last.start(0s);
  EXPECT_FALSE(last.active() || last.loop() != nullptr);
  EXPECT_EQ(open_descriptors(), before);
}

INSTANTIATE_FOR_EACH_WAKE(RealClocks);

}  // namespace
}  // namespace test
