#include <tickloop/timer.hpp>

#include "core/core.hpp"

namespace tickloop {

using detail::Core;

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
  if (Core* core = Core::live(core_)) {
    core->timers().start(state_, deadline.get());
    core->timer_started();
  }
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

Loop* Timer::loop() const noexcept { return core_.get() != nullptr ? core_->loop() : nullptr; }

}  // namespace tickloop
