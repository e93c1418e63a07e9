#include "loop/clock_queue.hpp"

#include "loop/core.hpp"

namespace tickloop::detail {

TimePoint next_matching(TimePoint earliest, Duration period, Duration phase) noexcept {
  const auto within_period = [period](Duration span) {
    const Duration rest = span % period;
    return rest < Duration::zero() ? rest + period : rest;
  };
  return later_by(earliest,
                  within_period(within_period(phase) - within_period(earliest.time_since_epoch())));
}

ClockQueue::ClockQueue(Core& core, OtherClock clock) : core_(core), clock_(clock) {
  if (core.clock().manual()) return;
  timerfd_ = make_timerfd(kernel_id(clock));
  // The kernel reports a step of the clock only once the timerfd has been armed.
  arm(TimePoint::max());
  core.poller().add(timerfd_.get(), Io::read, Trigger::level, [this](Io) { on_timerfd(); });
  core.add_listener(*this);
}

TimePoint ClockQueue::now() const noexcept { return core_.clock().read(clock_); }

void ClockQueue::start(ClockTimer& timer, TimePoint deadline, Duration period, Duration phase) {
  if (clock_was_set_) realign();  // That step came before this start, and must not move it.
  // Moving a past deadline up to the present puts it behind every timer that is due already.
  deadline = std::max(deadline, now());
  if (deadline < armed_for_) arm(deadline);
  heap_.start(timer, deadline);
  timer.period = period;
  timer.phase = phase;
  timer.last_run.reset();
  timer.unlink();
  if (period != Duration::zero() && clock_ == OtherClock::wall) aligned_.push_back(timer);
  timer.started_in_turn = core_.turn_number();
  schedule_if_due();
}

bool ClockQueue::stop(ClockTimer& timer) noexcept {
  timer.unlink();
  return heap_.stop(timer);
}

void ClockQueue::arm(TimePoint deadline) {
  // A child that has not taken the loop over would be setting its parent's timerfd.
  if (!timerfd_ || core_.is_inherited()) return;
  const int flags = clock_ == OtherClock::wall ? TFD_TIMER_CANCEL_ON_SET : 0;
  if (set_timerfd(timerfd_.get(), deadline, flags) < 0) {
    if (errno != ECANCELED) throw system_failure(errno, "timerfd_settime");
    on_clock_set();  // The timerfd is armed, and this was our only notice of a step.
  }
  armed_for_ = deadline;
}

Duration ClockQueue::time_to_first() const noexcept {
  const TimePoint first = heap_.next_wake().value_or(TimePoint::max());
  const TimePoint reading = now();
  if (first <= reading) return Duration::zero();
  Duration::rep left = 0;
  const bool too_far = __builtin_sub_overflow(first.time_since_epoch().count(),
                                              reading.time_since_epoch().count(), &left);
  return too_far || first == TimePoint::max() ? Duration::max() : Duration(left);
}

void ClockQueue::schedule_if_due() noexcept {
  if (time_to_first() == Duration::zero()) core_.schedule(*this);
}

void ClockQueue::on_clock_set() noexcept {
  clock_was_set_ = true;
  core_.schedule(*this);
}

void ClockQueue::on_timerfd() noexcept {
  std::uint64_t expiries = 0;
  if (::read(timerfd_.get(), &expiries, sizeof(expiries)) < 0 && errno == ECANCELED)
    clock_was_set_ = true;
  core_.schedule(*this);
}

void ClockQueue::on_takeover() {
  timerfd_.replace_file(make_timerfd(kernel_id(clock_)));
  on_clock_set();  // It may have been, and the old timerfd had the notice.
}

/// After a step back, a periodic timer runs at the next matching reading of the new clock, unless
/// it has just run for that very reading.
void ClockQueue::realign() {
  const TimePoint reading = now();
  for (ClockTimer* timer = aligned_.first(); timer != nullptr; timer = aligned_.after(*timer)) {
    TimePoint next = next_matching(reading, timer->period, timer->phase);
    if (next == timer->last_run) next = later_by(next, timer->period);
    if (next < timer->deadline()) heap_.start(*timer, next);
  }
  clock_was_set_ = false;
}

void ClockQueue::on_ready() {
  if (clock_was_set_) realign();
  const TimePoint reading = now();
  Budget one(1);
  auto* timer = static_cast<ClockTimer*>(heap_.first_due(reading, one));
  if (timer == nullptr) {
    return arm(heap_.next_wake().value_or(TimePoint::max()));
  }
  // A timer that keeps starting itself runs once a turn.
  if (timer->started_in_turn == core_.turn_number()) return core_.schedule_for_next_turn(*this);
  Beat beat{timer->deadline(), 0, {}};
  if (timer->period == Duration::zero()) {
    heap_.stop(*timer);
  } else {
    beat = next_beat(timer->deadline(), timer->period, Missed::skip, reading);
    heap_.start(*timer, beat.next);
    timer->last_run = beat.deadline;
  }
  // We come back for the next timer, or to arm the timerfd, even if this one throws.
  core_.schedule(*this);
  ++core_.meter().stats().timers_run;
  timer->on_due(beat);
}

}  // namespace tickloop::detail
