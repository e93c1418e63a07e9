// Timers that may run late, among timers that may not.
#include <deque>
#include <set>

#include "support/common.hpp"
#include "support/seeds.hpp"

namespace test {
namespace {

TEST(SlackModel, NoneIsEarlyOrLaterThanItsSlackNoneDriftsAndExactOnesKeepTheirOrder) {
  struct Entry {
    Timer timer;
    Duration slack{};
    Duration period{};
    std::optional<TimePoint> due;
    int started = 0;
  };
  for_each_seed(200, [](Random& random) {
    Loop loop({.manual_clock = true});
    std::array<Entry, 30> entries;
    int starts = 0;
    std::pair<TimePoint, int> last_exact;
    const auto act = [&] {
      Entry& entry = entries[random.below(entries.size())];
      if (random.one_in(10)) entry.timer = Timer(std::move(entry.timer));
      if (random.one_in(6)) {
        EXPECT_EQ(entry.timer.stop(), std::exchange(entry.due, std::nullopt).has_value());
        return;
      }
      if (random.one_in(3))
        entry.timer.set_slack(entry.slack = Duration(random.one_in(3) ? 0 : random.any_scale(32)));
      entry.period = random.one_in(4) ? 1ms + Duration(random.any_scale(30)) : 0ns;
      entry.due =
          std::max(entry.due.value_or(loop.now()), loop.now()) + Duration(1 + random.any_scale(30));
      entry.started = ++starts;
      entry.period == 0s ? entry.timer.start_at(*entry.due)
                         : entry.timer.start_every_at(*entry.due, entry.period,
                                                      static_cast<Missed>(random.below(3)));
    };
    for (Entry& entry : entries) {
      entry.timer = Timer(loop, [&] {
        ASSERT_EQ(entry.timer.deadline(), entry.due);
        ASSERT_GE(loop.now(), *entry.due);
        ASSERT_LE(loop.now(), *entry.due + entry.slack);
        const std::pair order(*entry.due, entry.started);
        if (entry.slack == 0s) {
          ASSERT_LT(std::exchange(last_exact, order), order);
        }
        entry.due = entry.period == 0s ? std::nullopt : std::optional(*entry.due + entry.period);
        entry.started = ++starts;
        if (random.one_in(20)) act();
      });
    }
    for (int step = 0; step < 100; ++step) {
      act();
      loop.advance(Duration(random.any_scale(27)));
      for (const Entry& entry : entries)
        ASSERT_TRUE(!entry.due || *entry.due + entry.slack > loop.now());
    }
  });
}

using Slack = OnManualClock;

TEST_F(Slack, LetsTimersShareWakeUps) {
  std::set<Duration> instants;
  std::deque<Timer> timers;
  for (int i = 1; i <= 1000; ++i) {
    timers.emplace_back(loop, [&] { instants.insert(elapsed()); }).set_slack(20ms);
    timers.back().start(i * 1ms);
  }
  loop.advance(2s);
  EXPECT_EQ(instants.size(), 60U);
  EXPECT_THROW(timers[0].set_slack(-1ns), std::invalid_argument);
  timers[0].set_slack(std::chrono::hours::max());
  timers[0].start(std::chrono::hours::max());
  EXPECT_EQ(timers[0].deadline(), TimePoint::max());
}

TEST_F(Slack, AppliesToAConnectionsTimeouts) {
  std::set<Duration> instants;
  Server server =
      Server::without_listener(loop, {.on_close = [&](auto&&...) { instants.insert(elapsed()); }},
                               {.idle_timeout = 10s, .timer_slack = 1s});
  std::array<Pair, 20> pairs;
  for (Pair& pair : pairs) {
    server.adopt(pair.near.release());
    loop.advance(1ms);
  }
  loop.advance(1min);
  ASSERT_EQ(instants.size(), 1U);
  EXPECT_GE(*instants.begin(), 10s + 19ms);
  EXPECT_LE(*instants.begin(), 11s);
}

}  // namespace
}  // namespace test
