// The multi-level timer wheel: constant-time start and stop, exact order, and bounded steps.
//
// Invariants, with the cursor being the tick that the wheel has reached:
//  1. Each level holds two laps. A timer is filed at the lowest level whose current or next lap
//     holds its deadline. So a level's next slot always fits in the levels below, and can be
//     emptied ahead of time.
//  2. A timer in a slot is due no earlier than the slot's bound, which lies inside the slot. It may
//     be due later: pushing it back only changes its key, and it is filed again when the slot is
//     emptied.
//  3. The cursor never passes a bound. When the wheel is settled, the slots under the cursor are
//     empty, so every timer in a slot is due after the cursor's tick. Only then is one handed out.
//  4. Timers leave the slots for sorted runs. Those started at or before the cursor's tick, or past
//     the top level's reach, go in a heap instead. So do all timers while there are only a few.
//  5. The last few timers started are fresh: not yet filed. The cursor waits until they are.
//  6. Among many timers, the last few stopped still have their cells in their slots. Those point to
//     nothing that may be read, so the cursor waits until they are erased too.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <tickloop/timer/detail/bitmap.hpp>
#include <tickloop/timer/detail/cells.hpp>
#include <tickloop/timer/detail/geometry.hpp>
#include <tickloop/timer/detail/indexed_heap.hpp>
#include <tickloop/timer/detail/runs.hpp>
#include <tickloop/timer/queue.hpp>
#include <tickloop/timer/shape.hpp>
#include <utility>

namespace tickloop {

/// The queue that the loop uses. See `TimerQueue` for the operations, threads and exceptions.
/// It keeps the memory of its busiest moment, until it is destroyed. That is 8 bytes a timer,
/// or at worst 528 for one whose 63 neighbours in a slot have all been stopped.
template <class Shape = DefaultShape>
class TimerWheel {
 public:
  using Node = TimerNode;

  /// An empty wheel. Passing the current time keeps the first timers out of the slower heap.
  explicit TimerWheel(TimePoint now = {}) noexcept { move_cursor(Geometry::tick_of(now)); }
  TimerWheel(const TimerWheel&) = delete;
  TimerWheel& operator=(const TimerWheel&) = delete;
  ~TimerWheel() = default;

  void start(Node& node, TimePoint deadline) {
    Entry& entry = detail::Access::entry(node);
    if (fits_a_slot(deadline)) [[likely]] {
      if (entry.place == Place::nowhere && fresh_count_ < fresh_.size()) [[likely]]
        return add_fresh(entry, deadline);
      if (entry.place == Place::slot && deadline >= entry.key.deadline()) {
        entry.key = detail::make_key(deadline, starts_++);
        return;
      }
    }
    start_slowly(node, deadline);
  }

  bool stop(Node& node) noexcept {
    Entry& entry = detail::Access::entry(node);
    if (entry.place != Place::slot || stopped_count_ >= stopped_limit_) [[unlikely]]
      return stop_slowly(entry);
    // Erasing the cell here would store to an address that waits for the timer's cache miss, which
    // keeps the next call's miss from starting.
    stopped_[stopped_count_++] = static_cast<const Position&>(entry);
    entry.place = Place::nowhere;
    return true;
  }

  /// When nothing is due, what is left of the budget thins out crowded slots ahead of time.
  Node* first_due(TimePoint now, Budget& budget) {
    if (stopped_count_ > 0) erase_stopped();
    if (fresh_count_ > 0) file_fresh();
    if (all_in_heap()) {
      if (Geometry::tick_of(now) > cursor_) move_cursor(Geometry::tick_of(now));
      return detail::hand_out(heap_.top(), now, budget);
    }
    while (budget.left() > 0 && (settled_ || settle(now, budget)) && runs_.prune(cells_, budget)) {
      Entry* first = first_sorted();
      if (first != nullptr && Geometry::tick_of(first->key.deadline()) <= cursor_) {
        if (Node* due = detail::hand_out(first, now, budget)) return due;
      }
      // With no budget, a due timer may have been passed over, and a jump to it would go backwards.
      if (budget.left() == 0 || (!jump(now) && !thin_out(budget))) break;
    }
    return nullptr;
  }

  /// Earlier than the first deadline if a timer was stopped or pushed back, or if a crowded slot
  /// needs thinning out first. A lone timer wakes the caller once, whatever its level.
  [[nodiscard]] std::optional<TimePoint> next_wake() const noexcept {
    if (size() == 0) return std::nullopt;
    if (fresh_count_ == 0 && all_in_heap()) return heap_.first_deadline();
    TimePoint wake = std::min(heap_.first_deadline(), runs_.first_deadline());
    for (const Entry* entry : std::span(fresh_).first(fresh_count_))
      wake = std::min(wake, entry->key.deadline());
    // When no slot is in use, not searching the levels saves a tenth of a lone timer's cost.
    if (all_in_heap()) return wake;
    if (!settled_) return std::min(wake, Geometry::start_of(cursor_));
    for (std::size_t level = 0; level < levels; ++level) {
      if (const Slot* slot = first_occupied(level)) wake = std::min(wake, wake_for(level, *slot));
    }
    return wake;
  }

