// A loop's state, and its turn.
//
// The loop and its handles share the core by reference count. So a handle that outlives the loop
// finds the core closed, and a callback that destroys the loop returns into a core that still
// exists.
#pragma once

#include <atomic>
#include <cassert>
#include <memory>
#include <thread>

#include "loop/error_log.hpp"
#include "loop/listeners.hpp"
#include "loop/timeouts.hpp"
#include "loop/timer_set.hpp"
#include "loop/waiter.hpp"

namespace tickloop::detail {

class Core final : public CoreBase, private ForkParticipant {
 public:
  /// `kernel` is null for Linux.
  Core(Loop& loop, const LoopOptions& options, std::shared_ptr<Kernel> kernel);

  /// A loop's core, for use on the loop's thread.
  static Core& of(const Loop& loop) noexcept;
  /// The core behind a handle, or null if the handle is inert.
  static Core* live(const CoreRef& ref) noexcept {
    if (ref.loop() == nullptr) return nullptr;
    ref->assert_loop_thread();
    return ref.get();
  }

  /// These two are for any thread.
  static Inbox& inbox_of(const Mailbox& mailbox) noexcept { return *mailbox.inbox_; }
  static bool is_simulated(const Mailbox& mailbox) noexcept {
    return mailbox.inbox_ && mailbox.inbox_->kernel() != nullptr;
  }

  /// In a debug build, this ends the program if the loop is running on another thread.
  void assert_loop_thread() const noexcept {
    assert(!runs_on_another_thread() && "only stop, post and mailbox are for other threads");
  }

  /// Null once the core is closed.
  [[nodiscard]] Loop* loop() const noexcept { return owner; }
  /// Releases the descriptors and the callbacks. The loop's destructor calls it.
  void close() noexcept;

  // These two return false if a stop ended them.
  bool run_until(TimePoint end);
  bool run_one_turn(TimePoint wait_limit);

  void stop() noexcept;
  /// The same from a callback, except that the stop lapses if an exception ends the run first.
  void stop_this_run() noexcept;
  [[nodiscard]] bool running() const noexcept { return running_; }
  /// A number that changes with each turn.
  [[nodiscard]] std::uint32_t turn_number() const noexcept { return turn_number_; }

  TimePoint now() noexcept { return running_ ? clock_.cached() : read_between_runs(); }
  TimePoint read_clock() noexcept { return running_ ? clock_.read() : read_between_runs(); }
  /// When the timers or the retries next need a turn.
  [[nodiscard]] TimePoint next_deadline() const noexcept {
    return std::min(timers_.next_wake(), ready_.retry_at());
  }
  /// The deadline of a timer that is being started with this delay, from a fresh reading of the
  /// clock.
  TimePoint deadline_after(Duration delay) noexcept {
    const TimePoint reading = read_clock();
    if (delay <= Duration::zero()) timers_.owe_until(reading);
    return later_by(reading, delay);
  }
  [[nodiscard]] const Clock& clock() const noexcept { return clock_; }
  /// The kernel of a simulated host, or null.
  [[nodiscard]] Kernel* kernel() const noexcept { return kernel_.get(); }

  /// Has the item run at the end of this step, or in the next turn if the loop is not running.
  void schedule(ReadyItem& item) noexcept {
    ready_.push(item);
    if (!running_) wake_outer_loop();
  }
  /// Has the item run in the next turn.
  void schedule_for_next_turn(ReadyItem& item) noexcept {
    ready_.push_for_next_turn(item);
    if (!running_) wake_outer_loop();
  }
  /// Has the item run once `shortage_delay` has passed. The loop must be running.
  void schedule_retry(ReadyItem& item) noexcept { ready_.push_for_retry(item, clock_.cached()); }
  void charge_ready_queue(int items) noexcept { ready_.charge(items); }
  /// For a timeout that is due. See `Timeouts::hold`.
  void look_before(ReadyItem& timeout, TimePoint started = TimePoint::min()) noexcept {
    timeouts_.hold(timeout, started);
    if (!running_) wake_outer_loop();
  }
  [[nodiscard]] TimePoint seen_until() const noexcept { return timeouts_.seen_until(); }
  /// Calls the listener once, at the end of this step. The loop must be running.
  void call_at_step_end(StepListener& listener) noexcept {
    if (!listener.linked()) step_listeners_.push_back(listener);
  }

  void add_listener(LoopListener& listener) noexcept { listeners_.push_back(listener); }
  /// Whether any listener `is_delivering`.
  [[nodiscard]] bool is_delivering() const noexcept {
    for (const LoopListener& listener : listeners_) {
      if (listener.is_delivering()) return true;
    }
    return false;
  }

  /// The loop's one `T`, made on first use, from the core if it takes one, and kept for as long as
  /// the core exists. Looking it up is a search, so keep the reference. One that holds handles, or
  /// has anything else to let go of, must be a `LoopListener` and do so in `on_close`.
  template <class T>
  T& service() {
    return services_.get<T>([&] {
      std::shared_ptr<T> made;
      if constexpr (std::is_constructible_v<T, Core&>) {
        made = std::make_shared<T>(*this);
      } else {
        made = std::make_shared<T>();
      }
      if constexpr (std::is_base_of_v<LoopListener, T>) add_listener(*made);
      return made;
    });
  }
  /// A service that the hosts of a simulated network share, since they take turns on one thread. It
  /// suits a buffer that holds nothing from one callback to the next.
  template <class T>
  T& scratch() {
    return (kernel_ ? kernel_->shared() : services_).get<T>([] { return std::make_shared<T>(); });
  }

