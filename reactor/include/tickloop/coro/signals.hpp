// Waiting for signals.
#pragma once

#include <concepts>
#include <map>
#include <memory>
#include <tickloop/coro/detail/operation.hpp>
#include <tickloop/signal.hpp>

namespace tickloop::co {
namespace detail {

/// The signals that have come. They are counted, so that a flood needs no memory.
class SignalQueue {
 public:
  void watch(Loop& loop, int number) {
    Source& source = sources_[number];
    source.number = number;
    source.signal = Signal(loop, number, [this, &source] {
      if (source.count++ == 0) arrived_.push_back(source);
      waiters.wake_another();
    });
  }
  void close() noexcept { sources_.clear(); }

  [[nodiscard]] bool empty() const noexcept { return arrived_.empty(); }
  /// The numbers take turns, so that a flood of one does not hide another.
  int pop() noexcept {
    Source& source = *arrived_.pop_front();
    if (--source.count > 0) arrived_.push_back(source);
    return source.number;
  }

  WaitQueue waiters;

 private:
  struct Source : ListLink<Source> {
    int number = 0;
    std::uint64_t count = 0;
    Signal signal;
  };

  std::map<int, Source> sources_;
  IntrusiveList<Source> arrived_;
};

using SignalQueuePtr = std::shared_ptr<SignalQueue>;

class [[nodiscard]] SignalWait final : public QueuedOperation<int, SignalQueuePtr> {
 public:
  explicit SignalWait(const SignalQueuePtr& queue) noexcept
      : QueuedOperation(queue, queue->waiters) {}
  Outcome poll(Fiber& fiber) noexcept {
    if (state->empty() || !place.has_turn() || pauses(fiber)) return place.wait(fiber);
    return state->pop();
  }
};

}  // namespace detail

/// Catches signals for as long as it lives, as a `Signal` does, and keeps them until a coroutine
/// takes them. It neither moves nor copies.
class Signals {
 public:
  /// Catches each of these numbers. Throws what `Signal`'s constructor does.
  [[nodiscard]] Signals(Loop& loop, int number, std::same_as<int> auto... others) {
    for (const int each : {number, others...}) queue_->watch(loop, each);
  }
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;
  /// Those who are waiting then wait until they are cancelled.
  ~Signals() { queue_->close(); }

  /// Waits its turn, and gives the number of a signal that has come. If it is cancelled, it has
  /// taken none.
  auto wait() noexcept { return detail::SignalWait(queue_); }

 private:
  detail::SignalQueuePtr queue_ = std::make_shared<detail::SignalQueue>();
};

}  // namespace tickloop::co
