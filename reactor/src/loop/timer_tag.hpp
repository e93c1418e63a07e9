// What kind of timer a node is, packed into the one spare byte that a node has.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <tickloop/time.hpp>

namespace tickloop::detail {

/// Rounds `deadline` up to a multiple of the largest power of two within `slack`. Timers with like
/// slack then fall due together, and share a wake-up.
inline TimePoint with_slack(TimePoint deadline, Duration slack) noexcept {
  if (slack <= Duration(1)) return deadline;
  const std::uint64_t mask = std::bit_floor(static_cast<std::uint64_t>(slack.count())) - 1;
  const auto bits = static_cast<std::uint64_t>(deadline.time_since_epoch().count());
  return later_by(deadline, Duration(static_cast<std::int64_t>(-bits & mask)));
}

/// The low two bits are zero for a timer that runs once, and otherwise give its `Missed`. The high
/// six are the logarithm of its slack, or all ones if the loop owns it. So the usual timer has a
/// tag of zero, and one test keeps it on the fast path.
class TimerTag {
 public:
  explicit TimerTag(const TimerNode& node) noexcept : bits_(Access::entry(node).tag) {}

  [[nodiscard]] bool plain() const noexcept { return bits_ == 0; }
  [[nodiscard]] bool periodic() const noexcept { return (bits_ & 3U) != 0; }
  [[nodiscard]] Missed missed() const noexcept { return static_cast<Missed>((bits_ & 3U) - 1); }
  [[nodiscard]] bool owned() const noexcept { return high() == owned_mark; }
  [[nodiscard]] bool has_slack() const noexcept { return high() != 0 && !owned(); }
  [[nodiscard]] Duration slack() const noexcept {
    return Duration(has_slack() ? std::int64_t{1} << high() : 0);
  }

  static void set_repeat(TimerNode& node, std::optional<Missed> missed) noexcept {
    set(node, TimerTag(node).high(), missed ? static_cast<unsigned>(*missed) + 1 : 0);
  }
  static void set_owned(TimerNode& node) noexcept { set(node, owned_mark, 0); }
  static void set_slack(TimerNode& node, Duration slack) noexcept {
    const auto width = std::bit_width(static_cast<std::uint64_t>(slack.count()) | 1U);
    set(node, static_cast<unsigned>(width) - 1, TimerTag(node).bits_ & 3U);
  }

 private:
  static constexpr unsigned owned_mark = 63;

  [[nodiscard]] unsigned high() const noexcept { return bits_ >> 2U; }
  static void set(TimerNode& node, unsigned high, unsigned low) noexcept {
    Access::entry(node).tag = static_cast<std::uint8_t>(high << 2U | low);
  }

  unsigned bits_;
};

}  // namespace tickloop::detail
