// What a loop has been doing.
#pragma once

#include <cstdint>
#include <string>
#include <tickloop/detail/format.hpp>
#include <tickloop/timer/node.hpp>

namespace tickloop {

/// How long after their deadlines timers ran. Percentiles are rounded up by at most 3.2%.
/// A plain value: any thread.
struct Lateness {
  Duration p50{};  ///< The median.
  Duration p90{};  ///< The 90th percentile.
  Duration p99{};  ///< The 99th percentile.
  Duration max{};  ///< The worst.
};

/// Totals since the loop was made or `reset_stats` was called. Printable with fmt.
/// A plain value: any thread.
struct Stats {
  std::uint64_t turns = 0;         ///< Turns of the loop.
  std::uint64_t wakeups = 0;       ///< Waits that were allowed to sleep.
  std::uint64_t events = 0;        ///< Callbacks of watchers and signals.
  std::uint64_t timers_run = 0;    ///< Callbacks of timers.
  std::uint64_t tasks_run = 0;     ///< Posted tasks.
  std::uint64_t timerfd_arms = 0;  ///< Calls of `timerfd_settime`.
  Duration busy{};                 ///< The rest of the time in runs.
  Duration idle{};                 ///< Time spent in waits that slept or spun.
  Duration longest_turn{};         ///< The longest time from one wait to the next.
  Lateness lateness{};             ///< Of the timers run.
  /// Callers of a server whose TLS handshake failed.
  std::uint64_t failed_handshakes = 0;
};

/// One line for a log. Its wording may change. Any thread. Throws `std::bad_alloc`.
[[nodiscard]] std::string to_string(const Stats& stats);

}  // namespace tickloop

template <>
struct fmt::formatter<tickloop::Stats> : tickloop::detail::TextFormatter {};
