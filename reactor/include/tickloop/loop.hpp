// The event loop.
//
//   tickloop::Loop loop({.wake = tickloop::Wake::timerfd});
//   loop.after(5s, [&] { loop.stop(); });
//   loop.run();
#pragma once

#include <optional>
#include <system_error>
#include <tickloop/callback.hpp>
#include <tickloop/detail/core_ref.hpp>
#include <tickloop/loop_options.hpp>
#include <tickloop/mailbox.hpp>
#include <tickloop/stats.hpp>
#include <tickloop/time.hpp>
#include <tickloop/timer_id.hpp>

namespace tickloop {

/// One epoll set and one timer wheel. Each turn runs the `BeforeWait` hooks, waits, handles ready
/// I/O, runs due timers, then runs posted tasks.
///
/// `stop`, `post` and `mailbox` are for any thread. Everything else, handles included, is for the
/// loop's thread: the one that is running it, or any one at a time while it is not running.
/// A callback may make any call, and may destroy the loop; only running it again is refused.
/// A forked child that runs the loop takes it over, with kernel objects of its own.
/// Whatever takes a callback throws `std::invalid_argument` if it is empty, and `std::bad_alloc`.
class Loop {
 public:
  /// Throws `std::system_error`, or `std::invalid_argument` for a negative option.
  explicit Loop(const LoopOptions& options = {});
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  /// Destroys pending timers and tasks without running them. Handles that remain become inert.
  ~Loop();

  // The next five throw `std::logic_error` if the loop is running already, `std::system_error` if
  // the wait fails, and whatever a callback throws. The next run then goes on with nothing lost.
  // Those that return a bool return false if `stop` ended them.

  /// Runs until `stop`, even with nothing to do.
  void run();
  /// Runs for this long, or until `stop`. On the manual clock it is `advance`.
  bool run_for(AnyDuration duration);
  /// Runs one turn, which waits for I/O, a task or the wheel. It may wake with nothing to run.
  bool run_once();
  /// Runs one turn that does not wait.
  bool poll();
  /// Moves the manual clock without sleeping. It stops at each deadline, the end included, and runs
  /// turns there until nothing is left to do. Throws `std::logic_error` if an instant has not
  /// settled after 100,000 turns, or if the clock is not manual.
  bool advance(AnyDuration duration);

  /// Moves the manual clock and runs nothing, as if the thread had been blocked. A callback may
  /// call it. Throws `std::logic_error` if the clock is not manual.
  void stall(AnyDuration duration);
  /// Sets the manual wall clock, forward or back, to any `std::chrono::system_clock` time. It
  /// starts at that clock's epoch. This and the next run nothing, and throw as `stall` does.
  void set_wall_clock(detail::AnyWallTime time);
  /// Moves the manual wall clock and boot clock, and not the steady one, as a suspend would.
  void suspend(AnyDuration duration);

  /// Ends the current run, or else the next one: the turn finishes, and the hooks run. Tasks that
  /// were posted before the `stop` run first. Any thread, but not a signal handler.
  void stop() noexcept;
  /// Runs `task` on the loop's thread, in order for each sender. Any thread, while the loop lives.
  void post(Task task);
  /// A way to post that may outlive the loop. Any thread.
  [[nodiscard]] Mailbox mailbox() const noexcept;

  /// The time: while the loop runs, as read before the current step; otherwise fresh.
  [[nodiscard]] TimePoint now() const noexcept;
  /// The time, always fresh. It is `steady_clock::now()` unless the clock is manual.
  [[nodiscard]] TimePoint read_clock() const noexcept;
  /// The wall clock, always fresh. It is `system_clock::now()` unless the clock is manual.
  [[nodiscard]] std::chrono::system_clock::time_point wall_now() const noexcept;

  /// Runs `task` once, `delay` after a fresh reading of the clock. The loop owns the timer.
  TimerId after(AnyDuration delay, Task task);
  /// Runs `task` once at `deadline`, or on the next turn if that has passed.
  TimerId at(AnyTime deadline, Task task);
  /// Runs `task` every `period`, without drift, until cancelled. Throws `std::invalid_argument`
  /// unless the period is positive.
  TimerId every(AnyDuration period, Task task, Missed missed = Missed::skip);
  /// Destroys a timer that the loop owns. True if that prevented a run.
  bool cancel(TimerId id) noexcept;

  /// For an outer loop to wait on: it is readable whenever `poll` has work. Timers count only in
  /// timerfd mode; otherwise use `next_deadline`. Throws `std::system_error`.
  [[nodiscard]] int fd() const;
  /// When `poll` should next be called for the timers' sake: never later than the first is due,
  /// perhaps earlier, and empty if there are none.
  [[nodiscard]] std::optional<TimePoint> next_deadline() const noexcept;

  /// Has `callback` get the errors of every server, client and socket that has no `on_error` of its
  /// own. It replaces an earlier callback, and may be empty. Without one, such errors are written
  /// to standard error, at most one line a second.
  void on_error(Callback<void(const std::system_error&)> callback);

  /// What the loop has done so far. Keeping count costs no system call.
  [[nodiscard]] Stats stats() const noexcept;
  /// Starts the count again.
  void reset_stats() noexcept;

 private:
  friend detail::Core;

  detail::CoreRef core_;
};

}  // namespace tickloop
