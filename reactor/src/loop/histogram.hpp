// Percentiles of durations, in constant space and constant time a sample.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <tickloop/timer/node.hpp>

namespace tickloop::detail {

/// Each power of two is cut into 32 buckets.
class Histogram {
 public:
  void add(Duration sample) noexcept {
    const auto value = static_cast<std::uint64_t>(sample.count());
    const auto shift = static_cast<unsigned>(std::bit_width(value | steps)) - (step_bits + 1);
    ++buckets_[shift * steps + (value >> shift)];
    ++count_;
    max_ = std::max(max_, sample);
  }

  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }
  [[nodiscard]] Duration max() const noexcept { return max_; }

  [[nodiscard]] Duration percentile(std::uint64_t percent) const noexcept {
    const std::uint64_t rank = (count_ * percent + 99) / 100;
    std::size_t index = 0;
    for (std::uint64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++index];
    const std::size_t shift = std::max<std::size_t>(index / steps, 1) - 1;
    const std::uint64_t top = ((index - shift * steps + 1) << shift) - 1;
    return std::min(max_, Duration(static_cast<std::int64_t>(top)));
  }

 private:
  static constexpr unsigned step_bits = 5;
  static constexpr std::uint64_t steps = 1U << step_bits;

  std::uint64_t count_ = 0;
  Duration max_{};
  std::array<std::uint64_t, (64 - step_bits) * steps> buckets_{};
};

}  // namespace tickloop::detail
