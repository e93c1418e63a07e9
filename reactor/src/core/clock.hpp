// The loop's clock: the kernel's, or a manual one.
#pragma once

#include <algorithm>
#include <chrono>
#include <tickloop/time.hpp>

namespace tickloop::detail {

class Clock {
 public:
  /// The manual clock stops here, so that a timer whose deadline saturated never runs.
  static constexpr TimePoint end_of_time = TimePoint::max() - Duration(1);

  explicit Clock(bool manual) noexcept : manual_(manual) { refresh(); }

  [[nodiscard]] bool manual() const noexcept { return manual_; }
  [[nodiscard]] TimePoint cached() const noexcept { return cached_; }
  [[nodiscard]] TimePoint read() const noexcept {
    return manual_ ? manual_time_ : std::chrono::steady_clock::now();
  }
  TimePoint refresh() noexcept { return cached_ = read(); }

  /// Moves the manual clock, never backwards.
  void move_to(TimePoint time) noexcept {
    manual_time_ = std::clamp(time, manual_time_, end_of_time);
  }

 private:
  TimePoint cached_;
  TimePoint manual_time_;
  bool manual_;
};

}  // namespace tickloop::detail
