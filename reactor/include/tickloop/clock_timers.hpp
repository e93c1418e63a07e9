// Timers on the wall clock, and timers that go on counting while the machine is suspended.
//
//   WallTimer nightly(loop, [] { back_up(); });
//   nightly.start_every(24h, 3h);   // at 03:00 UTC
#pragma once

#include <chrono>
#include <cstdint>
#include <tickloop/loop.hpp>

namespace tickloop {

/// Runs when `std::chrono::system_clock` reads its deadline, however that clock is set meanwhile.
/// It is a handle like `Timer`: it moves and does not copy, its callback may make any call, and
/// every start restarts it. A start may throw `std::bad_alloc` or `std::system_error`. Loop thread
/// only.
class WallTimer {
 public:
  /// An inert timer, as one is after a move or once its loop is gone: starting it does nothing.
  WallTimer() noexcept = default;
  /// A stopped timer. Throws `std::invalid_argument` if the callback is empty, and
  /// `std::system_error` if the loop cannot get a timerfd for this clock.
  [[nodiscard]] WallTimer(Loop& loop, Task callback);

  /// Runs once at `deadline`, a `system_clock` time in any unit, or on the next turn if it has
  /// passed.
  void start_at(AnyWallTime deadline);
  /// Runs whenever UTC, modulo `period`, equals `offset`, beginning after the present reading. Runs
  /// that a step forward or a suspend passes over become one. After a step back it runs at the next
  /// matching reading, unless it has just run for that very one. Throws `std::invalid_argument`
  /// unless the period is positive.
  void start_every(AnyDuration period, AnyDuration offset = {});
  /// True if that prevented a run.
  bool stop() noexcept;

  /// Whether a run is to come.
  [[nodiscard]] bool active() const noexcept;
  /// In the timer's callback, that run's deadline. Elsewhere, the next or the last one.
  [[nodiscard]] std::chrono::system_clock::time_point deadline() const noexcept;
  /// In the timer's callback, how many runs were skipped just before this one. Elsewhere, zero.
  [[nodiscard]] std::uint64_t missed() const noexcept;
  /// The timer's loop, or null if the timer is inert.
  [[nodiscard]] Loop* loop() const noexcept;

 private:
  detail::ImplPtr impl_;
};

/// Counts time on CLOCK_BOOTTIME, which goes on during a suspend and is never set. Use it for a
/// lease or anything else that expires in the outside world. It does not wake the machine. In all
/// else it is like `WallTimer`.
class BootTimer {
 public:
  /// An inert timer.
  BootTimer() noexcept = default;
  /// A stopped timer.
  [[nodiscard]] BootTimer(Loop& loop, Task callback);

  /// Runs once, after `delay`.
  void start(AnyDuration delay);
  /// Runs every `period` from now, without drift. Missed runs become one. Throws
  /// `std::invalid_argument` unless the period is positive.
  void start_every(AnyDuration period);
  /// True if that prevented a run.
  bool stop() noexcept;

  /// Whether a run is to come.
  [[nodiscard]] bool active() const noexcept;
  /// As for `WallTimer`, but as the time since the machine booted, or since the manual clock began.
  [[nodiscard]] Duration deadline() const noexcept;
  /// In the timer's callback, how many runs were skipped just before this one. Elsewhere, zero.
  [[nodiscard]] std::uint64_t missed() const noexcept;
  /// The timer's loop, or null if the timer is inert.
  [[nodiscard]] Loop* loop() const noexcept;

 private:
  detail::ImplPtr impl_;
};

}  // namespace tickloop
