// The return type of a coroutine.
#pragma once

#include <tickloop/coro/detail/operation.hpp>

namespace tickloop::co {

template <class T = void>
class Async;

namespace detail {

template <class T>
inline constexpr bool is_async = false;
template <class T>
inline constexpr bool is_async<Async<T>> = true;

/// Checks something that is about to be awaited. `Given` is a reference if it has a name.
template <class Given>
constexpr bool check_awaitable() noexcept {
  constexpr bool ours = requires { typename std::remove_cvref_t<Given>::tickloop_must_be_awaited; };
  static_assert(ours,
                "only an Async or an operation of tickloop::co can be awaited: use co::Pending to "
                "wait for anything else, and a co::Group to wait for a job");
  static_assert(!ours || !std::is_reference_v<Given>,
                "await this in the expression that makes it: write co_await f(), and not auto x = "
                "f(); co_await x");
  return ours && !std::is_reference_v<Given>;
}

template <class T>
struct Promise;

/// Lets the library reach into an `Async`.
struct AsyncAccess {
  template <class T>
  static Frame*& frame(Async<T>& async) noexcept {
    return async.frame_;
  }
};

/// The result of a coroutine that has finished.
template <class T>
Value<T> take_result(Frame& frame) {
  if (frame.failure) std::rethrow_exception(frame.failure);
  return std::move(*static_cast<Promise<T>&>(frame).value);
}

inline void move_frame(Frame*& from, Frame*& owner) noexcept {
  owner = std::exchange(from, nullptr);
  owner->owner = &owner;
}

template <class T>
void move_frame(Async<T>&& async, Frame*& owner) noexcept {
  move_frame(AsyncAccess::frame(async), owner);
}

template <class T>
struct Call {
  [[nodiscard]] bool await_ready() const noexcept { return false; }
  template <class Caller>
  void await_suspend(std::coroutine_handle<Caller> suspended) noexcept {
    caller = &suspended.promise();
    Frame*& frame = AsyncAccess::frame(callee);
    frame->owner = &frame;
    caller->fiber->call(*frame);
  }
  T await_resume() {
    Frame* frame = AsyncAccess::frame(callee);
    // `Fiber::interrupt` has destroyed the callee, and left the exception with the caller.
    if (frame == nullptr) std::rethrow_exception(std::exchange(caller->failure, nullptr));
    return static_cast<T>(take_result<T>(*frame));
  }

  Async<T>& callee;
  Frame* caller = nullptr;
};

template <class T>
struct Returns : Frame {
  template <class Given = T>
  void return_value(Given&& result) {
    value.emplace(std::forward<Given>(result));
  }

  std::optional<Value<T>> value;
};

template <>
struct Returns<void> : Frame {
  void return_void() noexcept { value.emplace(); }

  std::optional<std::monostate> value;
};

template <class T>
struct Promise : Returns<T> {
  struct Return : std::suspend_always {
    void await_suspend(std::coroutine_handle<Promise> frame) noexcept {
      frame.promise().fiber->return_to_caller();
    }
  };

  /// clang 14 cannot return an immovable type from here, so `Async` is made from this pointer.
  Promise* get_return_object() noexcept {
    this->handle = std::coroutine_handle<Promise>::from_promise(*this);
    return this;
  }
  std::suspend_always initial_suspend() noexcept { return {}; }
  Return final_suspend() noexcept { return {}; }
  void unhandled_exception() noexcept { this->failure = std::current_exception(); }

  template <class Given>
  auto await_transform(Given&& awaited) noexcept {
    if constexpr (!check_awaitable<Given>()) {
      return std::suspend_never();
    } else if constexpr (is_async<Given>) {
      return Call<typename Given::Result>{awaited};
    } else {
      return Awaiter<Given>(awaited);
    }
  }
};

}  // namespace detail

/// A call of a coroutine that gives a `T`. It does nothing until it is awaited, or is given to
/// `race`, `timeout` or the like. It neither moves nor copies, so that it stays in the expression
/// that made it, and its arguments outlive it. To run a coroutine by itself, `spawn` it.
template <class T>
class [[nodiscard("a coroutine does nothing until you co_await or spawn it")]] Async {
 public:
  using Result = T;
  using promise_type = detail::Promise<T>;
  using tickloop_must_be_awaited = void;

  /// For the compiler. It must not write to the promise, as clang 14 optimises such a store away.
  Async(promise_type * promise) noexcept : frame_(promise) {}
  /// This refuses `return 0` where `co_return 0` was meant.
  Async(std::nullptr_t) = delete;
  Async(const Async&) = delete;
  Async& operator=(const Async&) = delete;
  ~Async() {
    if (frame_ == nullptr) return;
    frame_->owner = &frame_;
    frame_->destroy();
  }

 private:
  friend detail::AsyncAccess;

  detail::Frame* frame_;
};

namespace detail {

/// Lets a coroutine take part wherever an operation can, by running it on a fiber of its own. When
/// it returns, the parent is polled at once, so that nothing can come between the result and
/// whoever takes it.
template <class T>
class Branch final : public Operation<T>, Fiber {
 public:
  explicit Branch(Async<T>&& async) noexcept { move_frame(std::move(async), frame_); }
  Branch(Branch&& other) noexcept { move_frame(other.frame_, frame_); }
  ~Branch() { stop(); }

  std::optional<Value<T>> poll(Fiber& awaiting) {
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
  Fiber* on_finished() noexcept override {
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

}  // namespace detail

}  // namespace tickloop::co
