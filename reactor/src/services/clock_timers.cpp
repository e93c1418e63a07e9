// The timers of the wall clock and the boot clock. Each clock has one heap, and one timerfd.
#include <optional>
#include <tickloop/clock_timers.hpp>
#include <tickloop/timer/heap.hpp>

#include "loop/handle_impl.hpp"
#include "loop/manual_time.hpp"
#include "loop/sole_watcher.hpp"
#include "loop/timer_set.hpp"
#include "sys/errors.hpp"

namespace tickloop {

using namespace detail;

namespace {

class ClockQueue;

/// It is linked while it is a periodic wall timer, since those must be found when the clock is set.
struct ClockTimer final : HandleImpl, TimerNode, ListLink<ClockTimer> {
  ClockTimer(Core& owner, ClockQueue& home, Task task)
      : core(owner), queue(home), callback(std::move(task)) {}
  void on_release() noexcept override;

  CoreRef core;
  ClockQueue& queue;
  Task callback;
  Duration period{};  // It is zero for a timer that runs once.
  Duration phase{};
  std::optional<TimePoint> last_run;
  const Beat* running = nullptr;  // This is set while the callback is on the stack.
  std::uint32_t started_in_turn = 0;
};

/// The first reading from `earliest` on that is `phase` plus a whole number of periods.
TimePoint next_matching(TimePoint earliest, Duration period, Duration phase) noexcept {
  const auto within_period = [period](Duration span) {
    const Duration rest = span % period;
    return rest < Duration::zero() ? rest + period : rest;
  };
  return later_by(earliest,
                  within_period(within_period(phase) - within_period(earliest.time_since_epoch())));
}

/// After any wake-up we read the clock, run what is due by it, and arm the timerfd again. That is
/// right whether the cause was a deadline, a step of the clock, or both. Timers run one at a time
/// from the ready queue, so any number can fall due together.
class ClockQueue : public LoopListener, private ManualTime::Follower, private ReadyItem {
 public:
  ClockQueue(Core& core, OtherClock clock);

  [[nodiscard]] TimePoint now() const noexcept { return core_.clock().read(clock_); }
  /// If it throws, the timer is as it was.
  void start(ClockTimer& timer, TimePoint deadline, Duration period = {}, Duration phase = {});
  bool stop(ClockTimer& timer) noexcept;

 private:
  [[nodiscard]] Duration time_to_first() const noexcept override;
  void schedule_if_due() noexcept override;
  void on_wall_clock_set() noexcept override;
  void on_close() noexcept override {
    watcher_ = {};
    timerfd_ = {};
  }
  void on_timerfd() noexcept;
  void on_ready() override;
  void on_takeover() override;
  void arm(TimePoint deadline);
  void realign();

