#include <tickloop/coro/ticker.hpp>

#include "loop/timer_set.hpp"
#include "sys/errors.hpp"

namespace tickloop::co {

Ticker::Ticker(Loop& loop, AnyDuration period, Missed missed) {
  state_->period = tickloop::detail::positive(period, "a period");
  state_->due = later_by(loop.read_clock(), period);
  state_->missed = missed;
  state_->timer = Timer(loop, [&waiters = state_->waiters] { waiters.wake_first(); });
}

/// The next tick is worked out when one is taken, and not when the timer runs. So `Missed` covers a
/// coroutine that was busy elsewhere, as well as a loop that was late.
detail::TickWait::Outcome detail::TickWait::poll(Fiber& fiber) {
  TickerState& ticker = *state;
  if (!place.has_turn()) return place.wait(fiber);
  const TimePoint now = fiber.loop().read_clock();
  if (now < ticker.due) {
    ticker.timer.start_at(ticker.due);
    return place.wait(fiber);
  }
  if (pauses(fiber)) return place.wait(fiber);
  const auto beat = tickloop::detail::next_beat(ticker.due, ticker.period, ticker.missed, now);
  ticker.due = beat.next;
  return beat.skipped;
}

}  // namespace tickloop::co
