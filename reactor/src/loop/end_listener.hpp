// Something that has to act when its loop ends for good.
#pragma once

#include <tickloop/detail/intrusive_list.hpp>

namespace tickloop::detail {

/// Something of a loop's that must be renewed when a child takes the loop over.
class TakeoverListener : public ListLink<TakeoverListener> {
 public:
  /// This comes before the new epoll set is filled, so it may put a new file behind a watched
  /// descriptor. It runs no callback. If it throws, it is called again at the next run.
  virtual void on_takeover() = 0;

 protected:
  ~TakeoverListener() = default;
};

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
