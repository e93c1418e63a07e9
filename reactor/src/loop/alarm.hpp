// The timerfd that ends a wait in timerfd mode.
#pragma once

#include <sys/timerfd.h>

#include <algorithm>
#include <tickloop/time.hpp>

#include "sys/descriptor.hpp"
#include "sys/errors.hpp"

namespace tickloop::detail {

/// Sets a timerfd to ring once, at `deadline` on its own clock. Returns what the system call does.
inline int set_timerfd(int fd, TimePoint deadline, int flags = 0) noexcept {
  // A zero it_value would disarm the timerfd, so the earliest deadline we ask for is 1 ns.
  const std::int64_t nanoseconds = std::max<std::int64_t>(deadline.time_since_epoch().count(), 1);
  itimerspec setting{};
  setting.it_value.tv_sec = nanoseconds / std::nano::den;
  setting.it_value.tv_nsec = nanoseconds % std::nano::den;
  return ::timerfd_settime(fd, TFD_TIMER_ABSTIME | flags, &setting, nullptr);
}

inline Descriptor make_timerfd(clockid_t clock) {
  return Descriptor(checked(::timerfd_create(clock, TFD_NONBLOCK | TFD_CLOEXEC), "timerfd_create"));
}

/// One-shot and watched edge-triggered, so it is never read and never disarmed.
class Alarm {
 public:
  Alarm() { renew(); }

  /// Gets a new timerfd, which is not armed, under the same number.
  void renew() {
    fd_.replace_file(make_timerfd(CLOCK_MONOTONIC));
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

}  // namespace tickloop::detail
