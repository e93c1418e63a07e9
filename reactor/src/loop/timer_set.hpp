// A loop's timers: the wheel, the timers that the loop owns, and the one that is running.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <deque>
#include <optional>
#include <tickloop/timer.hpp>
#include <tickloop/timer/wheel.hpp>

#include "loop/clock.hpp"
#include "loop/meter.hpp"

namespace tickloop::detail {

/// When a periodic timer runs.
struct Beat {
  TimePoint deadline;         // This belongs to the run that happens now.
  std::uint64_t skipped = 0;  // So many runs were left out before it.
  TimePoint next;
};

/// For a timer that was due at `due` and runs at `now`, which is no earlier.
inline Beat next_beat(TimePoint due, Duration period, Missed missed, TimePoint now) noexcept {
  // Unsigned, since the distance from TimePoint::min() does not fit in a Duration.
  const auto bits = [](Duration duration) { return static_cast<std::uint64_t>(duration.count()); };
  const std::uint64_t behind = bits(now.time_since_epoch()) - bits(due.time_since_epoch());
  if (behind < bits(period) || missed == Missed::burst) return {due, 0, later_by(due, period)};
  const std::uint64_t skipped = behind / bits(period);
  if (missed == Missed::delay) return {due, skipped, later_by(now, period)};
  const TimePoint latest = now - Duration(static_cast<std::int64_t>(behind % bits(period)));
  return {latest, skipped, later_by(latest, period)};
}

/// Rounds `deadline` up to a multiple of the largest power of two within `slack`. Timers with like
/// slack then fall due together, and share a wake-up.
inline TimePoint with_slack(TimePoint deadline, Duration slack) noexcept {
  if (slack <= Duration(1)) return deadline;
  const std::uint64_t mask = std::bit_floor(static_cast<std::uint64_t>(slack.count())) - 1;
  const auto bits = static_cast<std::uint64_t>(deadline.time_since_epoch().count());
  return later_by(deadline, Duration(static_cast<std::int64_t>(-bits & mask)));
}

/// What kind of timer a node is, packed into the one spare byte that a node has.
///
/// The low two bits are zero for a timer that runs once, and otherwise give its `Missed`. The high
/// six are the logarithm of its slack, or all ones if the loop owns it. So the usual timer has a
/// tag of zero, and one test keeps it on the fast path.
class TimerTag {
 public:
  explicit TimerTag(const TimerNode& node) noexcept : bits_(Access::entry(node).tag) {}

  [[nodiscard]] bool plain() const noexcept { return bits_ == 0; }
  [[nodiscard]] bool periodic() const noexcept { return (bits_ & 3U) != 0; }
  [[nodiscard]] Missed missed() const noexcept { return static_cast<Missed>((bits_ & 3U) - 1); }
  [[nodiscard]] bool owned() const noexcept { return high() == owned_mark; }
  [[nodiscard]] bool has_slack() const noexcept { return high() != 0 && !owned(); }
  [[nodiscard]] Duration slack() const noexcept {
    return Duration(has_slack() ? std::int64_t{1} << high() : 0);
  }

  static void set_repeat(TimerNode& node, std::optional<Missed> missed) noexcept {
    set(node, TimerTag(node).high(), missed ? static_cast<unsigned>(*missed) + 1 : 0);
  }
  static void set_owned(TimerNode& node) noexcept { set(node, owned_mark, 0); }
  static void set_slack(TimerNode& node, Duration slack) noexcept {
    const auto width = std::bit_width(static_cast<std::uint64_t>(slack.count()) | 1U);
    set(node, static_cast<unsigned>(width) - 1, TimerTag(node).bits_ & 3U);
  }

 private:
  static constexpr unsigned owned_mark = 63;

  [[nodiscard]] unsigned high() const noexcept { return bits_ >> 2U; }
  static void set(TimerNode& node, unsigned high, unsigned low) noexcept {
    Access::entry(node).tag = static_cast<std::uint8_t>(high << 2U | low);
  }

  unsigned bits_;
};

struct TimerIds {
  /// An id that the process has not seen before. The index is the owner's to interpret.
  static TimerId make(std::uint32_t index = 0) noexcept {
    static std::atomic<std::uint64_t> serials = 0;
    TimerId id;
    id.serial_ = serials.fetch_add(1, std::memory_order_relaxed) + 1;
    id.index_ = index;
    return id;
  }

