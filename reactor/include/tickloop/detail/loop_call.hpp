// What a `LoopGroup` keeps of the program's types: each loop's state, and each call.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <tickloop/detail/intrusive_list.hpp>
#include <tickloop/detail/work_item.hpp>
#include <tickloop/loop.hpp>
#include <type_traits>
#include <utility>

namespace tickloop::detail {

class LoopState {
 public:
  virtual ~LoopState() = default;
  virtual void shutdown(Duration grace, Task done) = 0;
};

template <class State>
class LoopStateOf final : public LoopState {
 public:
  /// The state is made in place, so it need not be movable.
  template <class Make, class... Args>
  explicit LoopStateOf(Make& make, Args&... args) : state(make(args...)) {}
  void shutdown(Duration grace, Task done) override { state.shutdown(grace, std::move(done)); }

  State state;
};

/// One call, which its caller and its target share. It is in a list of the calling loop's until
/// `done` has run or been dropped, so that `done` is never destroyed on another thread.
class LoopCall : public ListLink<LoopCall> {
 public:
  virtual ~LoopCall() = default;
  /// One of these two gives the result, and destroys the function.
  virtual void run(LoopState& state) noexcept = 0;
  virtual void fail(const std::exception_ptr& failure) noexcept = 0;

  /// Ends the caller's wait. The result is empty if that had ended already.
  Task take_done() noexcept {
    unlink();
    expected.reset();
    return std::move(done);
  }

  Task done;
  /// A coroutine takes its result some time after `done`, and the call is in flight until then. It
  /// sets the flag, and runs the task if there is one.
  bool is_taken_later = false;
  Task on_taken;
  // A manual clock waits for the result while this exists.
  std::shared_ptr<const TimePoint> expected;
  std::atomic<bool> cancelled = false;  // The function then runs only if it has begun.
};

/// A reference is copied on the target's thread, since no other may follow it.
template <class State, class F>
using CallResult = std::decay_t<std::invoke_result_t<F&, State&>>;

template <class State, class F>
class LoopCallOf final : public LoopCall {
 public:
  using Result = CallResult<State, F>;
  static_assert(
      !requires { typename Result::tickloop_must_be_awaited; },
      "a coroutine that is called on another loop would never run: have a plain function start it "
      "there with co::spawn");
  static_assert(!borrows<Result>,
                "the result goes to another thread, so it cannot be a view: return a copy");

  explicit LoopCallOf(F f) : f_(std::in_place, std::move(f)) {}
  /// `done` holds the future, and goes first, since breaking a promise would need memory.
  ~LoopCallOf() override { done = nullptr; }

  [[nodiscard]] std::future<Result> future() { return promise_.get_future(); }

  void run(LoopState& any) noexcept override {
    State& state = static_cast<LoopStateOf<State>&>(any).state;
    try {
      if constexpr (std::is_void_v<Result>) {
        std::invoke(*f_, state);
        promise_.set_value();
      } else {
        Result value = std::invoke(*f_, state);
        promise_.set_value(std::move(value));
      }
    } catch (...) {
      promise_.set_exception(std::current_exception());
    }
    let_go();
  }
  void fail(const std::exception_ptr& failure) noexcept override {
    promise_.set_exception(failure);
    let_go();
  }

 private:
  /// We give up our share of the result before `done` can run, so that the caller destroys it.
  void let_go() noexcept {
    const std::promise<Result> ours = std::move(promise_);
    f_.reset();
  }

  std::optional<F> f_;
  std::promise<Result> promise_;
};

}  // namespace tickloop::detail
