// Sleeping, yielding and timeouts.
#pragma once

#include <system_error>
#include <tickloop/coro/async.hpp>
#include <tickloop/timer.hpp>

namespace tickloop::co {

/// What `timeout` throws. Its code is `std::errc::timed_out`.
class TimedOut : public std::system_error {
 public:
  TimedOut() : std::system_error(std::make_error_code(std::errc::timed_out)) {}
};

namespace detail {

class [[nodiscard]] ThisLoop final : public Operation<Loop&> {
 public:
  ThisLoop() noexcept = default;
  static Outcome poll(Fiber& fiber) noexcept { return fiber.loop(); }
};

class [[nodiscard]] Yield final : public Operation<void> {
 public:
  Outcome poll(Fiber& fiber) noexcept {
    if (turn_ && turn_ != fiber.turn_number()) return std::monostate();
    turn_ = fiber.turn_number();
    fiber.wake_next_turn();
    return std::nullopt;
  }

 private:
  std::optional<std::uint32_t> turn_;
};

/// It starts its timer when it is first polled.
class [[nodiscard]] Sleep final : public Operation<void> {
 public:
  explicit Sleep(Duration delay) noexcept : time_(delay), is_delay_(true) {}
  explicit Sleep(TimePoint deadline) noexcept : time_(deadline.time_since_epoch()) {}

  Outcome poll(Fiber& fiber) {
    if (timer_) return timer_->active() ? Outcome() : std::monostate();
    timer_.emplace(fiber.loop(), [&fiber] { fiber.wake(); });
    is_delay_ ? timer_->start(time_) : timer_->start_at(TimePoint(time_));
    return std::nullopt;
  }
  void stop() noexcept { timer_.reset(); }

 private:
  Duration time_;
  bool is_delay_ = false;
  std::optional<Timer> timer_;
};

template <class T>
using Maybe = std::conditional_t<std::is_void_v<T>, bool, std::optional<Value<T>>>;

template <class Op, bool Throws>
class [[nodiscard]] Timeout final
    : public Operation<std::conditional_t<Throws, ResultOf<Op>, Maybe<ResultOf<Op>>>> {
 public:
  Timeout(Duration limit, Op&& operation) : sleep_(limit), part_(std::move(operation)) {}

  typename Timeout::Outcome poll(Fiber& fiber) {
    if (auto result = part_.poll(fiber)) {
      if constexpr (!Throws && std::is_void_v<ResultOf<Op>>) {
        return true;
      } else {
        return typename Timeout::Outcome(std::in_place, std::move(*result));
      }
    }
    if (!sleep_.poll(fiber)) return std::nullopt;
    // A coroutine under us may have been woken in this same step, so we let it have its turn first.
    if (fiber.has_children() && !std::exchange(deferred_, true)) {
      fiber.wake();
      return std::nullopt;
    }
    if constexpr (Throws)
      throw TimedOut();
    else
      return typename Timeout::Outcome(std::in_place);
  }
  void stop() noexcept {
    sleep_.stop();
    part_.stop();
  }
  [[nodiscard]] bool has_taken_effect() const noexcept { return part_.has_taken_effect(); }

 private:
  Sleep sleep_;
  Part<Op> part_;
  bool deferred_ = false;
};

}  // namespace detail

/// Gives the `Loop&` that runs this coroutine.
inline auto this_loop() noexcept { return detail::ThisLoop(); }

/// Lets the loop take a turn, and other coroutines run.
inline auto yield() noexcept { return detail::Yield(); }

/// Waits for `delay`, and never less. Cancelling it stops the timer.
inline auto sleep(AnyDuration delay) noexcept { return detail::Sleep(delay.get()); }

/// Waits until `deadline`, by the loop's clock.
inline auto sleep_until(AnyTime deadline) noexcept { return detail::Sleep(deadline.get()); }

/// Gives the result of `operation`, or cancels it after `limit` and throws `TimedOut`. An operation
/// that is ready beats its deadline.
template <class Op>
auto timeout(AnyDuration limit, Op&& operation) {
  static_assert(detail::check_awaitable<Op>());
  return detail::Timeout<Op, true>(limit, std::forward<Op>(operation));
}

/// The same, but it gives a `std::optional` that is empty if time ran out. For an operation with no
/// result it gives a bool.
template <class Op>
auto within(AnyDuration limit, Op&& operation) {
  static_assert(detail::check_awaitable<Op>());
  return detail::Timeout<Op, false>(limit, std::forward<Op>(operation));
}

}  // namespace tickloop::co
