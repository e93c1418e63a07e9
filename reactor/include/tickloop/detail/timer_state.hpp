#pragma once

#include <tickloop/callback.hpp>
#include <tickloop/timer/node.hpp>

namespace tickloop::detail {

/// All that the core needs of a timer that is never periodic.
struct OneShotTimer : TimerNode {
  Task callback;
};

/// A timer as the core sees it.
struct TimerState : OneShotTimer {
  Duration period{};
  TimePoint due;  // a periodic timer's next run, which stays in the past while it catches up
};

}  // namespace tickloop::detail
