// The timers of the wall clock or the boot clock: one heap, and one timerfd on that clock.
#pragma once

#include <optional>
#include <tickloop/detail/ready_item.hpp>
#include <tickloop/timer/heap.hpp>

#include "loop/clock.hpp"
#include "loop/listeners.hpp"
#include "loop/schedule.hpp"
#include "sys/descriptor.hpp"

namespace tickloop::detail {

class Core;

/// It is linked while it is a periodic wall timer, since those must be found when the clock is set.
class ClockTimer : public TimerNode, public ListLink<ClockTimer> {
 public:
  /// The timer has been stopped or started again, and may do anything, even destroy itself.
  virtual void on_due(const Beat& beat) = 0;

  Duration period{};  // It is zero for a timer that runs once.
  Duration phase{};
  std::optional<TimePoint> last_run;
  std::uint32_t started_in_turn = 0;

 protected:
  ~ClockTimer() = default;
};

/// The first reading from `earliest` on that is `phase` plus a whole number of periods.
TimePoint next_matching(TimePoint earliest, Duration period, Duration phase) noexcept;

/// After any wake-up we read the clock, run what is due by it, and arm the timerfd again. That is
/// right whether the cause was a deadline, a step of the clock, or both. Timers run one at a time
/// from the ready queue, so any number can fall due together.
class ClockQueue final : private ReadyItem, private LoopListener {
 public:
  ClockQueue(Core& core, OtherClock clock);

  [[nodiscard]] TimePoint now() const noexcept;
  /// If it throws, the timer is as it was.
  void start(ClockTimer& timer, TimePoint deadline, Duration period, Duration phase);
  bool stop(ClockTimer& timer) noexcept;
  void close() noexcept { timerfd_ = {}; }

  // The manual clock has no timerfd, so the core calls these three in its place.
  [[nodiscard]] Duration time_to_first() const noexcept;
  void schedule_if_due() noexcept;
  void on_clock_set() noexcept;

 private:
  void on_timerfd() noexcept;
  void on_ready() override;
  void on_takeover() override;
  void arm(TimePoint deadline);
  void realign();

  Core& core_;
  OtherClock clock_;
  TimerHeap heap_;
  IntrusiveList<ClockTimer> aligned_;
  Descriptor timerfd_;
  TimePoint armed_for_ = TimePoint::max();
  bool clock_was_set_ = false;
};

}  // namespace tickloop::detail
