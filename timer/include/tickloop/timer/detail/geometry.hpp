// The arithmetic of ticks, slots and laps.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <tickloop/timer/node.hpp>

namespace tickloop::detail {

using Tick = std::uint64_t;

template <std::int64_t TickNanoseconds>
struct Ticks {
  static_assert(TickNanoseconds > 0, "a tick must be at least a nanosecond");

  /// All times before the clock's epoch count as tick 0.
  static Tick tick_of(TimePoint time) noexcept {
    const std::int64_t count = time.time_since_epoch().count();
    return static_cast<Tick>(count < 0 ? 0 : count) / Tick{TickNanoseconds};
  }

  static TimePoint start_of(Tick tick) noexcept {
    return TimePoint(Duration(static_cast<std::int64_t>(tick) * TickNanoseconds));
  }
};

/// A slot's *number* counts that level's slots since tick 0, and grows for ever. Its *index* is its
/// place in the one array that holds two laps of every level.
template <class Shape>
struct Geometry : Ticks<Shape::tick.count()> {
  static constexpr std::size_t levels = Shape::slots.size();

  /// The ticks in one slot of each level. The extra last one is a whole lap of the top level.
  static constexpr auto widths = [] {
    std::array<Tick, levels + 1> result{1};
    for (std::size_t i = 0; i < levels; ++i) result[i + 1] = result[i] * Shape::slots[i];
    return result;
  }();

  /// The index of each level's first slot. The extra last one is the number of slots.
  static constexpr auto bases = [] {
    std::array<std::size_t, levels + 1> result{};
    for (std::size_t i = 0; i < levels; ++i) result[i + 1] = result[i] + 2 * Shape::slots[i];
    return result;
  }();

  static Tick number_of(std::size_t level, Tick tick) noexcept {
    if constexpr (powers_of_two) return tick >> shifts[level];
    return tick / widths[level];
  }

  static std::size_t index_of(std::size_t level, Tick number) noexcept {
    const Tick ring = 2 * Shape::slots[level];
    return bases[level] +
           static_cast<std::size_t>(powers_of_two ? number & (ring - 1) : number % ring);
  }

  /// The first tick that is past the level's current and next lap.
  static Tick reach_of(std::size_t level, Tick cursor) noexcept {
    return (number_of(level + 1, cursor) + 2) * widths[level + 1];
  }

 private:
  static constexpr bool powers_of_two = std::has_single_bit(widths.back());

  static constexpr auto shifts = [] {
    std::array<int, levels + 1> result{};
    for (std::size_t i = 0; i <= levels; ++i) result[i] = std::countr_zero(widths[i]);
    return result;
  }();
};

}  // namespace tickloop::detail
