// An epoll set, and the descriptors that only exist to end its waits.
#pragma once

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <limits>
#include <span>
#include <tickloop/io.hpp>

#include "sys/descriptor.hpp"
#include "sys/fork.hpp"

namespace tickloop::detail {

/// With `once`, a descriptor is reported one time, and then not until it is modified.
enum class Trigger : std::uint8_t { level, edge, once };

/// It does not wait, and says yes if it cannot tell.
inline bool is_readable(int fd) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->poll(fd) != 0;
  pollfd entry{fd, POLLIN, 0};
  return ::poll(&entry, 1, 0) != 0;
}

/// Whether a read or a write would return at once, be it with an error. It does not wait. Unlike
/// epoll, this knows that a regular file always would. It says no for a closed descriptor.
inline bool is_ready_for(int fd, Io interest) noexcept {
  static_assert(POLLIN == EPOLLIN && POLLOUT == EPOLLOUT && POLLERR == EPOLLERR &&
                POLLHUP == EPOLLHUP);
  const int wanted = (interest & Io::read ? POLLIN : 0) | (interest & Io::write ? POLLOUT : 0);
  pollfd entry{fd, static_cast<short>(wanted), 0};
  if (Kernel* kernel = Kernel::of(fd)) {
    entry.revents = static_cast<short>(kernel->poll(fd));
  } else {
    while (::poll(&entry, 1, 0) < 0 && errno == EINTR) continue;
  }
  return (entry.revents & (wanted | POLLERR | POLLHUP)) != 0;
}

class Epoll {
 public:
  using Event = epoll_event;
  enum class Change : std::uint8_t {
    add = EPOLL_CTL_ADD,
    modify = EPOLL_CTL_MOD,
    remove = EPOLL_CTL_DEL
  };

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }
  /// Gets a new, empty set under the same number. Here and below, `kernel` is null for Linux.
  void renew(Kernel* kernel) {
    const int made = kernel != nullptr ? kernel->epoll_create() : ::epoll_create1(EPOLL_CLOEXEC);
    fd_.replace_file(Descriptor(checked(made, "epoll_create1")));
  }
  void close() noexcept { fd_ = {}; }

  /// `key` comes back in each event. Returns an `errno` value, or zero.
  int control(Change change, int target, Io interest = {}, Trigger trigger = {},
              std::uint64_t key = 0) const noexcept {
    Event event{.events = 0, .data = {.u64 = key}};
    if (interest & Io::read) event.events |= EPOLLIN;
    if (interest & Io::write) event.events |= EPOLLOUT;
    if (trigger != Trigger::level) event.events |= EPOLLET;
    if (trigger == Trigger::once) event.events |= EPOLLONESHOT;
    const int operation = static_cast<int>(change);
    Kernel* kernel = Kernel::of(fd());
    const int result = kernel != nullptr ? kernel->epoll_ctl(fd(), operation, target, &event)
                                         : ::epoll_ctl(fd(), operation, target, &event);
    return result == 0 ? 0 : errno;
  }

  /// Waits up to `milliseconds`, or for ever if that is -1, and returns the number of events.
  std::size_t wait(std::span<Event> events, int milliseconds) {
    Kernel* kernel = Kernel::of(fd());
    const int count =
        kernel != nullptr
            ? kernel->epoll_wait(fd(), events)
            : ::epoll_wait(fd(), events.data(), static_cast<int>(events.size()), milliseconds);
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno != EINTR) throw system_failure(errno, "epoll_wait");
    return 0;
  }
  /// Whether `wait` may have events. This takes none of them.
  [[nodiscard]] bool is_ready() const noexcept { return is_readable(fd()); }
  /// Says that this process is going on with the set, and not only finishing a run.
  void note_wait() noexcept { waited_after_ = ForkDetector::count(); }
  [[nodiscard]] bool has_waited_since_fork() const noexcept {
    return waited_after_ == ForkDetector::count();
  }

  static std::uint64_t key(const Event& event) noexcept { return event.data.u64; }
  /// What to report, given what the watcher wants by now.
  static Io readiness(const Event& event, Io interest) noexcept {
    if (event.events == EPOLLIN) [[likely]]
      return interest & Io::read;
    Io ready;
    if ((event.events & EPOLLERR) != 0) ready |= Io::error;
    if ((event.events & EPOLLHUP) != 0) ready |= Io::hangup;
    if ((event.events & EPOLLIN) != 0) ready |= Io::read;
    if ((event.events & EPOLLOUT) != 0) ready |= Io::write;
    return share_of(ready, interest);
  }
  /// The part of `ready` that concerns a watcher with this interest.
  static Io share_of(Io ready, Io interest) noexcept {
    // These two can come alone, and a callback that looked only for its own flag would spin.
    if (const Io failures = ready & (Io::error | Io::hangup))
      return interest ? failures | (interest & (Io::read | Io::write)) : Io::none;
    return ready & interest;
  }

 private:
  Descriptor fd_;
  unsigned waited_after_ = ForkDetector::count();
};

inline Descriptor make_eventfd(Kernel* kernel, std::string_view subject = {}) {
  const int made = kernel != nullptr ? kernel->eventfd() : ::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
  return Descriptor(checked(made, "eventfd", subject));
}

/// Watched edge-triggered, every write wakes the loop, so the counter is read only if it is full.
/// A signal handler may call this.
inline void ring_eventfd(int fd) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return static_cast<void>(kernel->eventfd_write(fd));
  eventfd_t count = 0;
  while (::eventfd_write(fd, 1) < 0 && errno == EAGAIN) ::eventfd_read(fd, &count);
}

/// The whole seconds of a time that is not negative. Where `time_t` has 32 bits, one that does not
/// fit would otherwise wrap around into the past.
template <class Seconds = std::time_t>
Seconds whole_seconds(std::int64_t nanoseconds) noexcept {
  return static_cast<Seconds>(
      std::min<std::int64_t>(nanoseconds / std::nano::den, std::numeric_limits<Seconds>::max()));
}

/// Sets a timerfd to ring once, at `deadline` on its own clock. Returns what the system call does.
inline int set_timerfd(int fd, TimePoint deadline, int flags = 0) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->timerfd_settime(fd, deadline);
  // A zero it_value would disarm the timerfd, so the earliest deadline we ask for is 1 ns.
  const std::int64_t nanoseconds = std::max<std::int64_t>(deadline.time_since_epoch().count(), 1);
  itimerspec setting{};
  setting.it_value.tv_sec = whole_seconds(nanoseconds);
  setting.it_value.tv_nsec = static_cast<long>(nanoseconds % std::nano::den);
  return ::timerfd_settime(fd, TFD_TIMER_ABSTIME | flags, &setting, nullptr);
}

/// Takes a timerfd's expiry. Returns an `errno` value, or zero.
inline int read_timerfd(int fd) noexcept {
  if (Kernel* kernel = Kernel::of(fd)) return kernel->timerfd_read(fd) < 0 ? errno : 0;
  std::uint64_t expiries = 0;
  return ::read(fd, &expiries, sizeof(expiries)) < 0 ? errno : 0;
}

inline Descriptor make_timerfd(Kernel* kernel, clockid_t clock) {
  const int made = kernel != nullptr ? kernel->timerfd_create(clock)
                                     : ::timerfd_create(clock, TFD_NONBLOCK | TFD_CLOEXEC);
  return Descriptor(checked(made, "timerfd_create"));
}

}  // namespace tickloop::detail
