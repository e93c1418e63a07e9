// What all the timer queues have in common.
//
// A queue reads no clock and runs no callback: the caller says what time it is, and pulls out what
// is due. Timers come out by deadline, to the nanosecond, and equal deadlines in the order last
// started. A queue has no lock, so one thread uses it at a time.
//
//   struct Job : tickloop::TimerNode { int id = 0; };
//   tickloop::TimerWheel<> wheel(now);
//   wheel.start(job, now + 5s);
//   while (auto* node = tickloop::pop_due(wheel, now)) run(static_cast<Job&>(*node));
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <limits>
#include <optional>
#include <tickloop/timer/node.hpp>

namespace tickloop {

/// How much work a queue may still do in this step: about one unit for each timer that it moves or
/// hands out. Share one between calls to bound the step. Never throws.
class Budget {
 public:
  /// A budget of `units`. The default is some tens of microseconds of the queue's own work.
  explicit Budget(std::size_t units = 1024) noexcept : left_(units) {}

  /// The units not yet spent.
  [[nodiscard]] std::size_t left() const noexcept { return left_; }
  /// Uses up `units`, or all that is left.
  void spend(std::size_t units) noexcept { left_ -= std::min(units, left_); }

 private:
  std::size_t left_;
};

/// The operations of every queue. `start` and `first_due` may throw `std::bad_alloc`, and then
/// every timer keeps the deadline that it had. Nothing else throws.
template <class Queue>
concept TimerQueue = std::derived_from<typename Queue::Node, TimerNode> &&
    requires(Queue queue, const Queue view, typename Queue::Node node, TimePoint time,
             Budget budget) {
  /// Adds the node, or gives it a new deadline if it is in this queue already.
  queue.start(node, time);
  /// Takes the node out. False if it was not active.
  { queue.stop(node) } -> std::same_as<bool>;
  /// The first node that is due at `time`, left in the queue. Null if there is none, or if the
  /// budget ran out first.
  { queue.first_due(time, budget) } -> std::same_as<typename Queue::Node*>;
  /// When to call `first_due` next: never later than the first deadline, but perhaps earlier.
  /// Empty when the queue is.
  { view.next_wake() } -> std::same_as<std::optional<TimePoint>>;
  /// The number of active nodes.
  { view.size() } -> std::same_as<std::size_t>;
};

/// Takes out the first node that is due at `now`. Null if there is none or the budget ran out.
/// Throws what `first_due` throws.
template <TimerQueue Queue>
typename Queue::Node* pop_due(Queue& queue, TimePoint now, Budget& budget) {
  auto* node = queue.first_due(now, budget);
  if (node != nullptr) queue.stop(*node);
  return node;
}

/// The same, with no bound on the work.
template <TimerQueue Queue>
typename Queue::Node* pop_due(Queue& queue, TimePoint now) {
  Budget endless(std::numeric_limits<std::size_t>::max());
  return pop_due(queue, now, endless);
}

namespace detail {

/// The last part of every `first_due`: charges for `first` and returns it, if it is due.
inline TimerNode* hand_out(Entry* first, TimePoint now, Budget& budget) noexcept {
  if (first == nullptr || first->key.deadline() > now || budget.left() == 0) return nullptr;
  budget.spend(1);
  return Access::node(first);
}

}  // namespace detail
}  // namespace tickloop
