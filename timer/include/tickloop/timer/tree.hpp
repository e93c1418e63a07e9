// A red-black tree of timers, as in nginx.
#pragma once

#include <map>
#include <tickloop/timer/queue.hpp>
#include <utility>

namespace tickloop {

/// Logarithmic in every operation, with one allocation for each active timer. It never resizes, so
/// no single call is slow. See `TimerQueue` for the operations, threads and exceptions.
class TimerTree {
  using Tree = std::map<detail::Key, detail::Entry*>;

 public:
  /// A `TimerNode` that also knows its place in the tree, so that stopping needs no search.
  class Node : public TimerNode {
    friend TimerTree;
    Tree::iterator position_{};
  };

  /// An empty tree. It has no use for the time, which it takes so that all queues are built alike.
  explicit TimerTree(TimePoint /*now*/ = {}) noexcept {}
  TimerTree(const TimerTree&) = delete;
  TimerTree& operator=(const TimerTree&) = delete;
  ~TimerTree() = default;

  void start(Node& node, TimePoint deadline) {
    detail::Entry& entry = detail::Access::entry(node);
    const detail::Key key = detail::make_key(deadline, starts_++);
    // Most new deadlines are the latest, and then the hint saves the search.
    if (node.active()) {
      auto branch = tree_.extract(node.position_);
      branch.key() = key;
      node.position_ = tree_.insert(tree_.end(), std::move(branch));
    } else {
      node.position_ = tree_.emplace_hint(tree_.end(), key, &entry);
    }
    entry.key = key;
    entry.place = detail::Place::tree;
  }

  bool stop(Node& node) noexcept {
    if (!node.active()) return false;
    tree_.erase(node.position_);
    detail::Access::entry(node).place = detail::Place::nowhere;
    return true;
  }

  Node* first_due(TimePoint now, Budget& budget) noexcept {
    if (tree_.empty()) return nullptr;
    return static_cast<Node*>(detail::hand_out(tree_.begin()->second, now, budget));
  }

  [[nodiscard]] std::optional<TimePoint> next_wake() const noexcept {
    return tree_.empty() ? std::nullopt : std::optional(tree_.begin()->first.deadline());
  }

  [[nodiscard]] std::size_t size() const noexcept { return tree_.size(); }

 private:
  Tree tree_;
  std::uint64_t starts_ = 0;
};

}  // namespace tickloop
