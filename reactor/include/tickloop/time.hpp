// Parameter types that take any std::chrono duration or steady time point without overflowing.
#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <limits>
#include <ratio>
#include <stdexcept>
#include <tickloop/timer/node.hpp>
#include <type_traits>
#include <utility>

namespace tickloop {
namespace detail {

template <class Float>
constexpr Duration round_up(Float nanoseconds) {
  constexpr auto limit = static_cast<Float>(0x1p63);
  if (nanoseconds >= limit) return Duration::max();
  if (nanoseconds <= -limit) return Duration::min();
  if (!(nanoseconds < limit)) throw std::invalid_argument("a duration or time is NaN");
  const auto whole = static_cast<std::int64_t>(nanoseconds);
  return Duration(static_cast<Float>(whole) < nanoseconds ? whole + 1 : whole);
}

template <class Rep, class Period>
constexpr Duration to_nanoseconds(std::chrono::duration<Rep, Period> duration) {
  using Scale = std::ratio_divide<Period, std::nano>;
  if constexpr (std::is_integral_v<Rep> && Scale::den == 1) {
    constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max() / Scale::num;
    if (std::cmp_greater(duration.count(), most)) return Duration::max();
    if (std::cmp_less(duration.count(), -most)) return Duration::min();
    return Duration(static_cast<std::int64_t>(duration.count()) * Scale::num);
  } else {
    // A double stays one: widened, its 0.1 s would round up to 100,000,001 ns.
    using Float = std::conditional_t<std::is_floating_point_v<Rep>, std::common_type_t<Rep, double>,
                                     long double>;
    return round_up(static_cast<Float>(duration.count()) * static_cast<Float>(Scale::num) /
                    static_cast<Float>(Scale::den));
  }
}

}  // namespace detail

/// What every duration parameter and option is: any `std::chrono::duration` converts to it, rounded
/// up to nanoseconds and saturated. NaN throws `std::invalid_argument`. A plain value: any thread.
class AnyDuration {
 public:
  /// Zero.
  constexpr AnyDuration() noexcept = default;
  /// From `5s`, `1.5ms`, `hours::max()` and the like.
  template <class Rep, class Period>
  constexpr AnyDuration(std::chrono::duration<Rep, Period> duration)
      : value_(detail::to_nanoseconds(duration)) {}

  /// The value.
  [[nodiscard]] constexpr Duration get() const noexcept { return value_; }
  /// The value, implicitly.
  constexpr operator Duration() const noexcept { return value_; }

  /// Durations compare by length.
  friend constexpr auto operator<=>(const AnyDuration&, const AnyDuration&) noexcept = default;

 private:
  Duration value_{};
};

/// The same for a time point of `std::chrono::steady_clock`, in any unit.
class AnyTime {
 public:
  /// From `loop.now() + 1.5s` and the like.
  template <class Unit>
  constexpr AnyTime(std::chrono::time_point<std::chrono::steady_clock, Unit> time)
      : value_(detail::to_nanoseconds(time.time_since_epoch())) {}

  /// The value.
  [[nodiscard]] constexpr TimePoint get() const noexcept { return value_; }

 private:
  TimePoint value_;
};

/// The same for a time point of `std::chrono::system_clock`.
class AnyWallTime {
 public:
  /// From `loop.wall_now() + 1h` and the like.
  template <class Unit>
  constexpr AnyWallTime(std::chrono::time_point<std::chrono::system_clock, Unit> time)
      : value_(detail::to_nanoseconds(time.time_since_epoch())) {}

  /// The value.
  [[nodiscard]] constexpr std::chrono::sys_time<Duration> get() const noexcept { return value_; }

 private:
  std::chrono::sys_time<Duration> value_;
};

/// `time + delay`, saturated where the plain sum would overflow. Any thread. Never throws.
[[nodiscard]] constexpr TimePoint later_by(TimePoint time, AnyDuration delay) noexcept {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(time.time_since_epoch().count(), delay.get().count(), &sum)) {
    return delay.get().count() > 0 ? TimePoint::max() : TimePoint::min();
  }
  return TimePoint(Duration(sum));
}

/// What a periodic timer does when it is a whole period late, or more.
enum class Missed : std::uint8_t {
  skip,   ///< Run once, and keep the phase.
  burst,  ///< Run once for every period, one run a turn, until it has caught up.
  delay,  ///< Run once, and count the next period from now.
};

}  // namespace tickloop
