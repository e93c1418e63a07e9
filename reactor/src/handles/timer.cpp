#include <tickloop/timer.hpp>

#include "base/errors.hpp"
#include "core/core.hpp"

namespace tickloop {

using detail::Core;

namespace {

// A timer is often not in the cache, and all that a call does depends on the core pointer in it.
// That is nearly always the same as last time, so `start_at` goes on with the last one, and only a
// well-predicted branch waits for memory. It is followed only when a timer's own pointer equals it.
[[gnu::tls_model("initial-exec")]] thread_local Core* last_core = nullptr;

/// The timer's core if it is the same as last time, or else null.
inline Core* same_core(const detail::CoreRef& ref) noexcept {
  Core* compared = last_core;
  Core* core = compared;
  asm("" : "+r"(compared));  // or the compiler, knowing them equal, could use the timer's pointer
  if (compared != ref.get()) [[unlikely]] {
    last_core = ref.get();
    return nullptr;
  }
  return core;
}

[[gnu::noinline]] void start_once(const detail::CoreRef& ref, detail::TimerState& timer,
                                  TimePoint deadline) {
  if (Core* core = Core::live(ref)) {
    core->timers().start(timer, deadline);
    core->timer_started();
  }
}

}  // namespace

Timer::Timer(Loop& loop, Task callback) : core_(Core::of(loop)) {
  detail::require_callback(callback);
  state_.callback = std::move(callback);
}

Timer::Timer(Timer&& other) noexcept { take(other); }

Timer& Timer::operator=(Timer&& other) noexcept {
  if (this == &other) return *this;
  const Timer former(std::move(*this));  // destroyed last: its captures may own `other`
  take(other);
  return *this;
}

Timer::~Timer() {
  const detail::CoreRef ref = std::move(core_);  // a capture's destructor must find the timer inert
  if (Core* core = Core::live(ref)) core->timers().forget(state_);
}

void Timer::take(Timer& other) noexcept {
  core_ = std::move(other.core_);
  state_.callback = std::move(other.state_.callback);
  if (Core* core = Core::live(core_)) core->timers().transfer(other.state_, state_);
}

void Timer::start(AnyDuration delay) {
  if (Core* core = Core::live(core_)) start_at(later_by(core->read_clock(), delay));
}

void Timer::start_at(AnyTime deadline) {
  Core* core = same_core(core_);
  if (core != nullptr && core->is_plain_start(state_, deadline.get())) [[likely]] {
    core->assert_loop_thread();
    return core->timers().start_plainly(state_, deadline.get());
  }
  start_once(core_, state_, deadline.get());
}

void Timer::start_every(AnyDuration period, Missed missed) {
  Core* core = Core::live(core_);
  start_every_at(later_by(core != nullptr ? core->read_clock() : TimePoint(), period), period,
                 missed);
}

void Timer::start_every_at(AnyTime first, AnyDuration period, Missed missed) {
  detail::positive(period, "a period");
  if (Core* core = Core::live(core_)) {
    core->timers().start(state_, first.get(), {period, missed});
    core->timer_started();
  }
}

bool Timer::stop() noexcept {
  Core* core = Core::live(core_);
  return core != nullptr && core->timers().stop(state_);
}

bool Timer::active() const noexcept { return Core::live(core_) != nullptr && state_.active(); }

TimePoint Timer::deadline() const noexcept {
  Core* core = Core::live(core_);
  if (core == nullptr) return {};
  const auto& run = core->timers().current_run();
  return run.timer == &state_ ? run.deadline : state_.deadline();
}

std::uint64_t Timer::missed() const noexcept {
  Core* core = Core::live(core_);
  if (core == nullptr) return 0;
  const auto& run = core->timers().current_run();
  return run.timer == &state_ ? run.skipped : 0;
}

}  // namespace tickloop