  static std::uint32_t index(TimerId id) noexcept { return id.index_; }
};

class TimerSet {
 public:
  struct Repeat {
    Duration period;
    Missed missed;
  };

  /// The run whose callback is on the stack.
  struct Run {
    // It is null if no timer is running, or if that has been destroyed.
    OneShotTimer* timer = nullptr;
    TimePoint deadline;
    std::uint64_t skipped = 0;
  };

  TimerSet(const Clock& clock, Histogram::Growth growth)
      : clock_(clock), wheel_(clock.cached()), lateness_(growth) {}

  /// Every start comes through here, unless it is plain.
  void schedule(OneShotTimer& timer, TimePoint deadline) {
    // Moving a past deadline up to the present puts it behind every timer that is due already.
    if (deadline <= clock_.cached()) owe_until(deadline = clock_.cached());
    if (observer_) [[unlikely]]
      observer_(deadline);
    wheel_.start(timer, deadline);
  }
  /// Has `observer` told the deadline of each timer that is about to start. It may be empty.
  void before_each_start(Callback<void(TimePoint)> observer) noexcept {
    observer_ = std::move(observer);
  }
  /// These two allow for the timer's slack.
  void start(TimerState& timer, TimePoint deadline);
  void start(TimerState& timer, TimePoint first, Repeat repeat);
  /// Whether starting this timer once is a matter for the wheel alone, as the next does it.
  [[nodiscard]] bool is_plain_start(const TimerState& timer, TimePoint deadline,
                                    TimePoint now) const noexcept {
    if (observer_) [[unlikely]]
      return false;
    return deadline > now && TimerTag(timer).plain();
  }
  void start_plainly(TimerState& timer, TimePoint deadline) { wheel_.start(timer, deadline); }
  bool stop(TimerState& timer) noexcept { return wheel_.stop(timer); }
  /// Stops a timer that is about to be destroyed.
  void forget(OneShotTimer& timer) noexcept {
    wheel_.stop(timer);
    if (run_.timer == &timer) run_.timer = nullptr;
  }
  /// Puts `to`, which must be stopped, in the place of `from`.
  void transfer(TimerState& from, TimerState& to) noexcept;

  TimerId add_owned(TimePoint first, std::optional<Repeat> repeat, Task callback);
  bool cancel_owned(TimerId id) noexcept;

  [[nodiscard]] const Run& current_run() const noexcept { return run_; }
  [[nodiscard]] bool empty() const noexcept { return wheel_.size() == 0; }
  [[nodiscard]] TimePoint next_wake() const noexcept {
    return std::max(wheel_.next_wake().value_or(TimePoint::max()), starved_until_);
  }
  [[nodiscard]] Histogram& lateness() noexcept { return lateness_; }

  /// Timers that are due by this time do not wait for the loop's resolution. They were due already
  /// when they were started, or when the last step of timers began.
  [[nodiscard]] TimePoint owed_until() const noexcept { return owed_until_; }
  void owe_until(TimePoint time) noexcept { owed_until_ = std::max(owed_until_, time); }

  void begin_step() noexcept {
    mark_ = wheel_.starts();
    owe_until(clock_.cached());
  }
  /// Runs a bounded number of due timers, none started since `begin_step`, and stops early once the
  /// clock passes `until`. False if there was nothing at all to do. If the wheel has no memory to
  /// go on with, the timers wait until it has.
  bool run_due(TimePoint until);

  /// Destroys the owned timers. The wheel is left as it is, and must not be used again.
  void close() noexcept;

 private:
  struct Owned : TimerState {
    TimerId id;  // It is empty while this entry is free.
    std::uint32_t index = 0;
    std::uint32_t next_free = 0;
  };

  void schedule_beat(TimerState& timer, TimePoint due, Duration period);
  OneShotTimer* take_due(Budget& budget, TimePoint& now, TimePoint until, unsigned count) noexcept;
  void run(OneShotTimer& timer);
  void release(Owned& timer) noexcept;

  const Clock& clock_;
  Callback<void(TimePoint)> observer_;
  Run run_;
  std::uint64_t mark_ = 0;
  TimePoint owed_until_ = TimePoint::min();
  TimePoint starved_until_ = TimePoint::min();
  bool closed_ = false;
  TimerWheel<> wheel_;
  std::deque<Owned> owned_;       // A deque never moves its elements.
  std::uint32_t first_free_ = 0;  // It is the size of `owned_` if none is free.
  std::uint32_t owned_in_use_ = 0;
  Histogram lateness_;
};

}  // namespace tickloop::detail