  [[nodiscard]] std::size_t size() const noexcept { return filed_ + fresh_count_ - stopped_count_; }

  /// How many times `start` has been called. Pass it to `started_since` later. Never throws.
  [[nodiscard]] std::uint64_t starts() const noexcept { return starts_; }
  /// Whether the node was last started after `starts` returned `mark`. This is how a step avoids
  /// running the timers that its own callbacks start. Never throws.
  [[nodiscard]] static bool started_since(const Node& node, std::uint64_t mark) noexcept {
    return detail::Access::entry(node).key.sequence >= mark;
  }

  /// Gives `to`, which must be inactive, the deadline and the place in the order that `from` had.
  /// This is how an object that holds a node is moved. Never throws.
  void transfer(Node& from, Node& to) noexcept {
    Entry& entry = detail::Access::entry(to);
    entry = detail::Access::entry(from);
    detail::Access::entry(from).place = Place::nowhere;
    if (entry.place == Place::heap) {
      heap_.update(entry);
    } else if (entry.place == Place::fresh) {
      place_in_fresh(detail::Access::entry(from)) = &entry;
    } else if (entry.place != Place::nowhere) {
      cells_[entry.cell] = &entry;
    }
  }

 private:
  friend struct detail::Inspector;
  using Entry = detail::Entry;
  using Geometry = detail::Geometry<Shape>;
  using Place = detail::Place;
  using Position = detail::Position;
  using Tick = detail::Tick;
  static constexpr std::size_t levels = Geometry::levels;
  static constexpr std::size_t batch_size = detail::Runs::max_batch;

  static constexpr std::size_t few = 4;
  // Fewer timers than this are in the cache, and a cell that lingered could cost them a wake-up.
  static constexpr std::size_t many = 1024;

  struct Slot {
    TimePoint bound = TimePoint::max();
    detail::Bag bag;
  };

  /// Whether the deadline is after the cursor's tick, and within the top level's reach.
  [[nodiscard]] bool fits_a_slot(TimePoint deadline) const noexcept {
    return static_cast<std::uint64_t>(deadline.time_since_epoch().count()) - window_begin_ <
           window_size_;
  }

  // Among many timers the cost of a call is a cache miss, and the fewer instructions and stores it
  // takes, the more of those overlap. Hence the slow paths out of line, and the two lists. With a
  // million timers, all this halves the time of a stop.

  [[gnu::noinline]] void start_slowly(Node& node, TimePoint deadline) {
    Entry& entry = detail::Access::entry(node);
    file_fresh();
    const bool fits = fits_a_slot(deadline);
    if (!fits) heap_.make_room();  // If this throws, the timer still has its old deadline.
    stop(node);
    if (fits) return add_fresh(entry, deadline);
    entry.key = detail::make_key(deadline, starts_++);
    heap_.push(entry);
    ++filed_;
  }

  [[gnu::noinline]] bool stop_slowly(Entry& entry) noexcept {
    if (entry.place == Place::nowhere) return false;
    if (entry.place == Place::slot) {
      if (stopped_count_ > 0) erase_stopped();
      erase_cell(entry);
      stopped_limit_ = filed_ > many ? stopped_.size() : 0;
    } else if (entry.place == Place::fresh) {
      place_in_fresh(entry) = fresh_[fresh_count_ - 1];
      --fresh_count_;
      entry.place = Place::nowhere;
      return true;
    } else if (entry.place == Place::run) {
      cells_[entry.cell] = nullptr;
    } else {
      heap_.erase(entry);
    }
    entry.place = Place::nowhere;
    --filed_;
    return true;
  }

  [[gnu::noinline]] void erase_stopped() noexcept {
    filed_ -= stopped_count_;
    stopped_limit_ = 0;
    for (const Position& each : std::span(stopped_).first(std::exchange(stopped_count_, 0)))
      erase_cell(each);
  }

  void erase_cell(const Position& position) noexcept {
    cells_.erase(slots_[position.slot].bag, position.cell);
    forget_if_empty(position.slot);
  }

  void add_fresh(Entry& entry, TimePoint deadline) noexcept {
    fresh_[fresh_count_++] = &entry;
    entry.key = detail::make_key(deadline, starts_++);
    entry.place = Place::fresh;
  }

