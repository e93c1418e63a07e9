#include "loop/timeouts.hpp"

#include <tickloop/detail/time_limit.hpp>

#include "loop/core.hpp"

namespace tickloop::detail {

void Timeouts::look(TimePoint now, bool idle) noexcept {
  constexpr int least_rounds = 3;
  constexpr int most_rounds = 4096;  // The manual clock may never reach `ends_`.
  if (idle) {
    due_.take_all(looking_);
    due_.take_all(waiting_);
    seen_until_ = now;
    began_.reset();
    wanted_since_ = TimePoint::max();
  } else if (began_ && round_is_over()) {
    if (++rounds_ < least_rounds || (now <= ends_ && rounds_ < most_rounds)) return begin_round();
    due_.take_all(looking_);
    seen_until_ = *std::exchange(began_, std::nullopt);
  }
  if (began_ || wanted_since_ == TimePoint::max()) return;
  looking_.take_all(waiting_);
  began_ = now;
  ends_ = later_by(now, meter_.longest_absence(now, wanted_since_));
  wanted_since_ = TimePoint::max();
  rounds_ = 0;
  begin_round();
}

void Timeouts::begin_round() noexcept {
  events_left_ = poller_.most_events();
  batch_is_old_ = poller_.has_events();
  last_task_ = tasks_.posted();
  if (!ready_.empty()) ready_.push_for_next_turn(last_item_);
}

bool Timeouts::round_is_over() noexcept {
  // The kernel gives us the ready descriptors in turn, so a batch with room to spare has them all.
  if (!poller_.has_events() && !std::exchange(batch_is_old_, false))
    events_left_ -=
        poller_.batch_was_full() ? std::min(events_left_, Poller::batch_size) : events_left_;
  return events_left_ == 0 && tasks_.begun() >= last_task_ && !last_item_.linked();
}

ReadyItem* Timeouts::take_due() noexcept {
  has_work_ = wanted_since_ != TimePoint::max() || began_ || !due_.empty();
  return due_.pop_front();
}

void Timeouts::clear() noexcept {
  for (auto* list : {&waiting_, &looking_, &due_}) list->clear();
  began_.reset();
  wanted_since_ = TimePoint::max();
  has_work_ = false;
}

void TimeLimit::start_timer(Loop& loop, Duration delay) {
  start_timer(loop, Core::of(loop).deadline_after(delay));
}

void TimeLimit::start_timer(Loop& loop, TimePoint deadline) {
  Core& core = Core::of(loop);
  if (core.loop() == nullptr) return;
  core.timers().schedule(timer_, deadline);
  core_ = CoreRef(core);
  started_ = core.clock().cached();
  unlink();
}

void TimeLimit::on_timer() noexcept { core_->look_before(*this, started_); }

void TimeLimit::stop_timer() noexcept {
  if (Core* core = Core::live(core_)) core->timers().forget(timer_);
}

void TimeLimit::on_ready() {
  const Task callback = std::move(callback_);
  callback();
}

}  // namespace tickloop::detail
