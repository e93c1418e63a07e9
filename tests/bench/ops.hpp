// Batches of operations on timers.
#pragma once

#include <algorithm>
#include <random>

#include "subjects/subjects.hpp"

namespace bench {

/// Every timer once, in random order, with a random delay from `least` to `least + spread`.
inline std::vector<Op> shuffled_ops(std::size_t count, Duration least, Duration spread,
                                    unsigned seed) {
  std::mt19937_64 random(seed);
  std::uniform_int_distribution<std::uint32_t> delay(
      static_cast<std::uint32_t>(least / 1us), static_cast<std::uint32_t>((least + spread) / 1us));
  std::vector<Op> ops(count);
  for (std::uint32_t i = 0; i < count; ++i) ops[i] = {i, delay(random)};
  std::shuffle(ops.begin(), ops.end(), random);
  return ops;
}

}  // namespace bench
