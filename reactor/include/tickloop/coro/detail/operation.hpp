// What an operation is, and how it is awaited.
#pragma once

#include <functional>
#include <optional>
#include <tickloop/coro/detail/fiber.hpp>
#include <type_traits>
#include <variant>

namespace tickloop::co::detail {

/// A result in a form that a variant, a tuple or an optional can hold.
template <class T>
using Value =
    std::conditional_t<std::is_void_v<T>, std::monostate,
                       std::conditional_t<std::is_reference_v<T>,
                                          std::reference_wrapper<std::remove_reference_t<T>>, T>>;

/// The base of everything that can be awaited, coroutines aside. A derived class has
///
///     Outcome poll(Fiber& fiber);
///
/// which takes effect and gives the result, or throws, or else sees to it that the fiber is woken
/// when it is worth asking again. It may also hide the three functions below.
template <class T>
class Operation {
 public:
  using Result = T;
  using Outcome = std::optional<Value<T>>;
  using tickloop_must_be_awaited = void;

  Operation() noexcept = default;
  /// An operation is moved only before its first poll, into a race, a timeout or the like.
  Operation(Operation&&) noexcept = default;

  /// Stops waiting, whether it has finished or lost. The destructor must do the same.
  void stop() noexcept {}
  /// Whether it has taken effect already, as a coroutine that has returned has. It must then win.
  [[nodiscard]] bool has_taken_effect() const noexcept { return false; }
  /// Whether its last poll would have given a result, but for `Fiber::must_pause`.
  [[nodiscard]] bool is_paused() const noexcept { return false; }

 protected:
  ~Operation() = default;
};

template <class Op>
class Awaiter final : Suspension {
 public:
  explicit Awaiter(Op& operation) noexcept : operation_(operation) {}

  [[nodiscard]] bool await_ready() const noexcept { return false; }
  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> frame) noexcept {
    return frame.promise().fiber->suspend_on(*this);
  }
  typename Op::Result await_resume() {
    if (failure_) std::rethrow_exception(failure_);
    if constexpr (!std::is_void_v<typename Op::Result>) return std::move(*outcome_);
  }

 private:
  bool try_finish(Fiber& fiber) noexcept override {
    try {
      auto outcome = operation_.poll(fiber);
      if (!outcome) return false;
      outcome_.emplace(std::move(*outcome));
    } catch (...) {
      failure_ = std::current_exception();
    }
    operation_.stop();
    return true;
  }
  void fail(const std::exception_ptr& failure) noexcept override {
    failure_ = failure;
    operation_.stop();
  }

  Op& operation_;
  typename Op::Outcome outcome_;
  std::exception_ptr failure_;
};

class Place;

/// The operations that wait for one thing, in the order in which they came.
class WaitQueue {
 public:
  [[nodiscard]] bool empty() const noexcept { return places_.empty(); }
  inline void wake_first() const noexcept;
  /// There is one more of what they wait for. Waking a waiter for each, and not only the first,
  /// puts all who have a result in the ready queue, where a timeout lets them finish.
  void wake_another() noexcept {
    if (!empty()) wake_first_and_next();
  }
  /// Empties the queue, and marks each waiter as `released`.
  inline void release_all() noexcept;

 private:
  friend Place;

  void wake_first_and_next() noexcept;

  IntrusiveList<Place> places_;
  Place* asleep_ = nullptr;  // The first that `wake_another` has not woken, if there is one.
};

/// An operation's place in a queue. The queue must outlive it.
class Place : public ListLink<Place> {
 public:
  explicit Place(WaitQueue& queue) noexcept : queue_(queue) {}
  /// The other must not have waited yet.
  Place(Place&& other) noexcept : queue_(other.queue_) {}
  ~Place() { leave(); }

  /// Whether nobody is ahead of us.
  [[nodiscard]] bool has_turn() const noexcept {
    return queue_.empty() || queue_.places_.first() == this;
  }
  [[nodiscard]] bool released() const noexcept { return fiber_ != nullptr && !linked(); }

  /// Joins the queue, unless we are in it. Returns what a `poll` that must wait returns.
  std::nullopt_t wait(Fiber& fiber) noexcept {
    fiber_ = &fiber;
    const bool joins = !linked();
    if (joins) queue_.places_.push_back(*this);
    // If there is nothing for the first, there is nothing for the rest either.
    if (queue_.places_.first() == this || (joins && queue_.asleep_ == nullptr))
      queue_.asleep_ = this;
    return std::nullopt;
  }
  /// Wakes the next waiter if we were first, since we may have been woken for something that we
  /// leave.
  void leave() noexcept {
    if (!linked()) return;
    const bool was_first = queue_.places_.first() == this;
    if (queue_.asleep_ == this) queue_.asleep_ = queue_.places_.after(*this);
    unlink();
    if (was_first) queue_.wake_another();
  }

 private:
  friend WaitQueue;

  WaitQueue& queue_;
  Fiber* fiber_ = nullptr;
};

inline void WaitQueue::wake_first() const noexcept {
  if (const Place* first = places_.first()) first->fiber_->wake();
}

inline void WaitQueue::release_all() noexcept {
  asleep_ = nullptr;
  while (const Place* place = places_.pop_front()) place->fiber_->wake();
}

/// An operation that waits in a queue which belongs to `State`, and keeps that state alive.
template <class T, class StatePtr>
class QueuedOperation : public Operation<T> {
 public:
  void stop() noexcept { place.leave(); }
  [[nodiscard]] bool is_paused() const noexcept { return paused; }

 protected:
  QueuedOperation(StatePtr shared, WaitQueue& queue) noexcept
      : state(std::move(shared)), place(queue) {}

  /// For a poll that has found its result ready.
  bool pauses(Fiber& fiber) noexcept {
    if (!fiber.must_pause()) [[likely]]
      return false;
    paused = true;
    return true;
  }

  StatePtr state;
  Place place;
  bool paused = false;
};

/// g++ 12 destroys a lambda's captures twice if the lambda is written inside a `co_await`
/// expression.
template <class F>
constexpr void refuse_unsafe_temporary() noexcept {
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
  static_assert(std::is_reference_v<F> || std::is_trivially_destructible_v<F>,
                "g++ 12 would destroy this lambda's captures twice: capture with [&], or give the "
                "lambda a name and pass that");
#endif
}

/// This holds for a lambda that has captures, unless it is generic.
template <class T>
concept Closure = !std::is_move_assignable_v<T> && requires {
  &T::operator();
};

/// Whether g++ 12 would destroy the members of a temporary `T` twice, for the same reason. No
/// function can tell such a temporary from a variable that is moved, so both must be refused.
template <class T>
inline constexpr bool is_unsafe_temporary =
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
    (std::is_aggregate_v<T> || Closure<T>)&&!std::is_trivially_destructible_v<T>;
#else
    false;
#endif

}  // namespace tickloop::co::detail
