// Awaiting a function that runs on another loop.
#pragma once

#include <cstddef>
#include <functional>
#include <future>
#include <memory>
#include <tickloop/coro/pending.hpp>
#include <tickloop/loop_group.hpp>

namespace tickloop::co {
namespace detail {

template <class State, class F>
class [[nodiscard]] CallOnLoop final : public Operation<tickloop::detail::CallResult<State, F>> {
  using T = tickloop::detail::CallResult<State, F>;

 public:
  CallOnLoop(LoopGroup<State>& group, std::size_t index, F f)
      : group_(group),
        index_(index),
        call_(std::make_shared<tickloop::detail::LoopCallOf<State, F>>(std::move(f))),
        result_(call_->future()) {}
  CallOnLoop(CallOnLoop&&) noexcept = default;
  ~CallOnLoop() { stop(); }

  std::optional<Value<T>> poll(Fiber& fiber) {
    if (!std::exchange(sent_, true)) {
      errand_.begin(fiber);
      call_->is_taken_later = true;
      call_->done = [this, &fiber] {
        answered_ = true;
        fiber.wake();
      };
      group_.any_.send(fiber.loop(), index_, call_);
    }
    if (!answered_) return std::nullopt;
    return outcome_of(result_);
  }
  void stop() noexcept {
    errand_.unlink();
    if (!call_) return;
    result_ = {};  // It goes first, since breaking a promise would need memory.
    call_->cancelled = true;
    if (call_->on_taken) call_->on_taken();
    std::exchange(call_, nullptr)->take_done();
  }
  [[nodiscard]] bool has_taken_effect() const noexcept { return answered_; }

 private:
  LoopGroup<State>& group_;
  std::size_t index_;
  std::shared_ptr<tickloop::detail::LoopCallOf<State, F>> call_;
  std::future<T> result_;
  bool sent_ = false;
  bool answered_ = false;
  Errand errand_;
};

}  // namespace detail

/// Runs `f(state, args...)` on the group's loop `index`, and gives its result, or throws what it
/// threw or what `LoopGroup::call` would. `f` may be a method of the state. Cancelling this drops
/// the call unless it has begun, and does not wait for it. That is why `f` may capture nothing, and
/// the arguments are copied.
template <class State, class F, class... Args>
auto call(LoopGroup<State>& group, std::size_t index, F f, Args&&... args) {
  detail::refuse_borrowing<F, Args...>();
  auto bound = [f, ... args = std::forward<Args>(args)](State& state) mutable -> decltype(auto) {
    return std::invoke(f, state, std::move(args)...);
  };
  return detail::CallOnLoop<State, decltype(bound)>(group, index, std::move(bound));
}

}  // namespace tickloop::co
