// Puts the timers of one tick in exact order, a bounded batch at a time.
//
// Each batch is sorted into a run, and a small heap merges the runs. A million timers on one
// deadline make runs that are in order already and do not overlap, so each timer costs a constant,
// where one big heap would cost a cache miss for each of its levels.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <span>
#include <tickloop/timer/detail/cells.hpp>
#include <tickloop/timer/queue.hpp>
#include <utility>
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
    std::array<Index, max_batch> indices;  // NOLINT(*-member-init): the sort fills it
    const std::span order(indices.data(), batch.size());
    sort_latest_first(batch, order);
    Run run{batch[order.back()].key, {}};
    for (const Index index : order) {
      batch[index].entry->place = Place::run;
      cells.push(run.stack, *batch[index].entry);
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
      // The first timer was charged to the budget when it was handed out.
      budget.spend(before - run.stack.size - 1);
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
  using Index = std::uint16_t;  // It numbers the items of a batch.

  /// The most items that an insertion sort is given to put in order.
  static constexpr std::size_t small_bucket = 16;

  struct Run {
    // This is the key of the top cell's timer, even if that cell has since been set to null.
    Key head;
    Stack stack;
  };

  static bool later(const Run& a, const Run& b) noexcept { return b.head < a.head; }

  /// Fills `order` with the indices of the batch.
  static void sort_latest_first(std::span<const Item> batch, std::span<Index> order) noexcept {
    const auto latest_first = [batch](Index a, Index b) { return batch[b].key < batch[a].key; };
    std::iota(order.begin(), order.end(), Index{0});
    if (std::is_sorted(order.begin(), order.end(), latest_first)) return;
    if (std::is_sorted(order.rbegin(), order.rend(), latest_first)) {
      std::reverse(order.begin(), order.end());  // Each move between slots reverses the order.
    } else if (batch.size() <= small_bucket || distribute(batch, order) <= small_bucket) {
      // This insertion sort moves no item out of its bucket.
      for (std::size_t i = 1; i < order.size(); ++i) {
        for (std::size_t at = i; at > 0 && latest_first(order[at], order[at - 1]); --at) {
          std::swap(order[at], order[at - 1]);
        }
      }
    } else {
      std::sort(order.begin(), order.end(), latest_first);
    }
  }

  /// Orders the batch roughly, by a counting sort into buckets of equal spans of time, and returns
  /// the size of the fullest. It has no branch that depends on a deadline, whereas a comparison
  /// sort mispredicts half of its own. Without this and `Cells::pop_each`, expiring 1,000 timers
  /// takes half as long again.
  static std::size_t distribute(std::span<const Item> batch, std::span<Index> order) noexcept {
    std::int64_t earliest = batch[0].key.nanoseconds;
    std::int64_t latest = earliest;
    for (const Item& item : batch) {
      earliest = std::min(earliest, item.key.nanoseconds);
      latest = std::max(latest, item.key.nanoseconds);
    }
    const auto before_latest = [latest](std::int64_t time) {
      return static_cast<std::uint64_t>(latest) - static_cast<std::uint64_t>(time);
    };
    const std::size_t buckets = std::min(2 * std::bit_ceil(batch.size()), max_batch);
    const auto shift = std::bit_width(before_latest(earliest) / buckets);
    const auto bucket_of = [&](const Item& item) {
      return static_cast<std::size_t>(before_latest(item.key.nanoseconds) >> shift);
    };

    std::array<Index, max_batch> next;  // NOLINT(*-member-init): only the part in use is cleared
    std::fill_n(next.begin(), buckets, Index{0});
    for (const Item& item : batch) ++next[bucket_of(item)];
    Index fullest = 0;
    Index total = 0;
    for (Index& count : std::span(next).first(buckets)) {
      fullest = std::max(fullest, count);
      count = std::exchange(total, static_cast<Index>(total + count));
    }
    for (std::size_t i = 0; i < batch.size(); ++i) {
      order[next[bucket_of(batch[i])]++] = static_cast<Index>(i);
    }
    return fullest;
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
