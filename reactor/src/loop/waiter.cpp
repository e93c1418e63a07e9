#include "loop/waiter.hpp"

#include <algorithm>
#include <climits>

#include "sys/errors.hpp"

namespace tickloop::detail {

Waiter::Waiter(const LoopOptions& options, Clock& clock, Poller& poller, Inbox& inbox, Meter& meter)
    : resolution_(not_negative(options.resolution, "resolution")),
      clock_(clock),
      poller_(poller),
      inbox_(inbox),
      meter_(meter),
      lead_(not_negative(options.spin, "spin")) {
  if (clock_.manual()) {
    resolution_ = Duration::zero();
    lead_ = SpinLead(Duration::zero());
  } else if (options.wake == Wake::timerfd) {
    alarm_.emplace(poller.kernel());
  }
  add_wakers();
}

void Waiter::add_wakers() {
  poller_.add_waker(inbox_.fd());
  if (alarm_) poller_.add_waker(alarm_->fd());
}

void Waiter::renew() {
  inbox_.renew();
  if (alarm_) alarm_->renew(poller_.kernel());
  poller_.renew();
  add_wakers();
}

TimePoint Waiter::wake_for(TimePoint deadline) const noexcept {
  if (resolution_ == Duration::zero()) return deadline;
  const Duration past = deadline.time_since_epoch() % resolution_;
  return past == Duration::zero() ? deadline : later_by(deadline, resolution_ - past);
}

void Waiter::wait(TimePoint timer_wake, TimePoint limit) {
  const TimePoint began = clock_.cached();
  // On the manual clock no amount of waiting brings a deadline closer.
  const TimePoint wake =
      clock_.manual() && timer_wake > began ? limit : std::min(limit, timer_wake);
  if (wake <= began) return poll();

  const bool spins =
      lead_.most() > Duration::zero() && wake == timer_wake && wake != TimePoint::max();
  const TimePoint sleep_end = spins ? begin_of_spin(wake) : wake;
  if (began < sleep_end) {
    const TimePoint asked = sleep_until(sleep_end);
    if (spins && clock_.cached() >= asked) lead_.add(clock_.cached() - asked);
    // A wait that found events so quickly cannot have slept. Its time was the cost of fetching
    // them.
    const auto events = static_cast<Duration::rep>(poller_.events_left());
    if (events > 0 && clock_.cached() - began < Duration(3000 + 300 * events)) {
      return meter_.polled(clock_.cached());
    }
  } else {
    spin_until(wake);
  }
  meter_.waited(began, wake, clock_.cached());
}

/// The answer stands while the deadline does, so that I/O neither moves the alarm nor ends a spin.
TimePoint Waiter::begin_of_spin(TimePoint wake) noexcept {
  if (std::exchange(spin_to_, wake) == wake) return spin_from_;
  // A timeout is whole milliseconds, so to be awake in time it may have to spin for one more.
  const Duration rounding = alarm_ ? Duration::zero() : std::chrono::milliseconds(1);
  const Duration wait = wake - clock_.cached() - rounding;
  const Duration lead = lead_.for_wait(wait);
  if (wait > Duration::zero() && lead >= wait) lead_.add_sleepless(wait);
  return spin_from_ = later_by(wake - lead, -rounding);
}

/// Returns the time at which it asked the kernel to wake us.
TimePoint Waiter::sleep_until(TimePoint wake) {
  int milliseconds = -1;
  if (alarm_) {
    ring_by(wake);
  } else if (wake != TimePoint::max()) {
    // We round up, because a wait that ended early would be followed by another.
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(
        std::min<Duration>(wake - clock_.cached(), std::chrono::milliseconds(INT_MAX)));
    milliseconds = static_cast<int>(left.count());
    wake = later_by(clock_.cached(), left);
  }
  const Finally awake([&] { inbox_.awake(); });
  const bool may_sleep = inbox_.prepare_to_sleep();
  if (may_sleep) ++meter_.stats().wakeups;
  poller_.fetch(may_sleep ? milliseconds : 0);
  clock_.refresh();
  return wake;
}

void Waiter::spin_until(TimePoint wake) {
  do {
    poller_.fetch(0);
  } while (clock_.refresh() < wake && !poller_.has_events() && !inbox_.has_mail());
}

/// We cannot tell how promptly an outer loop wakes, so it gets the whole of the spin.
void Waiter::set_alarm(TimePoint timer_wake) {
  ring_by(timer_wake == TimePoint::max() ? timer_wake : timer_wake - lead_.most());
}

void Waiter::ring_by(TimePoint time) {
  if (alarm_->ring_by(time, clock_.cached())) ++meter_.stats().timerfd_arms;
}

}  // namespace tickloop::detail
