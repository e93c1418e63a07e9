// The name of a timer that a Loop or a TimerThread owns.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>

namespace tickloop {

namespace detail {
struct TimerIds;
}  // namespace detail

/// What `after`, `at` and `every` return, and `cancel` takes. No id is given out twice in a
/// process, so one that is stale, default or from another loop cancels nothing. A plain value: any
/// thread. Never throws.
class TimerId {
 public:
  /// The id of no timer.
  constexpr TimerId() noexcept = default;

  /// Whether it ever named a timer.
  constexpr explicit operator bool() const noexcept { return serial_ != 0; }
  /// Ids compare in the order in which they were given out.
  friend constexpr auto operator<=>(const TimerId&, const TimerId&) noexcept = default;

 private:
  friend detail::TimerIds;
  friend std::hash<TimerId>;

  std::uint64_t serial_ = 0;
  std::uint32_t index_ = 0;
};

}  // namespace tickloop

template <>
struct std::hash<tickloop::TimerId> {
  std::size_t operator()(const tickloop::TimerId& id) const noexcept {
    return std::hash<std::uint64_t>()(id.serial_);
  }
};
