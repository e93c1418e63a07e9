// Checks every invariant of a wheel or a heap, slowly.
#pragma once

#include <stdexcept>
#include <tickloop/timer/heap.hpp>
#include <tickloop/timer/wheel.hpp>
#include <utility>

namespace tickloop::detail {

struct Inspector {
  template <class Queue>
  static void check(const Queue& /*has no checker*/) {}

  static void check(const TimerHeap& heap) { check_heap(heap.heap_); }

  template <class Shape>
  static void check(const TimerWheel<Shape>& wheel) {
    std::size_t timers = check_heap(wheel.heap_) + check_runs(wheel.runs_, wheel.cells_);
    for (std::size_t level = 0; level < wheel.levels; ++level) {
      for (auto i = Geometry<Shape>::bases[level]; i < Geometry<Shape>::bases[level + 1]; ++i) {
        timers += check_slot(wheel, level, i);
      }
    }
    for (std::size_t i = 0; i < wheel.fresh_count_; ++i, ++timers) {
      const Entry& entry = *wheel.fresh_[i];
      require(entry.place == Place::fresh, "a fresh timer knows that it is");
    }
    require(timers - wheel.stopped_count_ == wheel.size(), "every timer is somewhere, once");
  }

  /// The cells that the wheel has ever needed.
  template <class Shape>
  static std::size_t capacity(const TimerWheel<Shape>& wheel) {
    return wheel.cells_.blocks_.size() * Cells::block_size + wheel.heap_.items_.capacity();
  }

 private:
  static void require(bool holds, const char* invariant) {
    if (!holds) throw std::logic_error(invariant);
  }

  /// Visits the cells of a stack from the top.
  template <class Visit>
  static void walk(const Cells& cells, Stack stack, Visit visit) {
    for (; stack.size > 0; --stack.size) {
      visit(stack.top, cells[stack.top]);
      stack.top = stack.top % Cells::chunk_size == 0 ? cells.link(stack.top) : stack.top - 1;
    }
  }

  /// Visits the cells of a bag that are in use.
  template <class Visit>
  static void walk(const Cells& cells, Bag bag, Visit visit) {
    std::uint32_t count = 0;
    for (std::uint32_t top = bag.top; top != Cells::none; top = cells.link(top)) {
      const std::uint32_t first = top - top % Cells::chunk_size;
      const Cells::Chunk& chunk = cells.chunks_[top / Cells::chunk_size];
      require(chunk.in_use != 0, "a bag holds no empty chunk");
      require(chunk.below == Cells::none ||
                  cells.chunks_[chunk.below / Cells::chunk_size].above == first,
              "a bag's chunks are linked both ways");
      for (std::uint32_t cell = first; cell <= top; ++cell) {
        if ((chunk.in_use & Cells::bit(cell)) == 0) continue;
        visit(cell, cells[cell]);
        ++count;
      }
    }
    require(count == bag.size, "a bag counts its timers");
  }

  template <class Shape>
  static std::size_t check_slot(const TimerWheel<Shape>& wheel, std::size_t level, std::size_t i) {
    using G = Geometry<Shape>;
    const auto& slot = wheel.slots_[i];
    require((wheel.occupied_.find(i, i + 1) == i) == (slot.bag.size > 0), "the bitmap is right");
    if (slot.bag.size == 0) {
      require(slot.bound == TimePoint::max(), "an empty slot has no bound");
      return 0;
    }
    const Tick tick = G::tick_of(slot.bound);
    require(G::index_of(level, G::number_of(level, tick)) == i, "a bound lies inside its slot");
    require(tick >= wheel.cursor_ && tick < wheel.reach_[level], "a slot is within two laps");
    require(!wheel.settled_ || i != wheel.index_at(level, 0), "nothing is under a settled cursor");
    const auto stopped = std::span(wheel.stopped_).first(wheel.stopped_count_);
    walk(wheel.cells_, slot.bag, [&](std::uint32_t cell, const Entry* entry) {
      if (std::any_of(stopped.begin(), stopped.end(),
                      [&](auto each) { return each.cell == cell && each.slot == i; }))
        return;
      require(entry->cell == cell && entry->slot == i && entry->place == Place::slot,
              "a timer knows its cell");
      require(entry->key.deadline() >= slot.bound, "no timer is before its slot's bound");
    });
    return slot.bag.size;
  }

  static std::size_t check_runs(const Runs& runs, const Cells& cells) {
    std::size_t timers = 0;
    std::size_t used = 0;
    require(std::is_heap(runs.heap_.begin(), runs.heap_.end(), Runs::later), "the runs are a heap");
    for (const auto& run : runs.heap_) {
      used += run.stack.size;
      Key before = run.head;
      walk(cells, run.stack, [&](std::uint32_t cell, const Entry* entry) {
        if (entry == nullptr) return;
        require(entry->cell == cell && entry->place == Place::run, "a sorted timer knows its cell");
        require(!(entry->key < std::exchange(before, entry->key)), "a run is in order");
        ++timers;
      });
    }
    require(used == runs.cells(), "the runs count their cells");
    return timers;
  }

  static std::size_t check_heap(const IndexedHeap& heap) {
    for (std::size_t i = 0; i < heap.size(); ++i) {
      const auto& [key, entry] = heap.items_[i];
      require(entry->cell == i && entry->place == Place::heap, "a timer knows its index");
      require(!(key < entry->key) && !(entry->key < key), "the heap's copy of a key is current");
      require(i == 0 || heap.items_[(i - 1) / IndexedHeap::arity].key < key,
              "the heap is in order");
    }
    return heap.size();
  }
};

}  // namespace tickloop::detail
