// How the loop waits, and how it lets an outer loop wait in its place.
#include <algorithm>
#include <climits>

#include "base/finally.hpp"
#include "core/core.hpp"

namespace tickloop::detail {

void Core::wait(TimePoint limit) {
  end_busy_spell();
  if (poller_.has_events()) return;  // a batch that was cut short is finished first

  // On the manual clock no amount of waiting brings a deadline closer.
  const TimePoint timer = timer_wake();
  const TimePoint began = clock_.cached();
  const TimePoint wake = clock_.manual() && timer > began ? limit : std::min(limit, timer);
  if (wake <= began || stopping_ || has_work()) {
    poller_.fetch(0);
    clock_.refresh();
    return;
  }

  // A timeout is whole milliseconds, so to be awake in time it may have to spin for one more.
  const bool spins = options_.spin.get() > Duration::zero() && wake == timer && !clock_.manual();
  const Duration rounding = spins && !alarm_ ? std::chrono::milliseconds(1) : Duration::zero();
  const TimePoint spin_from = spins ? later_by(wake - options_.spin.get(), -rounding) : wake;
  if (began < spin_from || wake == TimePoint::max()) {
    sleep_until(wake == TimePoint::max() ? wake : spin_from);
    clock_.refresh();
  } else {
    do {
      poller_.fetch(0);
    } while (clock_.refresh() < wake && !poller_.has_events() && !inbox_->has_mail());
  }
  stats_.idle += clock_.cached() - began;
  busy_since_ = clock_.cached();
}

void Core::sleep_until(TimePoint wake) {
  int milliseconds = -1;
  if (alarm_) {
    if (alarm_->ring_by(wake, clock_.cached())) ++stats_.timerfd_arms;
  } else if (wake != TimePoint::max()) {
    // Rounded up: a wait that ended early would be followed by another.
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(
        std::min<Duration>(wake - clock_.cached(), std::chrono::milliseconds(INT_MAX)));
    milliseconds = static_cast<int>(left.count());
  }
  const Finally awake([&] { inbox_->awake(); });
  if (!inbox_->prepare_to_sleep()) return poller_.fetch(0);
  ++stats_.wakeups;
  poller_.fetch(milliseconds);
}

/// When the wheel next needs attention, rounded up to the resolution.
TimePoint Core::timer_wake() const noexcept {
  const TimePoint wake = timers_.next_wake().value_or(TimePoint::max());
  const Duration resolution = options_.resolution;
  if (resolution == Duration::zero() || clock_.manual()) return wake;
  const Duration past = wake.time_since_epoch() % resolution;
  return past == Duration::zero() ? wake : later_by(wake, resolution - past);
}

/// Whether there is work that the epoll set does not show, timers aside.
bool Core::has_work() const noexcept {
  return poller_.has_events() || !mail_.tasks.empty() || mail_.stop || inbox_->has_mail() ||
         hooks_.has_new();
}

int Core::embed() {
  if (!std::exchange(embedded_, true)) alert_outer_loop();
  return poller_.fd();
}

void Core::alert_outer_loop() {
  if (!embedded_ || running_ || owner == nullptr) return;
  inbox_->prepare_to_sleep();
  const bool unfinished = stopping_ || step_ != Step::begin || (hooks_owed_ && !hooks_.empty());
  if (unfinished || has_work()) inbox_->ring();
  outer_loop_waits_ = alarm_.has_value();
  if (outer_loop_waits_) set_alarm_for_outer_loop();
}

void Core::set_alarm_for_outer_loop() {
  TimePoint wake = timer_wake();
  if (wake != TimePoint::max()) wake -= options_.spin.get();
  if (alarm_->ring_by(wake, clock_.cached())) ++stats_.timerfd_arms;
}

}  // namespace tickloop::detail
