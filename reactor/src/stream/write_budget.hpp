// Counts what a connection has written in the current turn.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace tickloop::detail {

/// A peer that reads as fast as we write never lets the queue grow. So a connection also counts as
/// full once it has spent this budget, and `while (!peer.full()) peer.send(chunk)` always ends.
class WriteBudget {
 public:
  /// Adds `count` bytes, and says whether the turn's total has passed `high_water` by 4 MiB.
  bool spend(std::uint32_t turn, std::size_t count, std::size_t high_water) noexcept {
    constexpr std::size_t allowance = std::size_t{4} << 20U;
    const std::size_t total = count + (turn == turn_ ? written_ : 0);
    turn_ = turn;
    written_ = static_cast<std::uint32_t>(
        std::min<std::size_t>(total, std::numeric_limits<std::uint32_t>::max()));
    return total > allowance && total - allowance > high_water;
  }

 private:
  std::uint32_t turn_ = 0;
  std::uint32_t written_ = 0;
};

}  // namespace tickloop::detail
