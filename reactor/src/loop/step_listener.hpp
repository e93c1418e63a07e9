// Work that is put off until the end of a step, so that it is done once however often it was asked
// for. Connections use it to write their gathered output and to update their watches and timers.
#pragma once

#include <tickloop/detail/intrusive_list.hpp>
#include <tickloop/time.hpp>

namespace tickloop::detail {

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

}  // namespace tickloop::detail
