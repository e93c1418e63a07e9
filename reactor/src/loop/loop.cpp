#include <tickloop/loop.hpp>

#include "loop/core.hpp"
#include "sys/errors.hpp"

namespace tickloop {
namespace {

using detail::Core;

TimerId add_timer(Loop& loop, TimePoint first, std::optional<detail::TimerSet::Repeat> repeat,
                  Task task) {
  detail::require_callback(task);
  Core& core = Core::of(loop);
  // The loop is gone if the caller is a capture that ~Loop is destroying.
  if (core.loop() == nullptr) return {};
  return core.timers().add_owned(first, repeat, std::move(task));
}

}  // namespace

Core& Core::of(const Loop& loop) noexcept {
  loop.core_->assert_loop_thread();
  return *loop.core_.get();
}

Loop::Loop(const LoopOptions& options) : core_(*new Core(*this, options)) {}

Loop::~Loop() { Core::of(*this).close(); }

void Loop::run() { Core::of(*this).run_until(TimePoint::max()); }

bool Loop::run_for(AnyDuration duration) {
  if (core_->clock().manual()) return advance(duration);
  return Core::of(*this).run_until(later_by(read_clock(), duration));
}

bool Loop::run_once() { return Core::of(*this).run_one_turn(TimePoint::max()); }

bool Loop::poll() { return Core::of(*this).run_one_turn(TimePoint::min()); }

std::chrono::system_clock::time_point Loop::wall_now() const noexcept {
  return detail::to_wall_time(Core::of(*this).clock().read(detail::OtherClock::wall));
}

void Loop::stop() noexcept { core_->stop(); }

void Loop::post(Task task) {
  detail::require_callback(task);
  core_->inbox()->post(task);
}

Mailbox Loop::mailbox() const noexcept { return Mailbox(core_->inbox()); }

TimePoint Loop::now() const noexcept { return Core::of(*this).now(); }

TimePoint Loop::read_clock() const noexcept { return Core::of(*this).read_clock(); }

TimerId Loop::after(AnyDuration delay, Task task) {
  return add_timer(*this, Core::of(*this).deadline_after(delay), std::nullopt, std::move(task));
}

TimerId Loop::at(AnyTime deadline, Task task) {
  return add_timer(*this, std::max(deadline.get(), now()), std::nullopt, std::move(task));
}

TimerId Loop::every(AnyDuration period, Task task, Missed missed) {
  const detail::TimerSet::Repeat repeat{detail::positive(period, "a period"), missed};
  return add_timer(*this, later_by(read_clock(), period), repeat, std::move(task));
}

bool Loop::cancel(TimerId id) noexcept {
  return Core::of(*this).loop() != nullptr && core_->timers().cancel_owned(id);
}

int Loop::fd() const { return Core::of(*this).loop() != nullptr ? core_->embed() : -1; }

std::optional<TimePoint> Loop::next_deadline() const noexcept {
  return Core::of(*this).loop() != nullptr ? core_->timers().next_wake() : std::nullopt;
}

void Loop::on_error(Callback<void(const std::system_error&)> callback) {
  if (Core::of(*this).loop() != nullptr) core_->errors().set_handler(std::move(callback));
}

Stats Loop::stats() const noexcept { return Core::of(*this).stats(); }

void Loop::reset_stats() noexcept { Core::of(*this).reset_stats(); }

}  // namespace tickloop
