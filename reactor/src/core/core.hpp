// A loop's state, and its turn. The loop and its handles share it by reference count, so a handle
// that outlives the loop finds it closed, and a callback that destroys the loop finds it there.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <thread>
#include <tickloop/detail/core_ref.hpp>
#include <tickloop/loop_options.hpp>
#include <tickloop/stats.hpp>

#include "core/alarm.hpp"
#include "core/clock.hpp"
#include "core/hooks.hpp"
#include "core/inbox.hpp"
#include "core/poller.hpp"
#include "core/timer_set.hpp"

namespace tickloop::detail {

class Core : public CoreBase {
 public:
  Core(Loop& loop, const LoopOptions& options);

  static Core& of(Loop& loop) noexcept;
  /// The core behind a handle, or null if the handle is inert.
  static Core* live(const CoreRef& ref) noexcept {
    return ref.loop() != nullptr ? ref.get() : nullptr;
  }

  /// Null once closed.
  [[nodiscard]] Loop* loop() const noexcept { return owner; }
  /// Releases the descriptors and the callbacks. Called when the loop is destroyed.
  void close() noexcept;

  // These return false if a stop ended them.
  bool run_until(TimePoint end);
  bool run_one_turn(TimePoint wait_limit);
  bool advance(Duration duration);

  void stall(Duration duration);
  void stop() noexcept;

  TimePoint now() noexcept { return running_ ? clock_.cached() : clock_.refresh(); }
  TimePoint read_clock() noexcept { return running_ ? clock_.read() : clock_.refresh(); }
  [[nodiscard]] bool manual_clock() const noexcept { return clock_.manual(); }

  /// The epoll descriptor. From now on, it is kept readable whenever there is work between runs.
  int embed();
  /// If an outer loop is waiting, makes the descriptor readable now or when the next timer is due.
  void alert_outer_loop();
  /// Whether starting this timer once is a matter for the wheel alone.
  [[nodiscard]] bool is_plain_start(const TimerState& timer, TimePoint deadline) const noexcept {
    return owner != nullptr && !outer_loop_waits_ && deadline >= clock_.cached() &&
           TimerSet::runs_once(timer);
  }
  /// Call after starting a timer in any other way.
  void timer_started() {
    if (outer_loop_waits_) [[unlikely]] {
      set_alarm_for_outer_loop();
    }
  }

  [[nodiscard]] Stats stats() noexcept;
  void reset_stats() noexcept;

  TimerSet& timers() noexcept { return timers_; }
  Poller& poller() noexcept { return poller_; }
  Hooks& hooks() noexcept { return hooks_; }
  [[nodiscard]] const std::shared_ptr<Inbox>& inbox() const noexcept { return inbox_; }

 private:
  enum class Step : std::uint8_t { begin, hooks, io, timers, tasks };

  template <class Turns>
  bool run(Turns turns);
  void enter();
  void leave();
  void settle_instant(TimePoint end);

  void turn(TimePoint wait_limit);
  void run_hooks();
  void run_last_hooks();
  void handle_io();
  void run_timers();
  void run_tasks();

  // In wait.cpp.
  void wait(TimePoint limit);
  void sleep_until(TimePoint wake);
  [[nodiscard]] TimePoint timer_wake() const noexcept;
  [[nodiscard]] bool has_work() const noexcept;
  void set_alarm_for_outer_loop();

  [[nodiscard]] TimePoint end_of_slice() const noexcept;
  [[nodiscard]] bool over() const noexcept { return stopping_ || owner == nullptr; }
  void end_busy_spell() noexcept;

  bool outer_loop_waits_ = false;
  bool running_ = false;
  bool stopping_ = false;
  bool embedded_ = false;
  bool hooks_owed_ = false;  // a callback has run since the hooks did
  Step step_ = Step::begin;
  Clock clock_;
  TimerSet timers_;

  LoopOptions options_;
  std::atomic<std::thread::id> runner_;
  std::shared_ptr<Inbox> inbox_;
  Inbox::Mail mail_;  // the batch of tasks being run
  std::size_t next_task_ = 0;
  std::optional<Alarm> alarm_;
  Hooks hooks_;
  Stats stats_;
  TimePoint busy_since_;
  Poller poller_;
};

}  // namespace tickloop::detail
