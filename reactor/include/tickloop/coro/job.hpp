// Starting a coroutine from ordinary code.
#pragma once

#include <stdexcept>
#include <tickloop/coro/timing.hpp>
#include <tuple>

namespace tickloop::co {
namespace detail {

/// The result of the coroutine `f(args...)`, called on copies, with a clear message if it is none.
template <class F, class... Args>
auto spawned_result() {
  static_assert(
      !is_async<std::remove_cvref_t<F>>,
      "pass the function and its arguments: write spawn(loop, f, x), and not spawn(loop, f(x))");
  static_assert(std::is_invocable_v<std::decay_t<F>&, std::decay_t<Args>...>,
                "the function cannot be called with copies of these arguments: wrap one in "
                "std::ref to pass a reference");
  using Returned = std::invoke_result_t<std::decay_t<F>&, std::decay_t<Args>...>;
  static_assert(is_async<Returned>, "the function must be a coroutine that returns co::Async");
  return std::type_identity<typename Returned::Result>();
}

/// A job or a group's child, with copies of its function and arguments.
template <class Base, class F, class... Args>
class Spawned final : public Base {
 public:
  template <class... Given>
  explicit Spawned(std::in_place_t tag, Given&&... given)
      : call_(tag, std::forward<Given>(given)...) {}

 private:
  void make_frame(Frame*& owner) override {
    std::apply([&](F& f, Args&... args) { move_frame(std::invoke(f, std::move(args)...), owner); },
               *call_);
  }
  void destroy_arguments() noexcept override { call_.reset(); }

  std::optional<std::tuple<F, Args...>> call_;
};

template <class Base, class F, class... Args>
Base* make_spawned(F&& f, Args&&... args) {
  spawned_result<F, Args...>();
  return new Spawned<Base, std::decay_t<F>, std::decay_t<Args>...>(
      std::in_place, std::forward<F>(f), std::forward<Args>(args)...);
}

}  // namespace detail

/// Owns a coroutine that runs by itself. Destroying it cancels the coroutine. It moves and does not
/// copy, and may outlive its loop.
class Job {
 public:
  /// An inert job, as one is after a move.
  Job() noexcept = default;
  Job(Job&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}
  /// Takes over the other job, and cancels the one that it had.
  Job& operator=(Job&& other) noexcept {
    Job taken(std::move(other));
    std::swap(state_, taken.state_);
    return *this;
  }
  ~Job() { cancel(); }

  /// Destroys the coroutine's frames now, the innermost first. If it is the caller, it runs on to
  /// its next `co_await`, and is destroyed there.
  void cancel() noexcept {
    if (state_ != nullptr) std::exchange(state_, nullptr)->release();
  }
  /// Whether the coroutine has more to do.
  [[nodiscard]] bool active() const noexcept { return state_ != nullptr && state_->active(); }

 private:
  template <class F, class... Args>
  friend Job spawn(Loop& loop, F&& f, Args&&... args);

  detail::JobState* state_ = nullptr;
};

/// Runs the coroutine `f(args...)` from the loop, and never inside this call. The job keeps copies
/// of `f` and the arguments, as `std::thread` does, so a lambda's captures live as long as it runs.
/// An exception that it does not catch leaves the loop's `run`. Throws `std::bad_alloc`.
template <class F, class... Args>
[[nodiscard("destroying the Job cancels it")]] Job spawn(Loop& loop, F&& f, Args&&... args) {
  Job job;
  job.state_ =
      detail::make_spawned<detail::JobState>(std::forward<F>(f), std::forward<Args>(args)...);
  job.state_->launch(loop);
  return job;
}

namespace detail {

class [[nodiscard]] EndRun final : public Operation<void> {
 public:
  EndRun() noexcept = default;
  static Outcome poll(Fiber& fiber) noexcept {
    fiber.end_run();
    return std::monostate();
  }
};

// g++ 12 warns that the frame holds the program's lambda, as if that could clash between files.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif
template <class T>
struct RunState {
  template <class F, class... Args>
  Async<> operator()(F&& f, Args&&... args) {
    try {
      if constexpr (std::is_void_v<T>) {
        co_await std::invoke(f, std::forward<Args>(args)...);
        result.emplace();
      } else {
        result.emplace(co_await std::invoke(f, std::forward<Args>(args)...));
      }
    } catch (...) {
      failure = std::current_exception();
    }
    // If the coroutine has destroyed the loop, this never resumes.
    co_await EndRun();
  }

  std::optional<Value<T>> result;
  std::exception_ptr failure;
};
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif

/// Runs the loop until it is stopped, cancels the job, and waits for the sockets that were dropped.
void run_job(Loop& loop, Job job);

}  // namespace detail

/// Runs the loop until the coroutine `f(args...)` has finished, and returns its result or throws
/// what it threw. If the loop is stopped first, the coroutine is cancelled, and this throws
/// `std::runtime_error`. Either way, it first waits until the sockets from `connect` or `adopt`
/// that have been dropped have delivered their output or failed, or the loop is stopped again. It
/// also throws whatever `Loop::run` does. It moves a manual clock, as `Loop::advance` does.
template <class F, class... Args>
auto run(Loop& loop, F&& f, Args&&... args) ->
    typename decltype(detail::spawned_result<F, Args...>())::type {
  using T = typename decltype(detail::spawned_result<F, Args...>())::type;
  detail::RunState<T> state;
  detail::run_job(loop,
                  spawn(loop, std::ref(state), std::forward<F>(f), std::forward<Args>(args)...));
  if (state.failure) std::rethrow_exception(state.failure);
  if (!state.result)
    throw std::runtime_error("co::run: the loop stopped before the coroutine had finished");
  return static_cast<T>(std::move(*state.result));
}

}  // namespace tickloop::co