  /// A search, from the newest, costs less than having every start store its index.
  Entry*& place_in_fresh(const Entry& entry) noexcept {
    std::size_t index = fresh_count_ - 1;
    while (fresh_[index] != &entry) --index;
    return fresh_[index];
  }

  [[nodiscard]] bool all_in_heap() const noexcept {
    return filed_ == heap_.size() && runs_.cells() == 0;
  }

  [[gnu::noinline]] void file_fresh() {
    // For so few timers a heap is faster than moving each through a slot and a run.
    for (; size() <= few && fresh_count_ > 0; --fresh_count_, ++filed_)
      heap_.push(*fresh_[fresh_count_ - 1]);
    while (fresh_count_ > 0) {
      runs_.make_room();  // These timers will need a run, and by then there may be no memory.
      const auto count = static_cast<std::uint32_t>(cells_.make_room(fresh_count_));
      fresh_count_ -= count;
      filed_ += count;
      for (Entry* entry : std::span(fresh_).subspan(fresh_count_, count)) {
        file(*entry, entry->key.deadline(), slot_for(Geometry::tick_of(entry->key.deadline())));
      }
    }
  }

  [[nodiscard]] std::size_t slot_for(Tick tick) const noexcept {
    // We count the levels and do not search, as random deadlines defeat branch prediction.
    std::size_t level = 0;
    for (std::size_t i = 0; i + 1 < levels; ++i) level += tick >= reach_[i] ? 1U : 0U;
    return Geometry::index_of(level, Geometry::number_of(level, tick));
  }

  void file(Entry& entry, TimePoint deadline, std::size_t index) noexcept {
    Slot& slot = slots_[index];
    entry.slot = static_cast<std::uint16_t>(index);
    entry.place = Place::slot;
    if (slot.bag.size == 0) [[unlikely]] {
      occupied_.set(index);
    }
    slot.bound = std::min(slot.bound, deadline);
    cells_.push(slot.bag, entry);
  }

  void forget_if_empty(std::size_t index) noexcept {
    if (slots_[index].bag.size > 0) return;
    slots_[index].bound = TimePoint::max();
    occupied_.reset(index);
  }

  [[nodiscard]] Entry* first_sorted() const noexcept {
    Entry* run = runs_.top(cells_);
    Entry* heap = heap_.top();
    return heap == nullptr || (run != nullptr && run->key < heap->key) ? run : heap;
  }

  static Tick number_at(std::size_t level, TimePoint time) noexcept {
    return Geometry::number_of(level, Geometry::tick_of(time));
  }

  [[nodiscard]] std::size_t index_at(std::size_t level, Tick slots_ahead) const noexcept {
    return Geometry::index_of(level, Geometry::number_of(level, cursor_) + slots_ahead);
  }

  [[nodiscard]] const Slot* first_occupied(std::size_t level) const noexcept {
    const std::size_t here = index_at(level, 0);
    const std::size_t end = Geometry::bases[level + 1];
    if (const std::size_t index = occupied_.find(here, end); index != end) return &slots_[index];
    const std::size_t wrapped = occupied_.find(Geometry::bases[level], here);
    return wrapped == here ? nullptr : &slots_[wrapped];
  }

  void move_cursor(Tick tick) noexcept {
    cursor_ = tick;
    for (std::size_t i = 0; i < levels; ++i) reach_[i] = Geometry::reach_of(i, tick);
    const Tick end = std::min(reach_.back(), Geometry::tick_of(TimePoint::max()));
    window_begin_ = (tick + 1) * Tick{Shape::tick.count()};
    window_size_ = (end - std::min(end, tick + 1)) * Tick{Shape::tick.count()};
  }

  /// Moves the cursor to the earliest bound, or to `now`. False if it is there.
  bool jump(TimePoint now) noexcept {
    if (Geometry::tick_of(now) <= cursor_) return false;
    TimePoint target = now;
    for (std::size_t level = 0; level < levels; ++level) {
      const Slot* slot = first_occupied(level);
      if (slot == nullptr) continue;
      target = std::min(target, slot->bound);
      // Emptying a crowd takes many steps, so the timers that are due before it go first.
      if (crowded(*slot) && number_at(level, slot->bound) == number_at(level, target)) {
        target = std::min({target, heap_.first_deadline(), runs_.first_deadline()});
      }
    }
    move_cursor(Geometry::tick_of(target));
    settled_ = false;
    return true;
  }

