// Puts the timers of one tick in exact order, a bounded batch at a time.
//
// Each batch is sorted into a run, and a small heap merges the runs. A million timers on one
// deadline make runs that are in order already and do not overlap, so each timer costs a constant,
// where one big heap would cost a cache miss for each of its levels.
#pragma once

#include <algorithm>
#include <span>
#include <tickloop/timer/detail/cells.hpp>
#include <tickloop/timer/queue.hpp>
#include <vector>

namespace tickloop::detail {

/// A timer is taken out of a run by setting its cell to null, which keeps the others in order.
class Runs {
 public:
  static constexpr std::size_t max_batch = 1024;

  struct Item {
    Key key;
    Entry* entry;
  };

  /// The cells in use, null ones included.
  [[nodiscard]] std::size_t cells() const noexcept { return cells_; }

  /// A lower bound on the deadlines in all runs.
  [[nodiscard]] TimePoint first_deadline() const noexcept {
    return heap_.empty() ? TimePoint::max() : heap_[0].head.deadline();
  }

  /// Makes sure that the next `add` cannot fail, given free chunks for the batch.
  void make_room() {
    if (heap_.size() == heap_.capacity()) heap_.reserve(2 * heap_.size() + 16);
  }

  void add(Cells& cells, std::span<Item> batch) {
    if (batch.empty()) return;
    sort_latest_first(batch);
    Run run{batch.back().key, {}};
    for (const Item& item : batch) {
      item.entry->place = Place::run;
      cells.push(run.stack, *item.entry);
    }
    cells_ += batch.size();
    heap_.push_back(run);
    std::push_heap(heap_.begin(), heap_.end(), later);
  }

  /// Drops null cells until `top` is right. False if the budget ran out first.
  bool prune(Cells& cells, Budget& budget) noexcept {
    while (!heap_.empty() && top(cells) == nullptr) {
      if (budget.left() == 0) return false;
      Run& run = heap_[0];
      const std::uint32_t before = run.stack.size;
      do {
        cells.pop(run.stack);
        cells.prefetch(run.stack, 24);
      } while (run.stack.size > 0 && top(cells) == nullptr);
      cells_ -= before - run.stack.size;
      budget.spend(before - run.stack.size - 1);  // the first was paid for when it was handed out
      if (run.stack.size > 0) {
        run.head = top(cells)->key;
      } else {
        run = heap_.back();
        heap_.pop_back();
      }
      if (heap_.size() > 1) sink_top();
    }
    return true;
  }

  [[nodiscard]] Entry* top(const Cells& cells) const noexcept {
    return heap_.empty() ? nullptr : cells[heap_[0].stack.top];
  }

 private:
  friend struct Inspector;

  struct Run {
    Key head;  // the key of the top cell's timer, even if that cell has since been set to null
    Stack stack;
  };

  static bool later(const Run& a, const Run& b) noexcept { return b.head < a.head; }

  static void sort_latest_first(std::span<Item> batch) noexcept {
    const auto latest_first = [](const Item& a, const Item& b) { return b.key < a.key; };
    if (std::is_sorted(batch.begin(), batch.end(), latest_first)) return;
    if (std::is_sorted(batch.rbegin(), batch.rend(), latest_first)) {
      std::reverse(batch.begin(), batch.end());  // each move between slots reverses the order
    } else {
      std::sort(batch.begin(), batch.end(), latest_first);
    }
  }

  void sink_top() noexcept {
    for (std::size_t at = 0, child = 1; child < heap_.size(); at = child, child = 2 * at + 1) {
      if (child + 1 < heap_.size() && later(heap_[child], heap_[child + 1])) ++child;
      if (!later(heap_[at], heap_[child])) return;
      std::swap(heap_[at], heap_[child]);
    }
  }

  std::vector<Run> heap_;
  std::size_t cells_ = 0;
};

}  // namespace tickloop::detail
