// The single-level timer wheel: one ring of slots, each a tick wide.
//
// The slots hold the ticks after the cursor, for one lap. A heap holds all other timers: those of
// the cursor's own tick, which it puts in exact order, and those more than a lap away.
#pragma once

#include <algorithm>
#include <bit>
#include <tickloop/timer/detail/cells.hpp>
#include <tickloop/timer/detail/geometry.hpp>
#include <tickloop/timer/detail/indexed_heap.hpp>
#include <tickloop/timer/queue.hpp>
#include <vector>

namespace tickloop {

/// How a `TimerRing` finds its next occupied slot.
enum class RingSearch {
  step,  ///< Visit every tick. `next_wake` is the next tick for as long as any slot is occupied.
  heap,  ///< Keep the occupied slots in a min-heap, as Kafka does, and never visit an empty tick.
};

/// Constant-time start and stop within one lap, and a heap's costs beyond it, so choose a lap that
/// covers your usual timeouts. The default is 69 s. See `TimerQueue` for the operations, threads
/// and exceptions.
template <RingSearch Search = RingSearch::heap, std::size_t Slots = 65536,
          std::int64_t TickNanoseconds = 1 << 20>
class TimerRing {
  static_assert(std::has_single_bit(Slots), "the number of slots must be a power of two");

 public:
  using Node = TimerNode;

  /// An empty ring whose first lap begins at `now`. Throws `std::bad_alloc`.
  explicit TimerRing(TimePoint now = {})
      : slots_(Slots), marks_(marked ? Slots : 0), cursor_(Ticks::tick_of(now)) {}
  TimerRing(const TimerRing&) = delete;
  TimerRing& operator=(const TimerRing&) = delete;
  ~TimerRing() = default;

  void start(Node& node, TimePoint deadline) {
    cells_.make_room(1);
    heap_.make_room();
    if constexpr (marked) occupied_.make_room();
    stop(node);
    detail::Entry& entry = detail::Access::entry(node);
    entry.key = detail::make_key(deadline, starts_++);
    const detail::Tick tick = Ticks::tick_of(deadline);
    if (tick <= cursor_ || tick - cursor_ >= Slots) return heap_.push(entry);

    if (marked && slots_[tick % Slots].size == 0) {
      marks_[tick % Slots].key = detail::make_key(Ticks::start_of(tick), 0);
      occupied_.push(marks_[tick % Slots]);
    }
    cells_.push(slots_[tick % Slots], entry);
    entry.place = detail::Place::slot;
    ++in_slots_;
  }

  bool stop(Node& node) noexcept {
    if (!node.active()) return false;
    detail::Entry& entry = detail::Access::entry(node);
    if (entry.place == detail::Place::heap) {
      heap_.erase(entry);
    } else {
      leave_slot(entry);
    }
    return true;
  }

  Node* first_due(TimePoint now, Budget& budget) {
    for (; budget.left() > 0; budget.spend(1)) {
      if (const detail::Bag& slot = slots_[cursor_ % Slots]; slot.size > 0) {
        heap_.make_room();
        cells_.prefetch(slot, 8);
        detail::Entry& entry = *cells_[cells_.last_cell(slot)];
        leave_slot(entry);
        heap_.push(entry);
        continue;
      }
      const detail::Tick next =
          Ticks::tick_of(std::min({now, heap_.first_deadline(), next_slot_start()}));
      if (next <= cursor_) return detail::hand_out(heap_.top(), now, budget);
      cursor_ = next;
    }
    return nullptr;
  }

  [[nodiscard]] std::optional<TimePoint> next_wake() const noexcept {
    if (size() == 0) return std::nullopt;
    return std::min(heap_.first_deadline(), next_slot_start());
  }

  [[nodiscard]] std::size_t size() const noexcept { return in_slots_ + heap_.size(); }

 private:
  using Ticks = detail::Ticks<TickNanoseconds>;
  static constexpr bool marked = Search == RingSearch::heap;

  void leave_slot(detail::Entry& entry) noexcept {
    const std::size_t index = Ticks::tick_of(entry.key.deadline()) % Slots;
    cells_.erase(slots_[index], entry.cell);
    if (marked && slots_[index].size == 0) occupied_.erase(marks_[index]);
    entry.place = detail::Place::nowhere;
    --in_slots_;
  }

  /// The start of the next slot that may be occupied, the cursor's included.
  [[nodiscard]] TimePoint next_slot_start() const noexcept {
    if (marked || in_slots_ == 0) return occupied_.first_deadline();
    return Ticks::start_of(slots_[cursor_ % Slots].size > 0 ? cursor_ : cursor_ + 1);
  }

  std::vector<detail::Bag> slots_;
  std::vector<detail::Entry> marks_;  // Each stands for one slot in `occupied_`.
  detail::IndexedHeap occupied_;
  detail::IndexedHeap heap_;
  detail::Cells cells_;
  detail::Tick cursor_;
  std::size_t in_slots_ = 0;
  std::uint64_t starts_ = 0;
};

}  // namespace tickloop
