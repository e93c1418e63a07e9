#include <tickloop/loop.hpp>

#include "base/errors.hpp"
#include "core/core.hpp"

namespace tickloop {
namespace {

using detail::Core;

TimerId add_timer(Loop& loop, TimePoint first, std::optional<detail::TimerSet::Repeat> repeat,
                  Task task) {
  detail::require_callback(task);
  Core& core = Core::of(loop);
  if (core.loop() == nullptr) return {};  // called by a capture that ~Loop is destroying
  const TimerId id = core.timers().add_owned(first, repeat, std::move(task));
  core.timer_started();
  return id;
}

}  // namespace

Core& Core::of(Loop& loop) noexcept { return *loop.core_.get(); }

Loop::Loop(const LoopOptions& options) : core_(*new Core(*this, options)) {}

Loop::~Loop() { core_->close(); }

void Loop::run() { core_->run_until(TimePoint::max()); }

bool Loop::run_for(AnyDuration duration) {
  if (core_->manual_clock()) return advance(duration);
  return core_->run_until(later_by(read_clock(), duration));
}

bool Loop::run_once() { return core_->run_one_turn(TimePoint::max()); }

bool Loop::poll() { return core_->run_one_turn(TimePoint::min()); }

bool Loop::advance(AnyDuration duration) { return core_->advance(duration); }

void Loop::stall(AnyDuration duration) { core_->stall(duration); }

void Loop::stop() noexcept { core_->stop(); }

void Loop::post(Task task) {
  detail::require_callback(task);
  core_->inbox()->post(task);
}

Mailbox Loop::mailbox() const noexcept { return Mailbox(core_->inbox()); }

TimePoint Loop::now() const noexcept { return core_->now(); }

TimePoint Loop::read_clock() const noexcept { return core_->read_clock(); }

TimerId Loop::after(AnyDuration delay, Task task) {
  return add_timer(*this, later_by(read_clock(), delay), std::nullopt, std::move(task));
}

TimerId Loop::at(AnyTime deadline, Task task) {
  return add_timer(*this, std::max(deadline.get(), now()), std::nullopt, std::move(task));
}

TimerId Loop::every(AnyDuration period, Task task, Missed missed) {
  const detail::TimerSet::Repeat repeat{detail::positive(period, "a period"), missed};
  return add_timer(*this, later_by(read_clock(), period), repeat, std::move(task));
}

bool Loop::cancel(TimerId id) noexcept {
  return core_->loop() != nullptr && core_->timers().cancel_owned(id);
}

int Loop::fd() const { return core_->loop() != nullptr ? core_->embed() : -1; }

std::optional<TimePoint> Loop::next_deadline() const noexcept {
  return core_->loop() != nullptr ? core_->timers().next_wake() : std::nullopt;
}

Stats Loop::stats() const noexcept { return core_->stats(); }

void Loop::reset_stats() noexcept { core_->reset_stats(); }

}  // namespace tickloop
