// Runs blocking or slow work on other threads, and brings the result back to a loop.
//
//   WorkerPool pool({.threads = 4});
//   Work work = pool.submit(loop, [path] { return hash(path); },
//                           [](std::future<Digest> result) { use(result.get()); });
#pragma once

#include <cstddef>
#include <tickloop/detail/work_item.hpp>

namespace tickloop {

namespace detail {
class WorkQueue;
}  // namespace detail
namespace co::detail {
template <class F>
class Offload;
}  // namespace co::detail

/// Fill in what you need with designated initialisers.
struct WorkerPoolOptions {
  /// The most threads to run. They start on demand, and take no signals.
  std::size_t threads = 4;
  /// While this much work waits for a thread, `submit` fails and `co::offload` waits behind it.
  /// Zero is no limit.
  std::size_t max_waiting = 1024;
};

/// One piece of submitted work. Destroying it cancels the work. It moves and does not copy. It is
/// for the thread of the loop that it was submitted for.
class Work {
 public:
  /// An inert handle, as one is after a move.
  Work() noexcept = default;
  Work(Work&&) noexcept = default;
  /// Cancels this work, then takes over the other.
  Work& operator=(Work&& other) noexcept;
  ~Work() { cancel(); }

  /// `done` will not run. Work that has not begun is dropped, and running work is asked to stop
  /// through its `std::stop_token`. It never blocks, so running work must own all that it uses.
  void cancel() noexcept;
  /// Whether `done` is still to come, unless the loop is destroyed first.
  [[nodiscard]] bool active() const noexcept;

 private:
  friend class WorkerPool;

  std::shared_ptr<detail::WorkQueue> queue_;
  std::weak_ptr<detail::WorkItem> item_;
  std::shared_ptr<detail::WorkCompletion> completion_;
};

/// Any thread may submit to it, for any loop. Work begins in the order submitted. In a forked child
/// the pool starts new threads, and work that was unfinished at the fork fails.
class WorkerPool {
 public:
  /// Throws `std::invalid_argument` if `threads` is zero.
  explicit WorkerPool(const WorkerPoolOptions& options = {});
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  /// Drops waiting work, asks running work to stop, and waits for it. No `done` runs afterwards.
  ~WorkerPool();

  /// Runs `work` on one of the threads; it may take a `std::stop_token`. Then `done` runs on
  /// `loop`, with a ready `std::future` whose `get` gives the result or throws what `work` threw.
  /// It throws `std::system_error` if too much work was waiting or no thread could start. `done`
  /// runs exactly once, unless the `Work`, the pool or the loop is destroyed first. Throws
  /// `std::bad_alloc`.
  template <class F, class Done>
  [[nodiscard("destroying the Work cancels it")]] Work submit(Loop& loop, F work, Done done) {
    using Result = detail::WorkResult<F>;
    static_assert(std::is_invocable_v<Done&, std::future<Result>>,
                  "done must take a std::future of what the work returns");
    using Returned = std::invoke_result_t<Done&, std::future<Result>>;
    static_assert(
        !requires { typename Returned::tickloop_must_be_awaited; },
        "a coroutine that is given as done would never run: await co::offload instead");
    return add(loop, std::move(work), std::move(done), detail::WhenFull::fail);
  }

 private:
  template <class F>
  friend class co::detail::Offload;

  template <class F, class Done>
  Work add(Loop& loop, F work, Done done, detail::WhenFull when_full) {
    auto item = std::make_shared<detail::WorkItemOf<F>>(std::move(work));
    auto completion = std::make_shared<detail::WorkCompletionOf<detail::WorkResult<F>, Done>>(
        item->promise.get_future(), std::move(done));
    item->when_full = when_full;
    return enqueue(loop, std::move(item), std::move(completion));
  }
  Work enqueue(Loop& loop, std::shared_ptr<detail::WorkItem> item,
               std::shared_ptr<detail::WorkCompletion> completion);

  std::shared_ptr<detail::WorkQueue> queue_;
};

}  // namespace tickloop