  /// Empties the slots under the cursor. False if the budget ran out first.
  bool settle(TimePoint now, Budget& budget) {
    for (std::size_t level = 0; level < levels; ++level) {
      const std::size_t index = index_at(level, 0);
      while (slots_[index].bag.size > 0) {
        if (budget.left() == 0) return false;
        // When we are behind, sorting all that is due saves visiting its ticks one by one.
        const Tick last =
            crowded(slots_[index]) ? cursor_ : std::max(cursor_, Geometry::tick_of(now));
        move_batch(index, last, budget);
      }
    }
    settled_ = true;
    return true;
  }

  /// Takes a batch off a slot: timers due by tick `last` become a run, and the rest are refiled.
  [[gnu::noinline]] void move_batch(std::size_t index, Tick last, Budget& budget) {
    detail::Bag& bag = slots_[index].bag;
    const std::size_t count =
        cells_.make_room(std::min({std::size_t{bag.size}, budget.left(), batch_size}));
    runs_.make_room();  // Nothing can fail after this, so no timer can be lost.
    budget.spend(count);

    const bool due_soon = index < Geometry::bases[std::min<std::size_t>(levels, 2)];
    // In passes, since a short loop that only loads has the most cache misses under way at once.
    std::array<detail::Runs::Item, batch_size> batch;  // NOLINT(*-member-init): filled below
    std::array<std::uint16_t, batch_size> targets;     // NOLINT(*-member-init)
    cells_.pop_each(bag, count, [&batch](std::size_t i, Entry* entry) { batch[i].entry = entry; });
    forget_if_empty(index);
    for (std::size_t i = 0; i < count; ++i) {
      batch[i].key = batch[i].entry->key;
      if (due_soon) detail::prefetch_payload(batch[i].entry);
    }
    for (std::size_t i = 0; i < count; ++i) {
      targets[i] = static_cast<std::uint16_t>(slot_for(Geometry::tick_of(batch[i].key.deadline())));
    }
    std::size_t sorted = 0;
    for (std::size_t i = 0; i < count; ++i) {
      if (const TimePoint deadline = batch[i].key.deadline(); Geometry::tick_of(deadline) <= last) {
        batch[sorted++] = batch[i];
      } else {
        file(*batch[i].entry, deadline, targets[i]);
      }
    }
    runs_.add(cells_, {batch.data(), sorted});
  }

  /// Too full to empty in one step, so waiting until it is due would make its first timer late.
  static bool crowded(const Slot& slot) noexcept { return slot.bag.size > batch_size; }

  /// The second test stops the null cells of timers that were sorted, then stopped, from piling up.
  [[nodiscard]] bool worth_sorting_early(const Slot& slot) const noexcept {
    return crowded(slot) && runs_.cells() < filed_;
  }

  /// Moves one batch ahead of time, lowest level first. False if no slot needs it.
  bool thin_out(Budget& budget) {
    if (filed_ <= batch_size) return false;
    if (const Slot* slot = first_occupied(0); slot != nullptr && worth_sorting_early(*slot)) {
      const Tick tick = Geometry::tick_of(slot->bound);
      move_batch(Geometry::index_of(0, tick), tick, budget);
      return true;
    }
    for (std::size_t level = 1; level < levels; ++level) {
      if (const std::size_t next = index_at(level, 1); crowded(slots_[next])) {
        move_batch(next, cursor_, budget);
        return true;
      }
    }
    return false;
  }

  /// When a level needs attention, given its first occupied slot.
  [[nodiscard]] TimePoint wake_for(std::size_t level, const Slot& first) const noexcept {
    if (level == 0) return worth_sorting_early(first) ? Geometry::start_of(cursor_) : first.bound;
    const Tick number = number_at(level, first.bound);
    const Tick width = Geometry::widths[level];
    if (crowded(first)) return Geometry::start_of((number - 1) * width);
    const Slot& second = slots_[Geometry::index_of(level, number + 1)];
    return crowded(second) ? Geometry::start_of(number * width) : first.bound;
  }

  Tick cursor_ = 0;
  std::array<Tick, levels> reach_{};  // Each is the first tick that its level cannot hold.
  std::uint64_t window_begin_ = 0;    // These two give `fits_a_slot` in nanoseconds.
  std::uint64_t window_size_ = 0;
  std::uint64_t starts_ = 0;
  std::size_t filed_ = 0;  // This leaves out the fresh timers, and counts the stopped ones' cells.
  bool settled_ = true;
  std::size_t fresh_count_ = 0;
  std::size_t stopped_count_ = 0;
  std::size_t stopped_limit_ = 0;  // It is zero until a stop finds that there are many timers.
  std::array<Entry*, 128> fresh_{};
  std::array<Position, 256> stopped_{};
  detail::Cells cells_;
  detail::Runs runs_;
  detail::IndexedHeap heap_;
  detail::Bitmap<Geometry::bases.back()> occupied_;
  std::array<Slot, Geometry::bases.back()> slots_{};
};

}  // namespace tickloop
