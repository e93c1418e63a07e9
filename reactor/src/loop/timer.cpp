#include <tickloop/timer.hpp>

#include "loop/core.hpp"
#include "sys/errors.hpp"

namespace tickloop {

using namespace detail;

namespace {

/// A timer is often not in the cache, and all that a call does depends on the core pointer in it.
/// That is nearly always the same as last time, so we go on with the last one, and only a
/// well-predicted branch waits for memory. Without this and the wheel's fresh list, `start_at`
/// takes twice as long at a million timers. The guess is followed only if the timer's own pointer
/// equals it.
inline bool is_core_of(const CoreRef& ref, CoreBase* likely) noexcept {
  CoreBase* compared = likely;
  // Without this the compiler, knowing the two to be equal, may use the timer's pointer.
  asm("" : "+r"(compared));
  return compared == ref.get<CoreBase>();
}

Core* remember(const CoreRef& ref) noexcept {
  Core* core = Core::live(ref);
  if (core != nullptr) likely_core = core;
  return core;
}

[[gnu::noinline]] bool stop_slowly(const CoreRef& ref, TimerState& timer) noexcept {
  Core* core = remember(ref);
  return core != nullptr && core->timers().stop(timer);
}

[[gnu::noinline]] void start_once(const CoreRef& ref, TimerState& timer, TimePoint deadline) {
  if (Core* core = remember(ref)) {
    core->timers().start(timer, deadline);
  }
}

}  // namespace

Timer::Timer(Loop& loop, Task callback) : core_(Core::of(loop)) {
  require_callback(callback);
  state_.callback = std::move(callback);
}

Timer::Timer(Timer&& other) noexcept { take(other); }

Timer& Timer::operator=(Timer&& other) noexcept {
  if (this == &other) return *this;
  // The old timer is destroyed last, since its captures may own `other`.
  const Timer former(std::move(*this));
  take(other);
  return *this;
}

Timer::~Timer() {
  // We let go first, so that the destructor of a capture finds this timer inert.
  const CoreRef ref = std::move(core_);
  if (Core* core = Core::live(ref)) core->timers().forget(state_);
}

void Timer::take(Timer& other) noexcept {
  core_ = std::move(other.core_);
  state_.callback = std::move(other.state_.callback);
  if (Core* core = Core::live(core_)) core->timers().transfer(other.state_, state_);
}

void Timer::start(AnyDuration delay) {
  if (Core* core = Core::live(core_)) start_at(core->deadline_after(delay));
}

void Timer::start_on(CoreBase* likely, TimePoint deadline) {
  if (!is_core_of(core_, likely)) [[unlikely]]
    return start_once(core_, state_, deadline);
  if (likely->owner == nullptr) [[unlikely]]
    return;
  Core& core = static_cast<Core&>(*likely);
  core.assert_loop_thread();
  if (!core.timers().is_plain_start(state_, deadline, core.clock().cached())) [[unlikely]]
    return start_once(core_, state_, deadline);
  core.timers().start_plainly(state_, deadline);
}

void Timer::start_every(AnyDuration period, Missed missed) {
  Core* core = Core::live(core_);
  start_every_at(later_by(core != nullptr ? core->read_clock() : TimePoint(), period), period,
                 missed);
}

void Timer::start_every_at(AnyTime first, AnyDuration period, Missed missed) {
  positive(period, "a period");
  if (Core* core = Core::live(core_)) {
    core->timers().start(state_, first.get(), {period, missed});
  }
}

bool Timer::stop_on(CoreBase* likely) noexcept {
  if (!is_core_of(core_, likely)) [[unlikely]]
    return stop_slowly(core_, state_);
  if (likely->owner == nullptr) [[unlikely]]
    return false;
  Core& core = static_cast<Core&>(*likely);
  core.assert_loop_thread();
  return core.timers().stop(state_);
}

void Timer::set_slack(AnyDuration slack) {
  not_negative(slack, "slack");
  if (Core::live(core_) == nullptr) return;
  if (TimerTag(state_).plain()) state_.due = state_.deadline();
  TimerTag::set_slack(state_, slack);
}

bool Timer::active() const noexcept { return Core::live(core_) != nullptr && state_.active(); }

TimePoint Timer::deadline() const noexcept {
  Core* core = Core::live(core_);
  if (core == nullptr) return {};
  const auto& run = core->timers().current_run();
  if (run.timer == &state_) return run.deadline;
  return TimerTag(state_).has_slack() ? state_.due : state_.deadline();
}

std::uint64_t Timer::missed() const noexcept {
  Core* core = Core::live(core_);
  if (core == nullptr) return 0;
  const auto& run = core->timers().current_run();
  return run.timer == &state_ ? run.skipped : 0;
}

}  // namespace tickloop
