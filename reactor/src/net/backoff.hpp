// The delays between a client's attempts to connect.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <tickloop/time.hpp>

namespace tickloop::detail {

class Backoff {
 public:
  Backoff(Duration first, Duration longest)
      : first_(std::min(first, longest)), longest_(longest), delay_(first_), random_(seed()) {}

  void reset() noexcept { delay_ = first_; }

  /// A random 50% to 100% of the delay, so that clients which were dropped together do not return
  /// together. The delay then doubles.
  Duration next() noexcept {
    std::uniform_int_distribution<Duration::rep> jitter(delay_.count() - delay_.count() / 2,
                                                        delay_.count());
    delay_ += std::min(delay_, longest_ - delay_);
    return Duration(jitter(random_));
  }

 private:
  /// This differs between clients that start in the same nanosecond, and needs no call that can
  /// fail.
  [[nodiscard]] std::uint_fast32_t seed() const {
    const auto ticks = std::chrono::steady_clock::now().time_since_epoch().count();
    std::seed_seq sequence{static_cast<std::uintptr_t>(ticks),
                           reinterpret_cast<std::uintptr_t>(this),
                           static_cast<std::uintptr_t>(::getpid())};
    return std::minstd_rand(sequence)();
  }

  Duration first_;
  Duration longest_;
  Duration delay_;
  std::minstd_rand random_;
};

}  // namespace tickloop::detail
