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
  // The next run of a timer that is periodic or has slack, before any slack is added. It stays in
  // the past while a periodic timer catches up.
  TimePoint due;
};

}  // namespace tickloop::detail
