// How the library says "do this next".
#pragma once

#include <tickloop/detail/intrusive_list.hpp>

#include "loop/clock.hpp"

namespace tickloop::detail {

/// First in, first out. Unlike a zero-delay timer, an item never allocates, does not wait for the
/// loop's `resolution`, and is not counted in its statistics. Pushing a queued item does nothing.
class ReadyQueue {
 public:
  [[nodiscard]] bool empty() const noexcept { return now_.empty() && next_turn_.empty(); }
  [[nodiscard]] bool can_run() const noexcept { return !now_.empty() && budget_ > 0; }

  /// The item runs at the end of the current step, if the turn's budget allows.
  void push(ReadyItem& item) noexcept {
    if (!item.linked()) now_.push_back(item);
  }
  /// The item runs once the loop has looked at its descriptors again.
  void push_for_next_turn(ReadyItem& item) noexcept {
    if (!item.linked()) next_turn_.push_back(item);
  }

  void begin_turn() noexcept {
    budget_ = items_per_turn;
    while (ReadyItem* item = next_turn_.pop_front()) now_.push_back(*item);
  }

  /// Runs items, those that they push included, until the budget is spent or `until` has passed.
  void run(const Clock& clock, TimePoint until) {
    while (can_run()) {
      --budget_;
      now_.pop_front()->on_ready();
      if (until != TimePoint::max() && clock.read() >= until) return;
    }
  }

  void clear() noexcept {
    now_.clear();
    next_turn_.clear();
  }

 private:
  // This is enough for a full batch of events and a full step of timers to push one item each.
  static constexpr int items_per_turn = 2048;

  IntrusiveList<ReadyItem> now_;
  IntrusiveList<ReadyItem> next_turn_;
  int budget_ = 0;  // It outlasts an exception, so items that always throw starve nobody.
};

}  // namespace tickloop::detail
