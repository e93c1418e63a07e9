// An event and a semaphore, for the coroutines of one loop.
#pragma once

#include <memory>
#include <tickloop/coro/detail/operation.hpp>

namespace tickloop::co {
namespace detail {

/// An event is a count of zero or one.
struct Counter {
  std::size_t count = 0;
  WaitQueue waiters;
};

using CounterPtr = std::shared_ptr<Counter>;

class [[nodiscard]] EventWait final : public QueuedOperation<void, CounterPtr> {
 public:
  explicit EventWait(const CounterPtr& event) noexcept : QueuedOperation(event, event->waiters) {}
  Outcome poll(Fiber& fiber) noexcept {
    was_set_ = was_set_ || state->count > 0 || place.released();
    if (!was_set_ || pauses(fiber)) return place.wait(fiber);
    return std::monostate();
  }

 private:
  bool was_set_ = false;
};

class Acquire;

}  // namespace detail

/// A flag that coroutines can wait for. If it is destroyed, they wait until they are cancelled. It
/// neither moves nor copies.
class Event {
 public:
  /// An event that is not set. Throws `std::bad_alloc`.
  Event() = default;
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() = default;

  /// Lets all who are waiting go on, in order, even if `reset` is called before they have run.
  void set() noexcept {
    state_->count = 1;
    state_->waiters.release_all();
  }
  /// Makes later waits wait again.
  void reset() noexcept { state_->count = 0; }
  /// Waits until the event is set. Cancelling it has no effect on the event.
  auto wait() noexcept { return detail::EventWait(state_); }

 private:
  detail::CounterPtr state_ = std::make_shared<detail::Counter>();
};

/// Limits how many coroutines do something at once. If it is destroyed, its waiters wait until they
/// are cancelled. It neither moves nor copies.
class Semaphore {
 public:
  /// Its destructor gives it back. It moves and does not copy, and may outlive the semaphore.
  class [[nodiscard("the permit is given back when it is destroyed")]] Permit {
   public:
    /// Holds nothing, as one does after a move.
    Permit() noexcept = default;
    Permit(Permit &&) noexcept = default;
    Permit& operator=(Permit&& other) noexcept {
      Permit taken(std::move(other));
      std::swap(state_, taken.state_);
      return *this;
    }
    ~Permit() {
      if (!state_) return;
      ++state_->count;
      state_->waiters.wake_another();
    }

   private:
    friend detail::Acquire;
    explicit Permit(detail::CounterPtr state) noexcept : state_(std::move(state)) {
      --state_->count;
    }

    detail::CounterPtr state_;
  };

  /// Has `count` permits. Throws `std::bad_alloc`.
  explicit Semaphore(std::size_t count) { state_->count = count; }
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;
  ~Semaphore() = default;

  /// Waits its turn, and gives a `Permit`. If it is cancelled it has taken none.
  inline auto acquire() noexcept;

 private:
  detail::CounterPtr state_ = std::make_shared<detail::Counter>();
};

class [[nodiscard]] detail::Acquire final : public QueuedOperation<Semaphore::Permit, CounterPtr> {
 public:
  explicit Acquire(const CounterPtr& semaphore) noexcept
      : QueuedOperation(semaphore, semaphore->waiters) {}
  Outcome poll(Fiber& fiber) noexcept {
    if (state->count == 0 || !place.has_turn() || pauses(fiber)) return place.wait(fiber);
    return Semaphore::Permit(state);
  }
};

inline auto Semaphore::acquire() noexcept { return detail::Acquire(state_); }

}  // namespace tickloop::co
