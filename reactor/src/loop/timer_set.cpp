#include "loop/timer_set.hpp"

#include "sys/errors.hpp"

namespace tickloop::detail {

void TimerSet::start(TimerState& timer, TimePoint deadline) {
  schedule(timer, with_slack(deadline, TimerTag(timer).slack()));
  TimerTag::set_repeat(timer, std::nullopt);
  timer.due = std::max(deadline, clock_.cached());
}

void TimerSet::start(TimerState& timer, TimePoint first, Repeat repeat) {
  schedule_beat(timer, first, repeat.period);
  TimerTag::set_repeat(timer, repeat.missed);
  timer.period = repeat.period;
}

/// Slack is held to half the period, so that it never makes a periodic timer miss a run.
void TimerSet::schedule_beat(TimerState& timer, TimePoint due, Duration period) {
  schedule(timer, with_slack(due, std::min(TimerTag(timer).slack(), period / 2)));
  timer.due = due;
}

void TimerSet::transfer(TimerState& from, TimerState& to) noexcept {
  wheel_.transfer(from, to);
  to.period = from.period;
  to.due = from.due;
  if (run_.timer == &from) run_.timer = &to;
}

TimerId TimerSet::add_owned(TimePoint first, std::optional<Repeat> repeat, Task callback) {
  if (first_free_ == owned_.size()) {
    Owned& fresh = owned_.emplace_back();
    TimerTag::set_owned(fresh);
    fresh.index = first_free_;
    fresh.next_free = first_free_ + 1;
  }
  Owned& timer = owned_[first_free_];
  if (repeat) {
    start(timer, first, *repeat);
  } else {
    start(timer, first);
  }
  first_free_ = timer.next_free;
  ++owned_in_use_;
  timer.callback = std::move(callback);
  timer.id = TimerIds::make(timer.index);
  return timer.id;
}

bool TimerSet::cancel_owned(TimerId id) noexcept {
  const std::uint32_t index = TimerIds::index(id);
  if (!id || index >= owned_.size() || owned_[index].id != id) return false;
  // The callback is destroyed last, since a destructor of its captures may call us again.
  const Task callback = std::move(owned_[index].callback);
  release(owned_[index]);
  return true;
}

void TimerSet::release(Owned& timer) noexcept {
  forget(timer);
  timer.id = {};
  timer.next_free = std::exchange(first_free_, timer.index);
  // Ids point into the table, so the memory of a burst can be returned only when none is in use.
  if (--owned_in_use_ > 0 || owned_.size() <= 4096) return;
  owned_.clear();
  first_free_ = 0;
}

/// Begins the run of the step's `count`th timer, if one is due. It may bring `now` up to date.
inline OneShotTimer* TimerSet::take_due(Budget& budget, TimePoint& now, TimePoint until,
                                        unsigned count) noexcept try {
  // A clock reading costs as much as a timer, so in a storm lateness is read for one in sixteen.
  constexpr unsigned stride = 16;

  TimerNode* node = wheel_.first_due(clock_.cached(), budget);
  if (node == nullptr || TimerWheel<>::started_since(*node, mark_)) return nullptr;
  auto& timer = static_cast<OneShotTimer&>(*node);
  const TimerTag tag(timer);
  const bool needs_time = tag.periodic() || until != TimePoint::max();
  if (count > 1 && (needs_time || count <= stride || count % stride == 0)) {
    now = clock_.read();
    if (now >= until) return nullptr;
  }
  const TimePoint deadline = timer.deadline();
  if (tag.periodic()) {
    // Started again first, so that the callback can stop it, and an exception cannot.
    auto& repeating = static_cast<TimerState&>(timer);
    const Beat beat = next_beat(repeating.due, repeating.period, tag.missed(), now);
    schedule_beat(repeating, beat.next, repeating.period);
    run_ = {&timer, beat.deadline, beat.skipped};
  } else {
    wheel_.stop(timer);
    run_ = {&timer, tag.has_slack() ? static_cast<TimerState&>(timer).due : deadline, 0};
  }
  lateness_.add(now - deadline);
  return &timer;
} catch (const std::bad_alloc&) {
  starved_until_ = later_by(now, shortage_delay);
  return nullptr;
}

inline void TimerSet::run(OneShotTimer& timer) {
  // The callback runs from the stack, so that it can move or destroy its own timer.
  Task callback = std::move(timer.callback);
  if (const TimerTag tag(timer); tag.owned() && !tag.periodic())
    release(static_cast<Owned&>(timer));
  const Finally put_back([&] {
    if (run_.timer != nullptr) std::exchange(run_.timer, nullptr)->callback = std::move(callback);
  });
  callback();
}

bool TimerSet::run_due(TimePoint until) {
  TimePoint now = clock_.cached();
  starved_until_ = TimePoint::min();
  Budget budget;
  for (unsigned count = 1; !closed_; ++count) {
    OneShotTimer* timer = take_due(budget, now, until, count);
    if (timer == nullptr) break;
    run(*timer);
  }
  return budget.left() != Budget().left();
}

void TimerSet::close() noexcept {
  closed_ = true;
  run_.timer = nullptr;
  for (Owned& timer : owned_) timer.callback = nullptr;
}

}  // namespace tickloop::detail
