// Makes and opens timer ids.
#pragma once

#include <atomic>
#include <tickloop/timer_id.hpp>

namespace tickloop::detail {

struct TimerIds {
  /// An id that the process has not seen before. The index is the owner's to interpret.
  static TimerId make(std::uint32_t index = 0) noexcept {
    static std::atomic<std::uint64_t> serials = 0;
    TimerId id;
    id.serial_ = serials.fetch_add(1, std::memory_order_relaxed) + 1;
    id.index_ = index;
    return id;
  }

  static std::uint32_t index(TimerId id) noexcept { return id.index_; }
};

}  // namespace tickloop::detail
