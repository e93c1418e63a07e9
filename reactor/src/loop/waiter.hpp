// How the loop waits: by timeout or by timerfd, asleep or spinning.
#pragma once

#include <optional>

#include "loop/inbox.hpp"
#include "loop/meter.hpp"
#include "loop/poller.hpp"
#include "loop/spin_lead.hpp"

namespace tickloop::detail {

/// The timerfd that ends a wait in timerfd mode. It is one-shot and watched edge-triggered, so it
/// is never read and never disarmed. Only the clock shows that it has rung, so that must be read
/// after every fetch.
class Alarm {
 public:
  explicit Alarm(Kernel* kernel) { renew(kernel); }

  /// Gets a new timerfd, which is not armed, under the same number.
  void renew(Kernel* kernel) {
    fd_.replace_file(make_timerfd(kernel, CLOCK_MONOTONIC));
    armed_for_ = TimePoint::max();
  }

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }

  /// Makes sure that it rings no later than `deadline`. True if that took a system call. An alarm
  /// that is set too early is left alone: one wake-up is cheaper than following every push-back.
  bool ring_by(TimePoint deadline, TimePoint now) {
    if (armed_for_ <= now) armed_for_ = TimePoint::max();
    if (deadline >= armed_for_) return false;
    checked(set_timerfd(fd(), deadline), "timerfd_settime");
    armed_for_ = deadline;
    return true;
  }

 private:
  Descriptor fd_;
  TimePoint armed_for_ = TimePoint::max();
};

/// Every wait leaves a batch of events in the poller.
class Waiter {
 public:
  Waiter(const LoopOptions& options, Clock& clock, Poller& poller, Inbox& inbox, Meter& meter);

  /// When to wake for a timer's deadline: the deadline, rounded up to the loop's resolution.
  [[nodiscard]] TimePoint wake_for(TimePoint deadline) const noexcept;

  /// Fetches the events that are ready now. Inlined in `Core::wait`, and called before anything is
  /// worked out for a sleep, it saves such a turn 100 instructions.
  [[gnu::always_inline]] void poll() {
    poller_.fetch(0);
    // A poll takes no time to speak of, and whichever step has work to do reads the clock at its
    // end. But it may have taken the alarm's only event, and then the clock must show that as past.
    if (alarm_) clock_.refresh();
    meter_.polled(clock_.cached());
  }
  /// Waits for an event or a task, until `timer_wake` or `limit`, whichever is first.
  void wait(TimePoint timer_wake, TimePoint limit);

  /// Whether a timer can make the epoll descriptor readable, which it can in timerfd mode.
  [[nodiscard]] bool has_alarm() const noexcept { return alarm_.has_value(); }
  /// Makes the epoll descriptor readable in time for `timer_wake`. This needs an alarm.
  void set_alarm(TimePoint timer_wake);

  /// Gets a new eventfd, timerfd and epoll set, in a child that is taking the loop over.
  void renew();
  void close() noexcept { alarm_.reset(); }

 private:
  void add_wakers();
  TimePoint begin_of_spin(TimePoint wake) noexcept;
  TimePoint sleep_until(TimePoint wake);
  void spin_until(TimePoint wake);
  void ring_by(TimePoint time);

  Duration resolution_;
  Clock& clock_;
  Poller& poller_;
  Inbox& inbox_;
  Meter& meter_;
  std::optional<Alarm> alarm_;
  TimePoint spin_from_;  // These two are the spin that was planned last.
  TimePoint spin_to_ = TimePoint::max();
  SpinLead lead_;
};

}  // namespace tickloop::detail
