// The shapes of a multi-level wheel.
#pragma once

#include <array>
#include <cstddef>
#include <tickloop/timer/node.hpp>

namespace tickloop {

/// The width of a lowest-level slot, and the slots in a lap of each level, lowest first.
/// A shape affects speed only: every shape holds any deadline and keeps its nanoseconds.
template <std::int64_t TickNanoseconds, std::size_t... Slots>
struct WheelShape {
  static_assert(sizeof...(Slots) > 0 && ((Slots >= 2) && ...), "a level needs two slots or more");
  static_assert((Slots + ...) <= 32768, "a wheel has at most 32,768 slots in all");
  static_assert((static_cast<double>(Slots) * ...) <= 0x1p61, "a wheel spans at most 2^61 ticks");

  static constexpr Duration tick{TickNanoseconds};
  static constexpr std::array<std::size_t, sizeof...(Slots)> slots{Slots...};
};

/// The loop's shape. Its tick of 2^20 ns, about 1 ms, turns every division into a shift.
using DefaultShape = WheelShape<1 << 20, 256, 64, 64, 64, 64>;
/// A clock face: 60 seconds, 60 minutes and 12 hours.
using ClockShape = WheelShape<1'000'000'000, 60, 60, 12>;
/// skynet's shape: 2^32 ticks of 10 ms.
using SkynetShape = WheelShape<10'000'000, 256, 64, 64, 64, 64>;

}  // namespace tickloop
