// Lets a coroutine take part wherever an operation can.
#pragma once

#include <tickloop/coro/async.hpp>

namespace tickloop::co::detail {

/// Runs a coroutine on a strand of its own. When it returns, the parent is polled at once, so that
/// nothing can come between the result and whoever takes it.
template <class T>
class Branch final : public Operation<T>, Strand {
 public:
  explicit Branch(Async<T>&& async) noexcept { move_frame(std::move(async), frame_); }
  Branch(Branch&& other) noexcept { move_frame(other.frame_, frame_); }
  ~Branch() { stop(); }

  std::optional<Value<T>> poll(Strand& awaiting) {
    if (finished_) return take_result<T>(*frame_);
    if (!std::exchange(begun_, true)) start_within(awaiting);
    return std::nullopt;
  }
  void stop() noexcept {
    unwind();
    if (frame_ != nullptr) frame_->destroy();
    finished_ = false;
  }
  [[nodiscard]] bool has_taken_effect() const noexcept { return finished_; }

 private:
  void begin() noexcept override { push(*frame_); }
  Strand* on_finished() noexcept override {
    finished_ = true;
    return parent();
  }

  Frame* frame_ = nullptr;
  bool begun_ = false;
  bool finished_ = false;
};

/// A composition owns its parts, so that a plain function can build one and return it.
template <class Op>
using Part = std::conditional_t<is_async<Op>, Branch<typename Op::Result>, Op>;

template <class Op>
using ResultOf = typename std::remove_cvref_t<Op>::Result;

}  // namespace tickloop::co::detail
