// The bare queues, and the textbook wheel that is the baseline for the longest step.
#include <array>
#include <tickloop/timer/heap.hpp>
#include <tickloop/timer/ring.hpp>
#include <tickloop/timer/tree.hpp>
#include <tickloop/timer/wheel.hpp>
#include <utility>

#include "subjects/subjects.hpp"

namespace bench {
namespace {

template <tickloop::TimerQueue Queue>
class QueueTimers final : public Timers {
 public:
  explicit QueueTimers(std::size_t count) : nodes_(count) {}

  void start(std::span<const Op> ops) override {
    const TimePoint now = steady_now();
    for (const Op& op : ops) queue_.start(nodes_[op.timer], now + op.delay());
  }
  void stop(std::span<const Op> ops) override {
    for (const Op& op : ops) queue_.stop(nodes_[op.timer]);
  }
  bool step() override {
    const TimePoint now = steady_now();
    tickloop::Budget budget;
    while (pop_due(queue_, now, budget) != nullptr) ++fired;
    return budget.left() == 0;
  }

 private:
  std::vector<typename Queue::Node> nodes_;
  Queue queue_{steady_now()};
};

/// Linked lists in levels of 256, 64, 64 and 64 slots. It visits every tick, moves a whole slot
/// down at once, and keeps no order within a tick.
class PlainWheel final : public Timers {
 public:
  explicit PlainWheel(std::size_t count) : nodes_(count) {}

  void start(std::span<const Op> ops) override {
    const TimePoint now = steady_now();
    for (const Op& op : ops) {
      Node& node = nodes_[op.timer];
      unlink(node);
      node.tick = std::max(tick_of(now + op.delay()) + 1, cursor_ + 1);
      link(node);
    }
  }
  void stop(std::span<const Op> ops) override {
    for (const Op& op : ops) unlink(nodes_[op.timer]);
  }
  bool step() override {
    for (const std::uint64_t now = tick_of(steady_now()); cursor_ < now;) {
      ++cursor_;
      for (unsigned level = 1; level < levels && cursor_ % (1U << shift(level)) == 0; ++level) {
        while (Node* node = slot(level, cursor_)) {
          unlink(*node);
          link(*node);
        }
      }
      for (; slot(0, cursor_) != nullptr; ++fired) unlink(*slot(0, cursor_));
    }
    return false;
  }

 private:
  static constexpr unsigned levels = 4;

  struct Node {
    Node* next = nullptr;
    Node** link = nullptr;
    std::uint64_t tick = 0;
  };

  static std::uint64_t tick_of(TimePoint time) {
    return static_cast<std::uint64_t>(time.time_since_epoch().count()) >> 20U;
  }
  static unsigned shift(unsigned level) { return level == 0 ? 0 : 2 + 6 * level; }
  Node*& slot(unsigned level, std::uint64_t tick) {
    return slots_[level][(tick >> shift(level)) % (level == 0 ? 256 : 64)];
  }

  void link(Node& node) {
    unsigned level = 0;
    while (level + 1 < levels && node.tick - cursor_ >= 1U << shift(level + 1)) ++level;
    node.link = &slot(level, node.tick);
    node.next = std::exchange(*node.link, &node);
    if (node.next != nullptr) node.next->link = &node.next;
  }

  static void unlink(Node& node) {
    if (node.link == nullptr) return;
    if (node.next != nullptr) node.next->link = node.link;
    *std::exchange(node.link, nullptr) = node.next;
  }

  std::vector<Node> nodes_;
  std::array<std::array<Node*, 256>, levels> slots_{};
  std::uint64_t cursor_ = tick_of(steady_now());
};

}  // namespace

const std::vector<TimerSubject>& timer_subjects() {
  using namespace tickloop;
  static const std::vector<TimerSubject> subjects{
      {"Timer", ours.timers},
      {"libev", libev.timers},
      {"libuv", libuv.timers},
      {"libevent", libevent.timers},
      {"Asio", asio_library.timers},
      {"wheel", make<Timers, QueueTimers<TimerWheel<>>>},
      {"ring", make<Timers, QueueTimers<TimerRing<RingSearch::heap>>>},
      {"ring-step", make<Timers, QueueTimers<TimerRing<RingSearch::step>>>},
      {"heap", make<Timers, QueueTimers<TimerHeap>>},
      {"tree", make<Timers, QueueTimers<TimerTree>>},
      {"plain-wheel", make<Timers, PlainWheel>}};
  return subjects;
}

}  // namespace bench