  /// Whether this is a forked child that has not taken the loop over.
  [[nodiscard]] bool is_inherited() const noexcept { return fork_.forked(); }

  /// The epoll descriptor. From now on, it is kept readable whenever there is work between runs.
  int embed();
  /// If an outer loop is waiting, makes the descriptor readable now.
  void wake_outer_loop() noexcept;

  /// Gives an error to `handler` or, if that is empty, to the loop. Throws what they throw.
  void report(const std::system_error& error, const ErrorLog::Handler& handler,
              ErrorLog::Unhandled unhandled = ErrorLog::Unhandled::print) {
    handler ? handler(error) : errors_.report(error, now(), kernel(), unhandled);
  }

  TimerSet& timers() noexcept { return timers_; }
  Poller& poller() noexcept { return poller_; }
  ErrorLog& errors() noexcept { return errors_; }
  Hooks& hooks() noexcept { return hooks_; }
  Meter& meter() noexcept { return meter_; }
  [[nodiscard]] const std::shared_ptr<Inbox>& inbox() const noexcept { return inbox_; }

 private:
  friend class ManualTime;

  enum class Step : std::uint8_t { begin, hooks, io, timers, tasks };

  void turn(TimePoint wait_limit);
  void run_hooks();
  void wait(TimePoint limit);
  void handle_io();
  void run_timers();
  void run_tasks();
  void run_timeouts();
  void finish_step();
  inline void flush_listeners() noexcept;
  void flush_step() noexcept;

  template <class Turns>
  bool run(Turns turns);
  void enter();
  void leave();
  void finish_run();
  void hand_over_to_outer_loop();
  void take_back_from_outer_loop() noexcept;
  void take_over();
  /// A simulated host is waiting between runs, and not stalled, even if a test calls it then.
  [[gnu::noinline]] TimePoint read_between_runs() noexcept {
    if (kernel_) [[unlikely]]
      meter_.skip_to(kernel_->waited_until());
    return clock_.refresh();
  }
  void before_fork() noexcept override;
  void after_fork(bool in_child) noexcept override;
  void before_exit() noexcept override;

  [[nodiscard]] TimePoint timer_wake() const noexcept { return wake_for(next_deadline()); }
  [[nodiscard]] TimePoint wake_for(TimePoint deadline) const noexcept {
    return deadline <= timers_.owed_until() ? deadline : waiter_.wake_for(deadline);
  }
  [[nodiscard]] TimePoint end_of_slice() const noexcept;
  /// Whether anything is waiting that the epoll set does not show, timers and timeouts aside.
  [[nodiscard]] bool has_results() const noexcept {
    return poller_.has_events() || !ready_.empty() || tasks_.has_work() || hooks_.has_new();
  }
  [[nodiscard]] bool has_work() const noexcept { return has_results() || timeouts_.has_work(); }
  [[nodiscard]] bool owes_hooks() const noexcept { return hooks_owed_ && !hooks_.empty(); }
  [[nodiscard]] bool is_idle() noexcept;
  [[nodiscard]] bool must_return() const noexcept {
    return (stopping_ && !tasks_.owes_tasks()) || owner == nullptr;
  }
  [[nodiscard]] bool runs_on_this_thread() const noexcept {
    return runner_.load(std::memory_order_relaxed) == std::this_thread::get_id();
  }
  [[nodiscard]] bool runs_on_another_thread() const noexcept {
    const std::thread::id runner = runner_.load(std::memory_order_relaxed);
    return runner != std::thread::id() && runner != std::this_thread::get_id();
  }

  bool running_ = false;
  bool stopping_ = false;
  bool stop_may_lapse_ = false;
  bool embedded_ = false;
  bool hooks_owed_ = false;  // A callback has run since the hooks did.
  Step step_ = Step::begin;
  std::uint32_t turn_number_ = 0;
  std::shared_ptr<Kernel> kernel_;
  Clock clock_;
  TimerSet timers_;

  Duration time_slice_;
  std::atomic<std::thread::id> runner_;
  std::shared_ptr<Inbox> inbox_;
  TaskQueue tasks_;
  ReadyQueue ready_;
  IntrusiveList<StepListener> step_listeners_;
  Hooks hooks_;
  Meter meter_;
  Poller poller_;
  Waiter waiter_;
  Timeouts timeouts_{poller_, tasks_, ready_, meter_};
  IntrusiveList<LoopListener> listeners_;
  Registry services_;
  ErrorLog errors_;
  ForkDetector fork_;
  ForkGuard fork_guard_{*this};
};

template <class Turns>
bool Core::run(Turns turns) {
  const CoreRef keep(*this);
  enter();
  try {
    if (step_ != Step::begin) turn(TimePoint::min());
    turns();
  } catch (...) {
    flush_step();
    hooks_owed_ = true;
    if (std::exchange(stop_may_lapse_, false)) stopping_ = false;
    leave();
    throw;
  }
  const bool stopped = must_return();
  stopping_ = stop_may_lapse_ = false;
  leave();
  return !stopped;
}

}  // namespace tickloop::detail
