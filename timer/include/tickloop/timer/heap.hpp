// A min-heap of timers, as in libevent.
#pragma once

#include <tickloop/timer/detail/indexed_heap.hpp>
#include <tickloop/timer/queue.hpp>

namespace tickloop {

/// Logarithmic in every operation, with nothing to tune, and `next_wake` is the first deadline
/// exactly. See `TimerQueue` for the operations, threads and exceptions.
class TimerHeap {
 public:
  using Node = TimerNode;

  /// An empty heap. It has no use for the time, which it takes so that all queues are built alike.
  explicit TimerHeap(TimePoint /*now*/ = {}) noexcept {}
  TimerHeap(const TimerHeap&) = delete;
  TimerHeap& operator=(const TimerHeap&) = delete;
  ~TimerHeap() = default;

  void start(Node& node, TimePoint deadline) {
    detail::Entry& entry = detail::Access::entry(node);
    heap_.make_room();
    entry.key = detail::make_key(deadline, starts_++);
    if (node.active()) {
      heap_.update(entry);
    } else {
      heap_.push(entry);
    }
  }

  bool stop(Node& node) noexcept {
    if (!node.active()) return false;
    heap_.erase(detail::Access::entry(node));
    return true;
  }

  Node* first_due(TimePoint now, Budget& budget) noexcept {
    return detail::hand_out(heap_.top(), now, budget);
  }

  [[nodiscard]] std::optional<TimePoint> next_wake() const noexcept {
    return size() == 0 ? std::nullopt : std::optional(heap_.first_deadline());
  }

  [[nodiscard]] std::size_t size() const noexcept { return heap_.size(); }

 private:
  friend struct detail::Inspector;

  detail::IndexedHeap heap_;
  std::uint64_t starts_ = 0;
};

}  // namespace tickloop
