#include "core/core.hpp"

#include <stdexcept>

namespace tickloop::detail {

/// An exception leaves `step_` where it was, and the next run finishes that turn first. Otherwise a
/// callback that always throws would starve the later steps.
void Core::turn(TimePoint wait_limit) {
  switch (step_) {
    case Step::begin:
      ++stats_.turns;
      hooks_.rewind();
      step_ = Step::hooks;
      [[fallthrough]];
    case Step::hooks:
      run_hooks();
      if (owner != nullptr) wait(wait_limit);
      step_ = Step::io;
      [[fallthrough]];
    case Step::io:
      handle_io();
      timers_.begin_step();
      step_ = Step::timers;
      [[fallthrough]];
    case Step::timers:
      run_timers();
      step_ = Step::tasks;
      [[fallthrough]];
    case Step::tasks:
      run_tasks();
      step_ = Step::begin;
  }
}

// Each step that did anything reads the clock at its end, so the next one starts with the time.
// Once a callback has destroyed the loop, every step finds nothing to do.

void Core::run_hooks() {
  hooks_owed_ = false;
  if (hooks_.empty()) return;
  hooks_.run();
  clock_.refresh();
}

void Core::run_last_hooks() {
  hooks_.rewind();
  run_hooks();
}

void Core::handle_io() {
  if (!poller_.has_events()) return;
  hooks_owed_ = true;
  const TimePoint until = end_of_slice();
  while (poller_.has_events()) {
    poller_.dispatch(stats_.events);
    if (until == TimePoint::max() || owner == nullptr) continue;
    if (const TimePoint now = clock_.read(); now >= until && now >= timer_wake()) break;
  }
  clock_.refresh();
}

void Core::run_timers() {
  if (!timers_.run_due(end_of_slice())) return;
  hooks_owed_ = true;
  clock_.refresh();
}

void Core::run_tasks() {
  if (mail_.tasks.empty() && !mail_.stop) {
    if (owner == nullptr || !inbox_->has_mail()) return;
    inbox_->collect(mail_);
  }
  hooks_owed_ = true;
  const TimePoint until = end_of_slice();
  while (next_task_ < mail_.tasks.size()) {
    const Task task = std::move(mail_.tasks[next_task_++]);
    ++stats_.tasks_run;
    task();
    if (until != TimePoint::max() && clock_.read() >= until) break;
  }
  if (next_task_ >= mail_.tasks.size()) {
    mail_.tasks.clear();
    next_task_ = 0;
    if (std::exchange(mail_.stop, false)) stopping_ = true;
  }
  clock_.refresh();
}

TimePoint Core::end_of_slice() const noexcept {
  if (options_.time_slice == AnyDuration()) return TimePoint::max();
  return later_by(clock_.cached(), options_.time_slice);
}

template <class Turns>
bool Core::run(Turns turns) {
  const CoreRef keep(*this);
  enter();
  try {
    if (step_ != Step::begin) turn(TimePoint::min());
    turns();
  } catch (...) {
    clock_.refresh();
    hooks_owed_ = true;
    leave();
    throw;
  }
  const bool stopped = over();
  stopping_ = false;
  leave();
  return !stopped;
}

void Core::enter() {
  if (running_) throw std::logic_error("the loop is running already: a callback may not run it");
  running_ = true;
  outer_loop_waits_ = false;
  runner_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  poller_.claim();
  inbox_->awake();
  busy_since_ = clock_.refresh();
}

void Core::leave() {
  running_ = false;
  runner_.store({}, std::memory_order_relaxed);
  end_busy_spell();
  alert_outer_loop();
}

bool Core::run_until(TimePoint end) {
  return run([&] {
    // The last turn is the first whose timer step starts at the end or later.
    for (bool last = false; !last && !over();) {
      last = clock_.cached() >= end;
      turn(end);
    }
    run_last_hooks();
  });
}

bool Core::run_one_turn(TimePoint wait_limit) {
  if (step_ != Step::begin) wait_limit = TimePoint::min();  // finishing that turn is work enough
  return run([&] {
    if (!over()) turn(wait_limit);
    if (stopping_) run_last_hooks();
  });
}

bool Core::advance(Duration duration) {
  if (!clock_.manual()) throw std::logic_error("advance needs a loop with manual_clock");
  const TimePoint end = std::min(later_by(clock_.read(), duration), Clock::end_of_time);
  return run([&] {
    for (settle_instant(end); !over() && clock_.read() < end; settle_instant(end)) {
      clock_.move_to(std::min(end, timer_wake()));
      busy_since_ = clock_.refresh();
    }
    if (stopping_) run_last_hooks();
  });
}

void Core::settle_instant(TimePoint end) {
  constexpr int max_turns = 100'000;
  TimePoint instant = clock_.read();
  for (int turns = 0; !over();) {
    turn(TimePoint::min());
    if (!hooks_owed_ && !has_work()) return;
    // A callback may have stalled. Past the end, only the timers that were due by then are owed.
    const TimePoint now = clock_.read();
    if (now > end && timer_wake() > end) return;
    turns = std::exchange(instant, now) == now ? turns + 1 : 0;
    if (turns == max_turns) {
      throw std::logic_error(
          "advance: 100,000 turns did not settle one instant; a timer, task or descriptor is "
          "always ready");
    }
  }
}

void Core::stall(Duration duration) {
  if (!clock_.manual()) throw std::logic_error("stall needs a loop with manual_clock");
  clock_.move_to(later_by(clock_.read(), duration));
  if (!running_) clock_.refresh();
}

void Core::stop() noexcept {
  if (runner_.load(std::memory_order_relaxed) == std::this_thread::get_id()) {
    stopping_ = true;
  } else {
    inbox_->request_stop();  // queued behind the tasks that this thread has posted
  }
}

}  // namespace tickloop::detail
