// A loop's timers: the wheel, the timers that the loop owns, and the one that is running.
#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <tickloop/detail/timer_state.hpp>
#include <tickloop/time.hpp>
#include <tickloop/timer/wheel.hpp>
#include <tickloop/timer_id.hpp>

#include "loop/clock.hpp"
#include "loop/histogram.hpp"
#include "loop/timer_tag.hpp"

namespace tickloop::detail {

class TimerSet {
 public:
  struct Repeat {
    Duration period;
    Missed missed;
  };

  /// The run whose callback is on the stack.
  struct Run {
    // It is null if no timer is running, or if that has been destroyed.
    OneShotTimer* timer = nullptr;
    TimePoint deadline;
    std::uint64_t skipped = 0;
  };

  explicit TimerSet(const Clock& clock) : clock_(clock), wheel_(clock.cached()) {}

  /// Every start comes through here, unless it is plain.
  void schedule(OneShotTimer& timer, TimePoint deadline) {
    // Moving a past deadline up to the present puts it behind every timer that is due already.
    if (deadline <= clock_.cached()) owe_until(deadline = clock_.cached());
    if (observer_) [[unlikely]]
      observer_(deadline);
    wheel_.start(timer, deadline);
  }
  /// Has `observer` told the deadline of each timer that is about to start. It may be empty.
  void before_each_start(Callback<void(TimePoint)> observer) noexcept {
    observer_ = std::move(observer);
  }
  /// These two allow for the timer's slack.
  void start(TimerState& timer, TimePoint deadline);
  void start(TimerState& timer, TimePoint first, Repeat repeat);
  /// Whether starting this timer once is a matter for the wheel alone, as the next does it.
  [[nodiscard]] bool is_plain_start(const TimerState& timer, TimePoint deadline) const noexcept {
    return !observer_ && deadline > clock_.cached() && TimerTag(timer).plain();
  }
  void start_plainly(TimerState& timer, TimePoint deadline) { wheel_.start(timer, deadline); }
  bool stop(TimerState& timer) noexcept { return wheel_.stop(timer); }
  /// Stops a timer that is about to be destroyed.
  void forget(OneShotTimer& timer) noexcept {
    wheel_.stop(timer);
    if (run_.timer == &timer) run_.timer = nullptr;
  }
  /// Puts `to`, which must be stopped, in the place of `from`.
  void transfer(TimerState& from, TimerState& to) noexcept;

  TimerId add_owned(TimePoint first, std::optional<Repeat> repeat, Task callback);
  bool cancel_owned(TimerId id) noexcept;

  [[nodiscard]] const Run& current_run() const noexcept { return run_; }
  [[nodiscard]] std::optional<TimePoint> next_wake() const noexcept { return wheel_.next_wake(); }
  [[nodiscard]] Histogram& lateness() noexcept { return lateness_; }

  /// Timers that are due by this time do not wait for the loop's resolution. They were due already
  /// when they were started, or when the last step of timers began.
  [[nodiscard]] TimePoint owed_until() const noexcept { return owed_until_; }
  void owe_until(TimePoint time) noexcept { owed_until_ = std::max(owed_until_, time); }

  void begin_step() noexcept {
    mark_ = wheel_.starts();
    owe_until(clock_.cached());
  }
  /// Runs a bounded number of due timers, none started since `begin_step`, and stops early once the
  /// clock passes `until`. False if there was nothing at all to do.
  bool run_due(TimePoint until);

  /// Destroys the owned timers. The wheel is left as it is, and must not be used again.
  void close() noexcept;

 private:
  struct Owned : TimerState {
    TimerId id;  // It is empty while this entry is free.
    std::uint32_t index = 0;
    std::uint32_t next_free = 0;
  };

  void schedule_beat(TimerState& timer, TimePoint due, Duration period);
  void run(OneShotTimer& timer, TimePoint now);
  void release(Owned& timer) noexcept;

  const Clock& clock_;
  Callback<void(TimePoint)> observer_;
  Run run_;
  std::uint64_t mark_ = 0;
  TimePoint owed_until_ = TimePoint::min();
  bool closed_ = false;
  TimerWheel<> wheel_;
  std::deque<Owned> owned_;       // A deque never moves its elements.
  std::uint32_t first_free_ = 0;  // It is the size of `owned_` if none is free.
  std::uint32_t owned_in_use_ = 0;
  Histogram lateness_;
};

}  // namespace tickloop::detail
