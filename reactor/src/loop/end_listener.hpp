// Something that has to act when its loop ends for good.
#pragma once

#include <tickloop/detail/intrusive_list.hpp>

namespace tickloop::detail {

/// Neither call may run a program's callback.
class EndListener : public ListLink<EndListener> {
 public:
  /// The loop is being destroyed. Its timers and tasks still exist, with all that they captured.
  virtual void on_loop_destroyed() noexcept = 0;
  /// One of the loop's callbacks has called `exit`, so the destructors may never run.
  virtual void on_exit() noexcept = 0;

 protected:
  ~EndListener() = default;
};

}  // namespace tickloop::detail
