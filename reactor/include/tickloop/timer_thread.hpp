// A timer wheel on a thread of its own, whose expiries arrive as messages, as in skynet.
#pragma once

#include <memory>
#include <tickloop/loop.hpp>

namespace tickloop {

/// Any thread may call any method. A task runs on the loop of its mailbox, never early by
/// `steady_clock`; if that loop is gone, the timer is dropped. A task is destroyed on that loop's
/// thread, the timer thread or the thread that cancels it. The thread sleeps until the next
/// deadline and takes no signals.
///
/// `after`, `at` and `every` throw `std::invalid_argument` for an empty task, and `std::bad_alloc`.
/// The thread and its timers do not survive a fork, so in a child they throw `std::logic_error`.
class TimerThread {
 public:
  /// Starts the thread. Throws `std::system_error`.
  TimerThread();
  TimerThread(const TimerThread&) = delete;
  TimerThread& operator=(const TimerThread&) = delete;
  /// Cancels every timer and joins the thread.
  ~TimerThread();

  /// Runs `task` once, after `delay`.
  TimerId after(AnyDuration delay, Mailbox mailbox, Task task);
  /// Runs `task` once, at `deadline`.
  TimerId at(AnyTime deadline, Mailbox mailbox, Task task);
  /// Runs `task` every `period`, without drift. While one message waits for a stalled loop, no more
  /// are sent. Throws `std::invalid_argument` unless the period is positive.
  TimerId every(AnyDuration period, Mailbox mailbox, Task task);

  /// Ends the timer. True means that its task will not run, even if the message is already queued.
  /// False means that it had ended, or that a run is under way on another thread and is the last.
  bool cancel(TimerId id) noexcept;

 private:
  class Worker;

  std::shared_ptr<Worker> worker_;
};

}  // namespace tickloop
