#include "loop/manual_time.hpp"

#include <tickloop/loop.hpp>

namespace tickloop {

using detail::ManualTime;

bool Loop::advance(AnyDuration duration) {
  return ManualTime::of(*this, "advance").advance(duration);
}

void Loop::stall(AnyDuration duration) {
  ManualTime& time = ManualTime::of(*this, "stall");
  time.clock_.move_to(later_by(time.clock_.read(), duration));
  if (!core_->running()) time.clock_.refresh();
  time.on_clock_moved();
}

void Loop::set_wall_clock(AnyWallTime time) {
  ManualTime& manual = ManualTime::of(*this, "set_wall_clock");
  manual.clock_.set_wall(TimePoint(time.get().time_since_epoch()));
  for (ManualTime::Follower& follower : manual.followers_) follower.on_wall_clock_set();
}

void Loop::suspend(AnyDuration duration) {
  ManualTime& time = ManualTime::of(*this, "suspend");
  time.clock_.move_other_clocks(std::max(duration.get(), Duration::zero()));
  time.on_clock_moved();
}

ManualTime& ManualTime::of(const Loop& loop, const char* call) {
  Core& core = Core::of(loop);
  if (core.kernel() != nullptr)
    throw std::logic_error(
        std::string(call) +
        " is not for a simulated host's loop: its Network and its Host move the clocks");
  if (!core.clock_.manual())
    throw std::logic_error(std::string(call) + " needs a loop with manual_clock");
  return core.service<ManualTime>();
}

bool ManualTime::advance(Duration duration) {
  const TimePoint end = std::min(later_by(clock_.read(), duration), Clock::end_of_time);
  return core_.run([&] {
    for (settle_instant(end); !core_.must_return() && clock_.read() < end; settle_instant(end))
      move_on(end);
    if (core_.stopping_) core_.finish_run();
  });
}

void ManualTime::run() {
  core_.run([&] {
    while (!core_.must_return()) {
      core_.turn(TimePoint::min());
      if (!is_settled() || core_.must_return()) continue;
      // A periodic timer takes it this far while we wait for something that the clock cannot bring.
      if (clock_.read().time_since_epoch() > std::chrono::years(250))
        throw std::logic_error(
            "co::run: the manual clock has run out; is the coroutine waiting for another thread?");
      // With no deadline to move to, only a descriptor or another thread can bring more work.
      next_deadline() < Clock::end_of_time ? move_on(Clock::end_of_time)
                                           : core_.turn(TimePoint::max());
    }
    core_.finish_run();
  });
}

bool ManualTime::is_settled() const noexcept { return !core_.hooks_owed_ && !core_.has_work(); }

/// Runs turns until nothing is left to do at the clock's present reading.
void ManualTime::settle_instant(TimePoint end) {
  constexpr int max_turns = 100'000;
  TimePoint instant = clock_.read();
  for (int turns = 0; !core_.must_return();) {
    core_.turn(TimePoint::min());
    if (is_settled()) return;
    // A callback may have stalled. Past the end, only the timers that were due by then are owed.
    const TimePoint now = clock_.read();
    if (now > end && core_.timer_wake() > end && !core_.timeouts_.owes_any_by(end)) return;
    turns = std::exchange(instant, now) == now ? turns + 1 : 0;
    if (turns == max_turns) {
      throw std::logic_error(
          "advance: 100,000 turns did not settle one instant; a timer, task or descriptor is "
          "always ready");
    }
  }
}

/// Moves the clock to the next deadline, or sleeps for a moment if another thread owes us mail.
void ManualTime::move_on(TimePoint end) {
  if (core_.inbox_->expects_mail())
    return std::this_thread::sleep_for(std::chrono::microseconds(100));
  core_.meter_.polled(clock_.read());
  clock_.move_to(std::min(end, next_deadline()));
  core_.meter_.skip_to(clock_.refresh());
  on_clock_moved();
}

/// The steady time at which a timer of any clock is next due.
TimePoint ManualTime::next_deadline() const noexcept {
  TimePoint next = core_.timer_wake();
  for (const Follower& follower : followers_)
    next = std::min(next, later_by(clock_.read(), follower.time_to_first()));
  return next;
}

void ManualTime::on_clock_moved() noexcept {
  for (Follower& follower : followers_) follower.schedule_if_due();
}

}  // namespace tickloop
