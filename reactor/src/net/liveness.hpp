// When a connection is idle, and when its next heartbeat is due. Only arithmetic.
#pragma once

#include <algorithm>
#include <tickloop/time.hpp>

namespace tickloop::detail {

/// `from + span`, or never if the span is zero, which means "off".
inline TimePoint unless_off(TimePoint from, Duration span) noexcept {
  return span == Duration::zero() ? TimePoint::max() : later_by(from, span);
}

class Liveness {
 public:
  Liveness(TimePoint now, Duration idle_timeout, Duration heartbeat) noexcept
      : idle_timeout_(idle_timeout),
        heartbeat_(heartbeat),
        heard_(now),
        sent_(now),
        beat_(now),
        idle_from_(now) {}

  [[nodiscard]] Duration idle_timeout() const noexcept { return idle_timeout_; }
  void set_idle_timeout(Duration timeout) noexcept { idle_timeout_ = timeout; }
  void set_heartbeat(Duration interval) noexcept { heartbeat_ = interval; }

  void heard(TimePoint now) noexcept { heard_ = idle_from_ = now; }
  void sent(TimePoint now) noexcept { sent_ = now; }
  void beat(TimePoint now) noexcept { beat_ = now; }
  /// The peer's silence up to `time` does not count against it.
  void excuse_until(TimePoint time) noexcept { idle_from_ = std::max(idle_from_, time); }

  [[nodiscard]] TimePoint idle_at() const noexcept { return unless_off(idle_from_, idle_timeout_); }
  [[nodiscard]] TimePoint beat_at() const noexcept {
    return unless_off(std::max(std::min(heard_, sent_), beat_), heartbeat_);
  }

  /// If our own stall has made the first heartbeat of this silence late, the peer still gets its
  /// usual time to answer. Only the first: later ones must keep nobody alive.
  void allow_for_late_beat(TimePoint now) noexcept {
    if (beat_at() <= now && beat_ <= heard_ && beat_at() < idle_at())
      excuse_until(now - heartbeat_);
  }

 private:
  Duration idle_timeout_;
  Duration heartbeat_;
  TimePoint heard_;
  TimePoint sent_;
  TimePoint beat_;
  TimePoint idle_from_;
};

}  // namespace tickloop::detail
