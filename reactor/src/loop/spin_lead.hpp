// How long before a deadline a spinning loop wakes.
#pragma once

#include <algorithm>
#include <array>
#include <tickloop/time.hpp>

namespace tickloop::detail {

/// A spin only has to cover the time that the kernel takes to wake us, so this learns that time
/// from the latest wake-ups. It is arithmetic only, and reads no clock.
class SpinLead {
 public:
  /// `most` is the option `spin`.
  explicit SpinLead(Duration most) noexcept : most_(most), learnt_(most) {}

  [[nodiscard]] Duration most() const noexcept { return most_; }

  /// The lead for a deadline that is `wait` away. A machine is slower to wake from a long sleep
  /// than from the short ones that we may have learnt from, so we always spend a 128th of the wait.
  [[nodiscard]] Duration for_wait(Duration wait) const noexcept {
    return std::min(most_, std::max(learnt_, wait / 128));
  }

  /// A sleep has ended this much later than we asked.
  void add(Duration lateness) noexcept {
    samples_[count_++ % samples_.size()] = lateness;
    if (count_ < least_samples) return;
    // The worst is left out, since the process may have had no processor, which no spin mends.
    Duration worst{};
    learnt_ = {};
    for (const Duration sample : samples_) {
      learnt_ = std::max(learnt_, std::min(worst, sample));
      worst = std::max(worst, sample);
    }
  }

  /// The lead has taken up the whole of a wait. Only a sleep can show that it is too long, so this
  /// brings it down until there is one.
  void add_sleepless(Duration wait) noexcept { add(wait / 2); }

 private:
  static constexpr std::size_t least_samples = 4;

  Duration most_;
  Duration learnt_;
  std::size_t count_ = 0;
  std::array<Duration, 24> samples_{};
};

}  // namespace tickloop::detail
