// How the parts above the core hear from it, although it does not know them.
#pragma once

#include <tickloop/detail/intrusive_list.hpp>
#include <tickloop/time.hpp>

namespace tickloop::detail {

/// Work that is put off until the end of a step, so that it is done once however often it was asked
/// for. Connections use it to write their gathered output and to update their watches and timers.
///
/// None of these calls may run a program's callback. That is why they need no budget, and why the
/// loop can make them while an exception is leaving it.
class StepListener : public ListLink<StepListener> {
 public:
  /// Writes what the step has gathered.
  virtual void flush() noexcept = 0;
  /// Follows `flush`, with a fresh reading of the clock. The listener has left the list by then.
  virtual void on_step_end(TimePoint now) noexcept = 0;

 protected:
  ~StepListener() = default;
};

/// Hears of the rare events in a loop's life. No call may run a program's callback.
class LoopListener : public ListLink<LoopListener> {
 public:
  /// A forked child is taking the loop over. This comes before the new epoll set is filled, so it
  /// may put a new file behind a watched descriptor. If it throws, it comes again at the next run.
  virtual void on_takeover() {}
  /// One of the loop's callbacks has called `exit`, so the destructors may never run.
  virtual void on_exit() noexcept {}
  /// The loop is being destroyed. Its timers and tasks still exist, with all that they captured.
  virtual void before_close() noexcept {}
  /// Follows that, once every handle is inert.
  virtual void on_close() noexcept {}

 protected:
  ~LoopListener() = default;
};

}  // namespace tickloop::detail
