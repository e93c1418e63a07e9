#include "loop/core.hpp"

#include <stdexcept>

#include "sys/socket.hpp"

namespace tickloop::detail {

// The turn and its steps. Each step that did anything reads the clock at its end, so the next one
// starts with the time. Once a callback has destroyed the loop, every step finds nothing to do.

/// An exception leaves `step_` where it was, and the next run finishes that turn first. Otherwise a
/// callback that always throws would starve the later steps.
void Core::turn(TimePoint wait_limit) {
  switch (step_) {
    case Step::begin:
      ++meter_.stats().turns;
      ++turn_number_;
      hooks_.rewind();
      step_ = Step::hooks;
      [[fallthrough]];
    case Step::hooks:
      run_hooks();
      wait(wait_limit);
      ready_.begin_turn();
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
      if (timeouts_.has_work()) run_timeouts();
  }
}

void Core::run_hooks() {
  hooks_owed_ = false;
  if (hooks_.empty()) return;
  hooks_.run();
  flush_step();
}

void Core::wait(TimePoint limit) {
  meter_.end_busy_spell(clock_.cached());
  if (is_inherited()) take_over();  // A callback has forked, and we are the child.
  // A batch of events that the time slice cut short is finished before another is fetched.
  if (owner == nullptr || poller_.has_events()) return;
  if (!stopping_) poller_.epoll().note_wait();
  if (stopping_ || limit <= clock_.cached() || has_work()) return waiter_.poll();
  waiter_.wait(timer_wake(), limit);
}

void Core::handle_io() {
  if (!poller_.has_events() && !ready_.can_run()) return;
  const TimePoint until = end_of_slice();
  for (TimePoint flush_at = until; poller_.has_events();) {
    poller_.dispatch(meter_.stats().events);
    if (until == TimePoint::max() || owner == nullptr) continue;
    const TimePoint now = clock_.read();
    if (now >= flush_at) {  // Gathered output waits no longer than one slice.
      flush_step();
      flush_at = end_of_slice();
    }
    if (now >= until && now >= timer_wake()) break;
  }
  finish_step();
}

void Core::run_timers() {
  if (ready_.retry_at() <= clock_.cached()) ready_.begin_retries();
  if (timers_.run_due(end_of_slice())) finish_step();
}

inline void Core::run_tasks() {
  if (owner == nullptr || !tasks_.has_work()) return;
  if (tasks_.run(clock_, end_of_slice(), meter_.stats().tasks_run)) {
    stopping_ = true;
    stop_may_lapse_ = false;
  }
  finish_step();
}

void Core::run_timeouts() {
  constexpr int timeouts_per_turn = 1024;
  timeouts_.look(clock_.cached(), is_idle());
  const TimePoint until = end_of_slice();
  for (int left = timeouts_per_turn; left > 0; --left) {
    ReadyItem* timeout = timeouts_.take_due();
    if (timeout == nullptr) break;
    const bool others_wait = ready_.can_run();
    timeout->on_ready();
    // What one timeout leads to may be the result that the next awaits.
    if (!others_wait) ready_.run(clock_, until);
    if (until != TimePoint::max() && clock_.read() >= until) break;
  }
  finish_step();
}

/// Runs what the step's callbacks have made ready, and writes what they have gathered.
void Core::finish_step() {
  hooks_owed_ = true;
  if (ready_.can_run()) {
    if (time_slice_ != Duration::zero()) clock_.refresh();
    ready_.run(clock_, end_of_slice());
  }
  flush_step();
}

inline void Core::flush_listeners() noexcept {
  for (StepListener& listener : step_listeners_) listener.flush();
}

void Core::flush_step() noexcept {
  flush_listeners();
  const TimePoint now = clock_.refresh();
  while (StepListener* listener = step_listeners_.pop_front()) listener->on_step_end(now);
}

TimePoint Core::end_of_slice() const noexcept {
  if (time_slice_ == Duration::zero()) return TimePoint::max();
  return later_by(clock_.cached(), time_slice_);
}

/// Whether nothing at all is waiting, timeouts aside.
bool Core::is_idle() noexcept {
  return !has_results() && !owes_hooks() && timer_wake() > clock_.cached() && !is_inherited() &&
         !poller_.epoll().is_ready();
}

// The ways to run turns.

void Core::enter() {
  if (running_) throw std::logic_error("the loop is running already: a callback may not run it");
  if (is_inherited()) take_over();
  running_ = true;
  runner_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  inbox_->awake();
  meter_.begin_busy_spell(clock_.refresh());
  if (embedded_) take_back_from_outer_loop();
}

void Core::leave() {
  running_ = false;
  runner_.store({}, std::memory_order_relaxed);
  meter_.end_busy_spell(clock_.cached());
  if (embedded_) hand_over_to_outer_loop();
}

/// Runs the tasks that were posted before a stop, in as many turns as they need, and then the
/// hooks.
void Core::finish_run() {
  while (stopping_ && !must_return()) turn(TimePoint::min());
  hooks_.rewind();
  run_hooks();
}

bool Core::run_until(TimePoint end) {
  return run([&] {
    // The last turn is the first whose timer step starts at the end or later.
    for (bool last = false; !last && !must_return();) {
      last = clock_.cached() >= end;
      turn(end);
    }
    finish_run();
  });
}

bool Core::run_one_turn(TimePoint wait_limit) {
  // If an exception cut a turn short, finishing that one is work enough, so the next does not wait.
  if (step_ != Step::begin) wait_limit = TimePoint::min();
  return run([&] {
    if (!must_return()) turn(wait_limit);
    if (stopping_) finish_run();
  });
}

void Core::stop() noexcept {
  if (runs_on_this_thread()) {
    if (!std::exchange(stopping_, true)) tasks_.owe_all_posted();
    stop_may_lapse_ = false;
  } else {
    inbox_->request_stop();  // The request queues behind the tasks that this thread has posted.
  }
}

void Core::stop_this_run() noexcept {
  if (stopping_) return;
  stop();
  stop_may_lapse_ = true;
}

// Forks and `exit`.

void Core::before_fork() noexcept {
  // If a callback is forking, both processes would otherwise write what it has gathered.
  if (runs_on_this_thread()) flush_listeners();
}

void Core::after_fork(bool in_child) noexcept {
  // The thread that was running the loop is not in the child.
  if (in_child && runs_on_another_thread()) runner_.store({}, std::memory_order_relaxed);
}

void Core::before_exit() noexcept {
  // A loop that is not running has gathered nothing, and another thread's is not ours to touch.
  if (!runs_on_this_thread()) return;
  flush_listeners();
  for (LoopListener& listener : listeners_) listener.on_exit();
}

void Core::take_over() {
  if (owner == nullptr) return;
  for (LoopListener& listener : listeners_) listener.on_takeover();
  waiter_.renew();
  fork_ = {};
  Socket::announce_heir();
}

// Making and closing a core.

Core::Core(Loop& loop, const LoopOptions& options, std::shared_ptr<Kernel> kernel)
    : CoreBase{&loop},
      kernel_(std::move(kernel)),
      clock_(options.manual_clock, kernel_.get()),
      timers_(clock_, kernel_ ? Histogram::Growth::on_demand : Histogram::Growth::never),
      time_slice_(not_negative(options.time_slice, "time_slice")),
      inbox_(std::make_shared<Inbox>(options.manual_clock, kernel_.get())),
      tasks_(*inbox_),
      meter_(clock_.cached()),
      poller_(kernel_.get()),
      waiter_(options, clock_, poller_, *inbox_, meter_) {}

void Core::close() noexcept {
  for (LoopListener& listener : listeners_) listener.before_close();
  step_listeners_.clear();
  owner = nullptr;  // From here on, the captures that are destroyed find every handle inert.
  ready_.clear();
  timeouts_.clear();
  while (LoopListener* listener = listeners_.pop_front()) listener->on_close();
  inbox_->close();
  tasks_.clear();
  timers_.close();
  hooks_.close();
  errors_.close();
  poller_.close();
  waiter_.close();
}

void CoreRef::destroy() noexcept { delete get(); }

}  // namespace tickloop::detail
