// Lets a coroutine take part wherever an operation can.
#pragma once

#include <tickloop/coro/async.hpp>

namespace tickloop::co::detail {

/// Runs a coroutine on a strand of its own. When it returns, the parent is polled at once, so that
/// nothing can come between the result and whoever takes it.
template <class T>
class Branch final : public Operation<T>, Strand {
 public:
  explicit Branch(Async<T>& async) noexcept : async_(async) {}
  ~Branch() { unwind(); }

  std::optional<Value<T>> poll(Strand& awaiting) {
    if (finished_) return AsyncAccess::take_result(async_);
    if (!std::exchange(begun_, true)) start_within(awaiting);
    return std::nullopt;
  }
  void stop() noexcept {
    unwind();
    if (Frame* frame = AsyncAccess::frame(async_)) frame->destroy();
    finished_ = false;
  }
  [[nodiscard]] bool has_taken_effect() const noexcept { return finished_; }

 private:
  void begin() noexcept override { push(*AsyncAccess::frame(async_)); }
  Strand* on_finished() noexcept override {
    finished_ = true;
    return parent();
  }

  Async<T>& async_;
  bool begun_ = false;
  bool finished_ = false;
};

/// How a composition holds one of its parts, which is a temporary of the same expression.
template <class Op>
using Part = std::conditional_t<is_async<Op>, Branch<typename Op::Result>, Op&>;

template <class Op>
using ResultOf = typename std::remove_cvref_t<Op>::Result;

}  // namespace tickloop::co::detail
