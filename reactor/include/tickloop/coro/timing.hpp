// Sleeping, yielding and timeouts.
#pragma once

#include <system_error>
#include <tickloop/coro/async.hpp>
#include <tickloop/detail/time_limit.hpp>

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
  static Outcome poll(Fiber& fiber) noexcept {
    return fiber.must_pause() ? Outcome() : fiber.loop();
  }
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

/// When a sleep or a limit ends.
struct Wakeup {
  Duration time;
  bool is_delay;
};

/// It starts its timer when it is first polled, and so does the next.
class [[nodiscard]] Sleep final : public Operation<void> {
 public:
  explicit Sleep(Wakeup when) noexcept : when_(when) {}

  Outcome poll(Fiber& fiber) {
    if (timer_) return timer_->active() ? Outcome() : std::monostate();
    timer_.emplace(fiber.loop(), [&fiber] { fiber.wake(); });
    when_.is_delay ? timer_->start(when_.time) : timer_->start_at(TimePoint(when_.time));
    return std::nullopt;
  }
  void stop() noexcept { timer_.reset(); }
  [[nodiscard]] Wakeup when() const noexcept { return when_; }

 private:
  Wakeup when_;
  std::optional<Timer> timer_;
};

/// A sleep whose end gives other operations up, and so lets any that is ready finish first.
class Limit final : public Operation<void> {
 public:
  explicit Limit(const Sleep& sleep) noexcept : when_(sleep.when()) {}

  Outcome poll(Fiber& fiber) {
    if (std::exchange(started_, true))
      return limit_.active() || fiber.must_pause() ? Outcome() : std::monostate();
    const auto wake = [&fiber] { fiber.wake(); };
    when_.is_delay ? limit_.start(fiber.loop(), when_.time, wake)
                   : limit_.start_at(fiber.loop(), TimePoint(when_.time), wake);
    return std::nullopt;
  }
  void stop() noexcept { limit_.stop(); }
  /// It has none until it has been polled.
  [[nodiscard]] std::optional<TimePoint> deadline() const noexcept {
    return started_ ? std::optional(limit_.deadline()) : std::nullopt;
  }

 private:
  Wakeup when_;
  bool started_ = false;
  tickloop::detail::TimeLimit limit_;
};

template <class T>
using Maybe = std::conditional_t<std::is_void_v<T>, bool, std::optional<Value<T>>>;

template <class Op, bool Throws>
class [[nodiscard]] Timeout final
    : public Operation<std::conditional_t<Throws, ResultOf<Op>, Maybe<ResultOf<Op>>>> {
 public:
  Timeout(Duration limit, Op&& operation)
      : limit_(Sleep({limit, true})), part_(std::move(operation)) {}

  typename Timeout::Outcome poll(Fiber& fiber) {
    if (auto result = part_.poll(fiber)) {
      if constexpr (!Throws && std::is_void_v<ResultOf<Op>>) {
        return true;
      } else {
        return typename Timeout::Outcome(std::in_place, std::move(*result));
      }
    }
    if (!limit_.poll(fiber)) return std::nullopt;
    if constexpr (Throws)
      throw TimedOut();
    else
      return typename Timeout::Outcome(std::in_place);
  }
  void stop() noexcept {
    limit_.stop();
    part_.stop();
  }
  [[nodiscard]] bool has_taken_effect() const noexcept { return part_.has_taken_effect(); }
  [[nodiscard]] bool is_paused() const noexcept { return part_.is_paused(); }

 private:
  Limit limit_;
  Part<Op> part_;
};

}  // namespace detail

/// Gives the `Loop&` that runs this coroutine.
inline auto this_loop() noexcept { return detail::ThisLoop(); }

/// Lets the loop take a turn, and other coroutines run.
inline auto yield() noexcept { return detail::Yield(); }

/// Waits for `delay`, and never less. Cancelling it stops the timer.
inline auto sleep(AnyDuration delay) noexcept { return detail::Sleep({delay.get(), true}); }

/// Waits until `deadline`, by the loop's clock.
inline auto sleep_until(AnyTime deadline) noexcept {
  return detail::Sleep({deadline.get().time_since_epoch(), false});
}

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
