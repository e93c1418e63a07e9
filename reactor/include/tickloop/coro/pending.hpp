// Results that come from callbacks and from other threads.
#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <tickloop/coro/detail/operation.hpp>
#include <tickloop/worker_pool.hpp>

namespace tickloop::co {
namespace detail {

/// Whoever claims it first writes the result, and then publishes it.
struct PendingBase : tickloop::detail::Notice {
  virtual ~PendingBase() = default;
  void on_delivery() noexcept override { waiters.release_all(); }
  bool claim() noexcept { return !claimed.exchange(true); }
  static void publish(const std::shared_ptr<PendingBase>& self) noexcept;

  Mailbox mailbox;
  std::atomic<bool> claimed = false;
  std::atomic<bool> published = false;
  std::exception_ptr failure;
  WaitQueue waiters;  // Only the loop's thread uses it.
};

template <class T>
struct PendingState : PendingBase {
  std::optional<Value<T>> value;
  bool taken = false;
};

/// All the completers of one result share this. It fails the result when the last of them goes.
struct CompleterToken {
  ~CompleterToken();
  bool fail(std::exception_ptr failure) const noexcept;

  std::weak_ptr<PendingBase> state;
};

template <class T>
class [[nodiscard]] PendingWait final
    : public QueuedOperation<T, std::shared_ptr<PendingState<T>>> {
 public:
  /// `pending` is null for a `Pending` that is inert, and then nothing joins the queue.
  explicit PendingWait(const std::shared_ptr<PendingState<T>>& pending) noexcept
      : PendingWait::QueuedOperation(pending, pending ? pending->waiters : no_waiters) {}

  std::optional<Value<T>> poll(Fiber& fiber) {
    if (!this->state) throw std::future_error(std::future_errc::no_state);
    PendingState<T>& pending = *this->state;
    if (!pending.published || this->pauses(fiber)) return this->place.wait(fiber);
    if (pending.failure) std::rethrow_exception(pending.failure);
    if (pending.taken) throw std::future_error(std::future_errc::future_already_retrieved);
    if (!pending.value) throw std::future_error(std::future_errc::broken_promise);
    pending.taken = true;
    return std::move(pending.value);
  }

 private:
  static inline WaitQueue no_waiters;
};

/// The value in a future that is ready. Throws what that holds.
template <class T>
std::optional<Value<T>> outcome_of(std::future<T>& result) {
  if constexpr (std::is_void_v<T>) {
    result.get();
    return std::monostate();
  } else {
    return std::optional<Value<T>>(std::in_place, result.get());
  }
}

template <class F>
class [[nodiscard]] Offload final : public Operation<tickloop::detail::WorkResult<F>> {
  using T = tickloop::detail::WorkResult<F>;

 public:
  Offload(WorkerPool& pool, F work) : pool_(pool), work_(std::move(work)) {}

  std::optional<Value<T>> poll(Fiber& fiber) {
    if (!std::exchange(submitted_, true)) {
      errand_.begin(fiber);
      const auto done = [this, &fiber](std::future<T> result) {
        result_ = std::move(result);
        fiber.wake();
      };
      handle_ = pool_.add(fiber.loop(), std::move(work_), done, tickloop::detail::WhenFull::wait);
    }
    if (!result_.valid()) return std::nullopt;
    return outcome_of(result_);
  }
  void stop() noexcept {
    errand_.unlink();
    handle_.cancel();
  }

 private:
  WorkerPool& pool_;
  F work_;
  bool submitted_ = false;
  std::future<T> result_;
  Work handle_;
  Errand errand_;
};

/// Checks a function and its arguments that are to go to another thread.
template <class F, class... Args>
constexpr void refuse_borrowing() noexcept {
  static_assert(std::is_empty_v<F> || std::is_member_pointer_v<F> ||
                    std::is_function_v<std::remove_pointer_t<F>>,
                "the work may outlive its caller, so it may capture nothing: pass what it needs as "
                "arguments");
  static_assert(!(tickloop::detail::borrows<std::decay_t<Args>> || ...),
                "the work may outlive its caller, so it cannot borrow: pass a std::string, a copy "
                "or a std::shared_ptr");
  static_assert(!(is_unsafe_temporary<Args> || ...),
                "g++ 12 would destroy this argument's members twice: give it a name and pass that "
                "without std::move, or pass a std::unique_ptr");
}

}  // namespace detail

/// One result that something other than a coroutine will give: hand it a `completer`, and `wait`.
/// It moves and does not copy. After a move it is inert: `wait` throws `std::future_error`, and a
/// new completer does nothing.
template <class T = void>
class Pending {
  using Value = detail::Value<T>;

 public:
  /// Gives the result. Any thread may copy and call it, even once the `Pending` or the loop is
  /// gone. Only the first call of `set` or `fail` counts, and only that one returns true.
  class Completer {
   public:
    /// Gives the value. For a `Pending<void>` it takes no argument.
    bool set(Value value) const {
      const auto state = token_ ? token_->state.lock() : nullptr;
      if (!state || !state->claim()) return false;
      try {
        static_cast<detail::PendingState<T>&>(*state).value.emplace(std::move(value));
      } catch (...) {
        state->failure = std::current_exception();
      }
      detail::PendingBase::publish(state);
      return true;
    }
    bool set() const requires std::is_void_v<T> { return set({}); }
    /// Makes `wait` throw this.
    bool fail(std::exception_ptr failure) const noexcept {
      return token_ && token_->fail(std::move(failure));
    }

   private:
    friend Pending;

    std::shared_ptr<detail::CompleterToken> token_;
  };

  /// For coroutines on `loop`. Throws `std::bad_alloc`.
  explicit Pending(Loop& loop) { state_->mailbox = loop.mailbox(); }
  Pending(Pending&&) noexcept = default;
  Pending& operator=(Pending&&) noexcept = default;
  ~Pending() = default;

  /// Throws `std::bad_alloc`.
  [[nodiscard]] Completer completer() {
    Completer result;
    result.token_ = token_.lock();
    if (result.token_) return result;
    token_ = result.token_ = std::make_shared<detail::CompleterToken>();
    result.token_->state = state_;
    return result;
  }

  /// Gives the result, once. It throws `std::future_error` if every completer has been dropped
  /// without giving one. If it is cancelled, the result is kept for the next `wait`.
  auto wait() noexcept { return detail::PendingWait<T>(state_); }

 private:
  std::shared_ptr<detail::PendingState<T>> state_ = std::make_shared<detail::PendingState<T>>();
  std::weak_ptr<detail::CompleterToken> token_;
};

/// Runs `f(args...)` on the pool, and gives its result or throws what it threw. `f` may take a
/// `std::stop_token` first. If the pool is full it waits for room. Cancelling this drops the work
/// or asks it to stop, and does not wait for it. That is why `f` may capture nothing, and the
/// arguments are copied. The pool must outlive it.
template <class F, class... Args>
auto offload(WorkerPool& pool, F f, Args&&... args) {
  detail::refuse_borrowing<F, Args...>();
  auto work = [f, ... args = std::forward<Args>(args)](std::stop_token stop) mutable {
    if constexpr (std::is_invocable_v<F&, std::stop_token, std::decay_t<Args>...>) {
      return f(std::move(stop), std::move(args)...);
    } else {
      return f(std::move(args)...);
    }
  };
  return detail::Offload<decltype(work)>(pool, std::move(work));
}

}  // namespace tickloop::co
