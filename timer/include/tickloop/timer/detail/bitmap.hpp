// Which slots are occupied, so that a wheel never visits an empty one.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace tickloop::detail {

template <std::size_t Bits>
class Bitmap {
 public:
  void set(std::size_t bit) noexcept { words_[bit / 64] |= mask(bit); }
  void reset(std::size_t bit) noexcept { words_[bit / 64] &= ~mask(bit); }

  /// The first set bit in [from, to), or `to`.
  [[nodiscard]] std::size_t find(std::size_t from, std::size_t to) const noexcept {
    for (; from < to; from = (from / 64 + 1) * 64) {
      if (const std::uint64_t rest = words_[from / 64] >> (from % 64); rest != 0) {
        return std::min(from + static_cast<std::size_t>(std::countr_zero(rest)), to);
      }
    }
    return to;
  }

 private:
  static std::uint64_t mask(std::size_t bit) noexcept { return std::uint64_t{1} << (bit % 64); }

  std::array<std::uint64_t, (Bits + 63) / 64> words_{};
};

}  // namespace tickloop::detail
