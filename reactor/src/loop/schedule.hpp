// When a periodic timer runs.
#pragma once

#include <cstdint>
#include <tickloop/time.hpp>

namespace tickloop::detail {

struct Beat {
  TimePoint deadline;         // This belongs to the run that happens now.
  std::uint64_t skipped = 0;  // So many runs were left out before it.
  TimePoint next;
};

/// For a timer that was due at `due` and runs at `now`, which is no earlier.
inline Beat next_beat(TimePoint due, Duration period, Missed missed, TimePoint now) noexcept {
  // Unsigned, since the distance from TimePoint::min() does not fit in a Duration.
  const auto bits = [](Duration duration) { return static_cast<std::uint64_t>(duration.count()); };
  const std::uint64_t behind = bits(now.time_since_epoch()) - bits(due.time_since_epoch());
  if (behind < bits(period) || missed == Missed::burst) return {due, 0, later_by(due, period)};
  const std::uint64_t skipped = behind / bits(period);
  if (missed == Missed::delay) return {due, skipped, later_by(now, period)};
  const TimePoint latest = now - Duration(static_cast<std::int64_t>(behind % bits(period)));
  return {latest, skipped, later_by(latest, period)};
}

}  // namespace tickloop::detail
