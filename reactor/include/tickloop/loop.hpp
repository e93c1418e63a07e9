// The event loop.
//
//   tickloop::Loop loop({.wake = tickloop::Wake::timerfd});
//   loop.after(5s, [&] { loop.stop(); });
//   loop.run();
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <tickloop/callback.hpp>
#include <tickloop/detail/format.hpp>
#include <tickloop/detail/handles.hpp>
#include <tickloop/time.hpp>

namespace tickloop {

class Loop;
namespace detail {
class HostedLoop;
class Inbox;
class Kernel;
struct TimerIds;
}  // namespace detail

/// What ends a wait when a timer falls due. Printable with fmt.
enum class Wake : std::uint8_t {
  timeout,  ///< The `epoll_wait` timeout: up to 1 ms plus 0.1% of the wait late.
  timerfd,  ///< An absolute timerfd: as punctual as the kernel, for one more system call a sleep.
};

/// "timeout" or "timerfd". Any thread. Never throws.
[[nodiscard]] constexpr std::string_view to_string(Wake wake) noexcept {
  return wake == Wake::timerfd ? "timerfd" : "timeout";
}

/// Fill in what you need with designated initialisers. No duration may be negative.
struct LoopOptions {
  /// What ends a wait.
  Wake wake = Wake::timeout;
  /// Round wake-ups up to a multiple of this: less accuracy, fewer wake-ups. Zero is exact.
  AnyDuration resolution{};
  /// Wake up to this much early and poll until the deadline: more CPU, more accuracy. The loop
  /// learns how late its wake-ups come, and uses only as much of this as it needs.
  AnyDuration spin{};
  /// Cuts a step short after this long, so that a flood of I/O cannot delay a timer, nor a flood of
  /// timers or tasks delay I/O. The rest is kept for the next turn. Zero is off.
  AnyDuration time_slice{};
  /// For tests: time starts at zero, and moves only in `advance`, `run_for`, `co::run` and `stall`.
  /// It stands still for a look-up, a pool's work or a child, for up to half a second of real time.
  bool manual_clock = false;
};

/// How long after their deadlines timers ran. Percentiles are rounded up by at most 3.2%.
/// A plain value: any thread.
struct Lateness {
  Duration p50{};  ///< The median.
  Duration p90{};  ///< The 90th percentile.
  Duration p99{};  ///< The 99th percentile.
  Duration max{};  ///< The worst.
};

/// Totals since the loop was made or `reset_stats` was called. Printable with fmt.
/// A plain value: any thread.
struct Stats {
  std::uint64_t turns = 0;         ///< Turns of the loop.
  std::uint64_t wakeups = 0;       ///< Waits that were allowed to sleep.
  std::uint64_t events = 0;        ///< Ready descriptors handled, connections included.
  std::uint64_t timers_run = 0;    ///< Callbacks of timers.
  std::uint64_t tasks_run = 0;     ///< Posted tasks.
  std::uint64_t timerfd_arms = 0;  ///< Calls of `timerfd_settime`.
  Duration busy{};                 ///< The rest of the time in runs.
  Duration idle{};                 ///< Time spent in waits that slept or spun.
  Duration longest_turn{};         ///< The longest time from one wait to the next.
  Lateness lateness{};             ///< Of the timers run.
  /// Callers of a server whose TLS handshake failed.
  std::uint64_t failed_handshakes = 0;
};

/// One line for a log. Its wording may change. Any thread. Throws `std::bad_alloc`.
[[nodiscard]] std::string to_string(const Stats& stats);

/// What `after`, `at` and `every` return, and `cancel` takes. No id is given out twice in a
/// process, so one that is stale, default or from another loop cancels nothing. A plain value: any
/// thread. Never throws.
class TimerId {
 public:
  /// The id of no timer.
  constexpr TimerId() noexcept = default;

  /// Whether it ever named a timer.
  constexpr explicit operator bool() const noexcept { return serial_ != 0; }
  /// Ids compare in the order in which they were given out.
  friend constexpr auto operator<=>(const TimerId&, const TimerId&) noexcept = default;

 private:
  friend detail::TimerIds;
  friend std::hash<TimerId>;

  std::uint64_t serial_ = 0;
  std::uint32_t index_ = 0;
};

/// Posts tasks to one loop, and may outlive it. Get one from `Loop::mailbox`. Any thread may copy
/// it, post to it and destroy it.
class Mailbox {
 public:
  /// A mailbox with no loop: every `post` is false.
  Mailbox() noexcept = default;

  /// Queues `task` to run on the loop's thread, in order for each sender. False if the loop is
  /// gone. A task that is still queued when the loop is destroyed is destroyed without running.
  /// Throws `std::invalid_argument` if the task is empty, and `std::bad_alloc`.
  bool post(Task task) const;

 private:
  friend Loop;
  friend detail::Core;
  explicit Mailbox(std::shared_ptr<detail::Inbox> inbox) noexcept : inbox_(std::move(inbox)) {}

  std::shared_ptr<detail::Inbox> inbox_;
};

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
  void set_wall_clock(AnyWallTime time);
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

  /// Runs `task` once, `delay` after a fresh reading of the clock. The loop owns the timer, and
  /// keeps its memory for reuse until no such timer is left. glibc may keep it until `malloc_trim`.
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
  friend detail::HostedLoop;
  explicit Loop(std::shared_ptr<detail::Kernel> kernel);

  detail::CoreRef core_;
};

/// Calls back just before the loop waits: the place to flush what a turn has batched up.
/// Hooks run at the start of every turn, oldest first, and once more when `stop` or the end of
/// `run_for` ends a run. It moves and does not copy. Loop thread only.
class BeforeWait {
 public:
  /// An inert hook, as one is after a move or once its loop is gone.
  BeforeWait() noexcept = default;
  /// Runs `callback` until destroyed. Throws `std::invalid_argument` if the callback is empty, and
  /// `std::bad_alloc`.
  [[nodiscard]] BeforeWait(Loop& loop, Task callback);

 private:
  detail::Registration hook_;
};

}  // namespace tickloop

template <>
struct fmt::formatter<tickloop::Wake> : tickloop::detail::TextFormatter {};

template <>
struct fmt::formatter<tickloop::Stats> : tickloop::detail::TextFormatter {};

template <>
struct std::hash<tickloop::TimerId> {
  std::size_t operator()(const tickloop::TimerId& id) const noexcept {
    return std::hash<std::uint64_t>()(id.serial_);
  }
};
