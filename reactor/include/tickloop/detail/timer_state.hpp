#pragma once

#include <tickloop/callback.hpp>
#include <tickloop/timer/node.hpp>

namespace tickloop::detail {

/// A timer as the core sees it. What a one-shot timer never touches comes last.
struct TimerState : TimerNode {
  Task callback;
  Duration period{};
  TimePoint due;  // a periodic timer's next run, which stays in the past while it catches up
};

}  // namespace tickloop::detail
