// A timer that you own: make it a member of what it times.
//
//   Timer idle(loop, [this] { disconnect(); });
//   idle.start_at(loop.now() + 30s);   // again on every message: pushing back is a few stores
#pragma once

#include <cstdint>
#include <tickloop/loop.hpp>

namespace tickloop {

namespace detail {

/// All that the core needs of a timer that is never periodic.
struct OneShotTimer : TimerNode {
  Task callback;
};

/// A timer as the core sees it.
struct TimerState : OneShotTimer {
  Duration period{};
  // The next run of a timer that is periodic or has slack, before any slack is added. It stays in
  // the past while a periodic timer catches up.
  TimePoint due;
};

/// No timer has this core. Unlike null, it does not match an inert timer.
inline constinit CoreBase no_core;
/// The core of the timer that this thread last used; timer.cpp says why. It is read in the caller's
/// code, where the compiler picks the fastest way that suits a program or a plugin.
inline constinit thread_local CoreBase* likely_core = &no_core;

}  // namespace detail

/// Never runs early, and never after `stop` or destruction. Timers run by deadline, and equal
/// deadlines in the order last started. Loop thread only. Every `start` restarts an active timer,
/// and may throw `std::bad_alloc`, which leaves the timer as it was.
class Timer {
 public:
  /// An inert timer, as one is after a move or once its loop is gone: starting it does nothing.
  Timer() noexcept = default;
  /// A stopped timer. Throws `std::invalid_argument` if the callback is empty.
  [[nodiscard]] Timer(Loop& loop, Task callback);
  /// An active timer keeps its deadline and its place in the order.
  Timer(Timer&& other) noexcept;
  /// Stops this timer, then takes over the other.
  Timer& operator=(Timer&& other) noexcept;
  /// Stops the timer. Its own callback may do this; the captures live until it returns.
  ~Timer();

  /// Runs once, `delay` after a fresh reading of the clock.
  void start(AnyDuration delay);
  /// Runs once at `deadline`; one that has passed counts as the time that the loop last read. It
  /// reads no clock itself, so this is the fastest way to start a timer or push it back.
  void start_at(AnyTime deadline) { start_on(detail::likely_core, deadline.get()); }
  /// Runs every `period` from now, without drift. Throws `std::invalid_argument` unless the period
  /// is positive.
  void start_every(AnyDuration period, Missed missed = Missed::skip);
  /// The same, with the first run at `first`. If that has passed, it still sets the phase.
  void start_every_at(AnyTime first, AnyDuration period, Missed missed = Missed::skip);
  /// True if that prevented a run.
  bool stop() noexcept { return stop_on(detail::likely_core); }
  /// From its next start, the timer may run up to `slack` late, so that it can share a wake-up with
  /// others. It is still never early, but may run after one with a later deadline. A periodic timer
  /// does not drift, and uses at most half its period. Throws `std::invalid_argument` if negative.
  void set_slack(AnyDuration slack);

  /// Whether a run is to come. In its own callback, a periodic timer is active and another is not.
  [[nodiscard]] bool active() const noexcept;
  /// In the timer's callback, that run's deadline. Elsewhere, the next or the last one.
  [[nodiscard]] TimePoint deadline() const noexcept;
  /// In the timer's callback, how many runs were skipped just before this one. Elsewhere, zero.
  [[nodiscard]] std::uint64_t missed() const noexcept;
  /// The timer's loop, or null if the timer is inert.
  [[nodiscard]] Loop* loop() const noexcept { return core_.loop(); }

 private:
  void take(Timer& other) noexcept;
  void start_on(detail::CoreBase* likely, TimePoint deadline);
  bool stop_on(detail::CoreBase* likely) noexcept;

  detail::CoreRef core_;
  detail::TimerState state_;
};

}  // namespace tickloop
