// Printing a loop's statistics.
#include <tickloop/stats.hpp>

namespace tickloop {
namespace {

std::string in_best_unit(Duration duration) {
  const auto nanoseconds = static_cast<double>(duration.count());
  if (nanoseconds < 1e6) return fmt::format("{:.1f} us", nanoseconds / 1e3);
  if (nanoseconds < 1e9) return fmt::format("{:.1f} ms", nanoseconds / 1e6);
  return fmt::format("{:.1f} s", nanoseconds / 1e9);
}

}  // namespace

std::string to_string(const Stats& stats) {
  const Lateness& late = stats.lateness;
  return fmt::format(
      "turns {}, wake-ups {}, events {}, timers {}, tasks {}, timerfd arms {}; "
      "busy {}, idle {}, longest turn {}; lateness p50 {}, p90 {}, p99 {}, max {}; "
      "failed handshakes {}",
      stats.turns, stats.wakeups, stats.events, stats.timers_run, stats.tasks_run,
      stats.timerfd_arms, in_best_unit(stats.busy), in_best_unit(stats.idle),
      in_best_unit(stats.longest_turn), in_best_unit(late.p50), in_best_unit(late.p90),
      in_best_unit(late.p99), in_best_unit(late.max), stats.failed_handshakes);
}

}  // namespace tickloop