  Core& core_;
  OtherClock clock_;
  TimerHeap heap_;
  IntrusiveList<ClockTimer> aligned_;
  Descriptor timerfd_;
  SoleWatcher watcher_;
  TimePoint armed_for_ = TimePoint::max();
  int flags_ = clock_ == OtherClock::wall ? TFD_TIMER_CANCEL_ON_SET : 0;
  bool clock_was_set_ = false;
};

ClockQueue::ClockQueue(Core& core, OtherClock clock) : core_(core), clock_(clock) {
  if (core.clock().manual()) {
    core.service<ManualTime>().add_follower(*this);
    return;
  }
  timerfd_ = make_timerfd(core.kernel(), kernel_id(clock));
  // The kernel reports a step of the clock only once the timerfd has been armed.
  arm(TimePoint::max());
  watcher_ = SoleWatcher(*core.loop(), timerfd_.get(), Io::read, [this](Io) { on_timerfd(); });
}

void ClockQueue::start(ClockTimer& timer, TimePoint deadline, Duration period, Duration phase) {
  if (clock_was_set_) realign();  // That step came before this start, and must not move it.
  // Moving a past deadline up to the present puts it behind every timer that is due already.
  deadline = std::max(deadline, now());
  if (deadline < armed_for_) arm(deadline);
  heap_.start(timer, deadline);
  timer.period = period;
  timer.phase = phase;
  timer.last_run.reset();
  timer.unlink();
  if (period != Duration::zero() && clock_ == OtherClock::wall) aligned_.push_back(timer);
  timer.started_in_turn = core_.turn_number();
  schedule_if_due();
}

bool ClockQueue::stop(ClockTimer& timer) noexcept {
  timer.unlink();
  return heap_.stop(timer);
}

void ClockQueue::arm(TimePoint deadline) {
  // A child that has not taken the loop over would be setting its parent's timerfd.
  if (!timerfd_ || core_.is_inherited()) return;
  int result = set_timerfd(timerfd_.get(), deadline, flags_);
  // gVisor has no such flag. Its timers follow the clock all the same.
  if (result < 0 && errno == EINVAL && std::exchange(flags_, 0) != 0)
    result = set_timerfd(timerfd_.get(), deadline);
  if (result < 0) {
    if (errno != ECANCELED) throw system_failure(errno, "timerfd_settime");
    on_wall_clock_set();  // The timerfd is armed, and this was our only notice of a step.
  }
  armed_for_ = deadline;
}

Duration ClockQueue::time_to_first() const noexcept {
  const TimePoint first = heap_.next_wake().value_or(TimePoint::max());
  const TimePoint reading = now();
  if (first <= reading) return Duration::zero();
  Duration::rep left = 0;
  const bool too_far = __builtin_sub_overflow(first.time_since_epoch().count(),
                                              reading.time_since_epoch().count(), &left);
  return too_far || first == TimePoint::max() ? Duration::max() : Duration(left);
}

void ClockQueue::schedule_if_due() noexcept {
  if (time_to_first() == Duration::zero()) core_.schedule(*this);
}

void ClockQueue::on_wall_clock_set() noexcept {
  clock_was_set_ = true;
  core_.schedule(*this);
}

void ClockQueue::on_timerfd() noexcept {
  if (read_timerfd(timerfd_.get()) == ECANCELED) clock_was_set_ = true;
  core_.schedule(*this);
}

void ClockQueue::on_takeover() {
  timerfd_.replace_file(make_timerfd(core_.kernel(), kernel_id(clock_)));
  on_wall_clock_set();  // It may have been, and the old timerfd had the notice.
}

/// After a step back, a periodic timer runs at the next matching reading of the new clock, unless
/// it has just run for that very reading.
void ClockQueue::realign() {
  const TimePoint reading = now();
  for (ClockTimer& timer : aligned_) {
    TimePoint next = next_matching(reading, timer.period, timer.phase);
    if (next == timer.last_run) next = later_by(next, timer.period);
    if (next < timer.deadline()) heap_.start(timer, next);
  }
  clock_was_set_ = false;
}

void ClockQueue::on_ready() {
  if (clock_was_set_) realign();
  const TimePoint reading = now();
  Budget one(1);
  auto* timer = static_cast<ClockTimer*>(heap_.first_due(reading, one));
  if (timer == nullptr) {
    return arm(heap_.next_wake().value_or(TimePoint::max()));
  }
  // A timer that keeps starting itself runs once a turn.
  if (timer->started_in_turn == core_.turn_number()) return core_.schedule_for_next_turn(*this);
  Beat beat{timer->deadline(), 0, {}};
  if (timer->period == Duration::zero()) {
    heap_.stop(*timer);
  } else {
    beat = next_beat(timer->deadline(), timer->period, Missed::skip, reading);
    heap_.start(*timer, beat.next);
    timer->last_run = beat.deadline;
  }
  // We come back for the next timer, or to arm the timerfd, even if this one throws.
  core_.schedule(*this);
  ++core_.meter().stats().timers_run;
  const HandleImpl::KeepAlive keep_alive(*timer);
  timer->running = &beat;
  const Finally done([timer] { timer->running = nullptr; });
  timer->callback();
}

void ClockTimer::on_release() noexcept { queue.stop(*this); }

template <OtherClock Which>
ImplPtr make_timer(Loop& loop, Task callback) {
  /// Each clock's queue is a service of its own.
  struct Queue final : ClockQueue {
    explicit Queue(Core& core) : ClockQueue(core, Which) {}
  };
  require_callback(callback);
  Core& core = Core::of(loop);
  if (core.loop() == nullptr) return {};
  return ImplPtr(new ClockTimer(core, core.service<Queue>(), std::move(callback)));
}

/// Null if the handle is inert.
ClockTimer* live(const ImplPtr& impl) noexcept {
  auto* timer = static_cast<ClockTimer*>(impl.get());
  return timer != nullptr && Core::live(timer->core) != nullptr ? timer : nullptr;
}

bool stop_timer(ClockTimer* timer) noexcept {
  return timer != nullptr && timer->queue.stop(*timer);
}
Loop* loop_of(const ClockTimer* timer) noexcept {
  return timer != nullptr ? timer->core.loop() : nullptr;
}

/// The run whose callback is on the stack, or else the next or last one.
Beat run_of(const ClockTimer* timer) noexcept {
  if (timer == nullptr) return {};
  return timer->running != nullptr ? *timer->running : Beat{timer->deadline(), 0, {}};
}

}  // namespace

WallTimer::WallTimer(Loop& loop, Task callback)
    : impl_(make_timer<OtherClock::wall>(loop, std::move(callback))) {}

void WallTimer::start_at(AnyWallTime deadline) {
  if (ClockTimer* timer = live(impl_))
    timer->queue.start(*timer, TimePoint(deadline.get().time_since_epoch()));
}

void WallTimer::start_every(AnyDuration period, AnyDuration offset) {
  positive(period, "a period");
  if (ClockTimer* timer = live(impl_)) {
    const TimePoint first = next_matching(timer->queue.now() + Duration(1), period, offset);
    timer->queue.start(*timer, first, period, offset);
  }
}

bool WallTimer::stop() noexcept { return stop_timer(live(impl_)); }
bool WallTimer::active() const noexcept { return loop() != nullptr && live(impl_)->active(); }
std::chrono::system_clock::time_point WallTimer::deadline() const noexcept {
  return to_wall_time(run_of(live(impl_)).deadline);
}
std::uint64_t WallTimer::missed() const noexcept { return run_of(live(impl_)).skipped; }
Loop* WallTimer::loop() const noexcept { return loop_of(live(impl_)); }

BootTimer::BootTimer(Loop& loop, Task callback)
    : impl_(make_timer<OtherClock::boot>(loop, std::move(callback))) {}

void BootTimer::start(AnyDuration delay) {
  if (ClockTimer* timer = live(impl_))
    timer->queue.start(*timer, later_by(timer->queue.now(), delay));
}

void BootTimer::start_every(AnyDuration period) {
  positive(period, "a period");
  if (ClockTimer* timer = live(impl_))
    timer->queue.start(*timer, later_by(timer->queue.now(), period), period);
}

bool BootTimer::stop() noexcept { return stop_timer(live(impl_)); }
bool BootTimer::active() const noexcept { return loop() != nullptr && live(impl_)->active(); }
Duration BootTimer::deadline() const noexcept {
  return run_of(live(impl_)).deadline.time_since_epoch();
}
std::uint64_t BootTimer::missed() const noexcept { return run_of(live(impl_)).skipped; }
Loop* BootTimer::loop() const noexcept { return loop_of(live(impl_)); }

}  // namespace tickloop
