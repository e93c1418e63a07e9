// What every queue promises, by example and against a std::multimap.
#include <map>
#include <tickloop/timer/ring.hpp>
#include <tickloop/timer/tree.hpp>
#include <vector>

#include "support/seeds.hpp"
#include "timer/inspector.hpp"

namespace tickloop {
namespace {

using namespace std::chrono_literals;

/// `Bits` is the scale of the random durations, chosen to reach past the queue's span.
template <TimerQueue Q, int Bits>
struct Subject {
  using Queue = Q;
  static constexpr int bits = Bits;
};

using Subjects = testing::Types<
    Subject<TimerWheel<>, 54>, Subject<TimerWheel<ClockShape>, 48>,
    Subject<TimerWheel<SkynetShape>, 56>, Subject<TimerWheel<WheelShape<1, 2, 2, 2>>, 6>,
    Subject<TimerWheel<WheelShape<7, 3, 5>>, 10>, Subject<TimerWheel<WheelShape<4, 4>>, 7>,
    Subject<TimerHeap, 30>, Subject<TimerTree, 30>, Subject<TimerRing<>, 38>,
    Subject<TimerRing<RingSearch::heap, 8, 10>, 10>,
    Subject<TimerRing<RingSearch::step, 8, 10>, 10>>;

template <class S>
class AnyQueue : public testing::Test {
 protected:
  std::array<typename S::Queue::Node, 3> nodes;
  typename S::Queue queue;
};
TYPED_TEST_SUITE(AnyQueue, Subjects);

TYPED_TEST(AnyQueue, HandsOutATimerAtItsNanosecondAndNotBefore) {
  auto& [node, unused, spare] = this->nodes;
  EXPECT_FALSE(this->queue.next_wake());
  this->queue.start(node, TimePoint(1'234'567ns));
  EXPECT_EQ(pop_due(this->queue, TimePoint(1'234'566ns)), nullptr);
  EXPECT_EQ(pop_due(this->queue, TimePoint(1'234'567ns)), &node);
  EXPECT_FALSE(node.active());
  EXPECT_FALSE(this->queue.stop(node));
}

TYPED_TEST(AnyQueue, HoldsTheFirstAndLastTimesThereAre) {
  auto& [last, first, zero] = this->nodes;
  this->queue.start(last, TimePoint::max());
  this->queue.start(zero, TimePoint());
  this->queue.start(first, TimePoint::min());
  EXPECT_EQ(pop_due(this->queue, TimePoint()), &first);
  EXPECT_EQ(pop_due(this->queue, TimePoint()), &zero);
  EXPECT_EQ(pop_due(this->queue, TimePoint::max() - 1ns), nullptr);
  EXPECT_EQ(pop_due(this->queue, TimePoint::max()), &last);
}

template <class S>
class Model {
 public:
  Model(test::Random& random, std::size_t timers)
      : random_(random), now_(Duration(random.any_scale(S::bits))), nodes_(timers), queue_(now_) {}

  void step() {
    Node& node = nodes_[random_.below(nodes_.size())];
    const int choice = random_.below(100);
    if (choice < 55) {
      start(node, any_deadline(node));
    } else if (choice < 70) {
      ASSERT_EQ(queue_.stop(node), forget(node));
    } else if (random_.below(nodes_.size()) < 100) {
      move_time();
      drain();
    }
    ASSERT_EQ(queue_.size(), model_.size());
    ASSERT_EQ(queue_.next_wake().has_value(), !model_.empty());
    if (!model_.empty()) {
      ASSERT_LE(*queue_.next_wake(), model_.begin()->first);
    }
  }

  /// Crowds a few slots, so that they take several steps to move.
  void crowd() {
    const TimePoint base = now_ + Duration(random_.any_scale(S::bits));
    const std::int64_t spread = 1 + random_.any_scale(S::bits / 2);
    for (Node& node : nodes_) start(node, base + Duration(random_.below(spread)));
  }

  void check() const { detail::Inspector::check(queue_); }

 private:
  struct Node : S::Queue::Node {
    std::optional<typename std::multimap<TimePoint, Node*>::iterator> entry;
  };

  TimePoint any_deadline(const Node& node) {
    const Duration span(random_.any_scale(S::bits));
    const int kind = random_.below(10);
    if (kind == 0) return now_ - span;
    if (kind == 1) return nodes_[random_.below(nodes_.size())].deadline();
    return kind == 2 && node.deadline() < now_ + 1h ? node.deadline() + span : now_ + span;
  }

  void start(Node& node, TimePoint deadline) {
    forget(node);
    node.entry = model_.emplace(deadline, &node);
    queue_.start(node, deadline);
  }

  bool forget(Node& node) {
    if (node.entry) model_.erase(*node.entry);
    return std::exchange(node.entry, std::nullopt).has_value();
  }

  void move_time() {
    if (random_.one_in(2) && queue_.next_wake()) {
      now_ = std::max(now_, *queue_.next_wake());
    } else {
      now_ += Duration(random_.any_scale(random_.one_in(200) ? S::bits : S::bits / 2));
    }
  }

  /// Sometimes stops half way, as a loop does when its budget runs out.
  void drain() {
    Budget budget(random_.one_in(2) ? 1 + static_cast<std::size_t>(random_.any_scale(11))
                                    : 1'000'000);
    while (auto* node = static_cast<Node*>(pop_due(queue_, now_, budget))) {
      ASSERT_FALSE(model_.empty());
      ASSERT_EQ(node, model_.begin()->second);
      ASSERT_LE(node->deadline(), now_);
      forget(*node);
      if (random_.one_in(50)) return;
    }
    if (budget.left() > 0 && !model_.empty()) {
      ASSERT_GT(model_.begin()->first, now_);
      ASSERT_GT(*queue_.next_wake(), now_) << "the caller would spin";
    }
  }

  test::Random& random_;
  TimePoint now_;
  std::vector<Node> nodes_;
  std::multimap<TimePoint, Node*> model_;
  typename S::Queue queue_;
};

TYPED_TEST(AnyQueue, MatchesAMultimap) {
  test::for_each_seed(20, [](test::Random& random) {
    Model<TypeParam> model(random, 1 + random.below(100U));
    for (int i = 0; i < 3000 && !testing::Test::HasFailure(); ++i) {
      model.step();
      if (i % 16 == 0) model.check();
    }
  });
}

TYPED_TEST(AnyQueue, MatchesAMultimapWhenSlotsAreCrowded) {
  test::for_each_seed(6, [](test::Random& random) {
    Model<TypeParam> model(random, 4000);
    for (int i = 0; i < 20'000 && !testing::Test::HasFailure(); ++i) {
      if (i % 5000 == 0) model.crowd();
      model.step();
      if (i % 256 == 0) model.check();
    }
  });
}

TEST(TimerRing, WithAHeapOfSlotsNeverVisitsAnEmptyTick) {
  TimerNode node;
  TimerRing<RingSearch::heap> skipping;
  skipping.start(node, TimePoint(60s));
  Budget budget(4);
  EXPECT_EQ(pop_due(skipping, TimePoint(60s), budget), &node);

  TimerRing<RingSearch::step> stepping;
  stepping.start(node, TimePoint(60s));
  budget = Budget(50'000);
  EXPECT_EQ(pop_due(stepping, TimePoint(60s), budget), nullptr);
  EXPECT_EQ(pop_due(stepping, TimePoint(60s)), &node);
}

}  // namespace
}  // namespace tickloop
