// The two halves of a piece of work: the one for a pool's thread, and the one for the loop.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string_view>
#include <tickloop/detail/intrusive_list.hpp>
#include <tickloop/loop.hpp>
#include <type_traits>
#include <utility>

namespace tickloop::detail {

/// Whether a `T` refers to something that it does not own, and so must stay on its thread.
template <class T>
inline constexpr bool borrows =
    std::is_same_v<T, std::string_view> || !std::is_same_v<std::unwrap_reference_t<T>, T>;

template <class T, std::size_t Size>
inline constexpr bool borrows<std::span<T, Size>> = true;

/// The loop's half. Only the `Work` handle owns it, so `done` is never destroyed on a pool's
/// thread.
class WorkCompletion {
 public:
  virtual ~WorkCompletion() = default;
  /// The work could not be run, so this is its result. Throws `std::bad_alloc`.
  virtual void fail(const std::exception_ptr& failure) = 0;
  /// Runs `done` with the result.
  virtual void finish() = 0;

  // A manual clock waits for the result while this exists.
  std::shared_ptr<const TimePoint> expected;
  std::atomic<bool> finished = false;
};

/// A coroutine is suspended until its work is done, so it cannot pile work up as a callback can. It
/// waits for room by taking its place in the queue, beyond the limit.
enum class WhenFull : std::uint8_t { fail, wait };

/// The pool's half.
class WorkItem : public ListLink<WorkItem> {
 public:
  virtual ~WorkItem() = default;
  virtual void run() noexcept = 0;

  Mailbox mailbox;
  std::weak_ptr<WorkCompletion> completion;
  std::stop_source stop;
  std::shared_ptr<WorkItem> self;  // This keeps it alive while it is in one of the pool's lists.
  WhenFull when_full = WhenFull::fail;
  bool begun = false;
};

template <class F>
decltype(auto) call_work(F& work, const std::stop_source& stop) {
  if constexpr (std::is_invocable_v<F&, std::stop_token>) {
    return work(stop.get_token());
  } else {
    return work();
  }
}

template <class F>
using WorkResult = decltype(call_work(std::declval<F&>(), std::declval<std::stop_source&>()));

template <class F>
class WorkItemOf final : public WorkItem {
 public:
  explicit WorkItemOf(F work) : work_(std::in_place, std::move(work)) {}

  void run() noexcept override {
    // We give up our share of the result before `done` can run, so that the loop's thread destroys
    // it.
    std::promise<WorkResult<F>> outcome = std::move(promise);
    try {
      if constexpr (std::is_void_v<WorkResult<F>>) {
        call_work(*work_, stop);
        outcome.set_value();
      } else {
        outcome.set_value(call_work(*work_, stop));
      }
    } catch (...) {
      outcome.set_exception(std::current_exception());
    }
    work_.reset();  // The captures are destroyed before `done` can run.
  }

  std::promise<WorkResult<F>> promise;

 private:
  std::optional<F> work_;
};

template <class Result, class Done>
class WorkCompletionOf final : public WorkCompletion {
 public:
  WorkCompletionOf(std::future<Result> result, Done done)
      : result_(std::move(result)), done_(std::move(done)) {}

  void fail(const std::exception_ptr& failure) override {
    std::promise<Result> failed;
    failed.set_exception(failure);
    result_ = failed.get_future();
  }
  void finish() override {
    expected.reset();
    Done done = std::move(*done_);
    done_.reset();
    done(std::move(result_));
  }

 private:
  std::future<Result> result_;
  std::optional<Done> done_;
};

}  // namespace tickloop::detail
