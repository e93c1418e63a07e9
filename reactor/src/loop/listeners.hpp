// How the parts above the core hear of its turns and its life, although it does not know them.
#pragma once

#include <cstdint>
#include <map>
#include <tickloop/callback.hpp>
#include <tickloop/detail/intrusive_list.hpp>

#include "loop/clock.hpp"
#include "sys/errors.hpp"

namespace tickloop::detail {

/// Work that is put off until the end of a step, so that it is done once however often it was asked
/// for. Connections use it to write their gathered output and to update their watches and timers.
///
/// None of these calls may run a program's callback. That is why they need no budget, and why the
/// loop can make them while an exception is leaving it.
class StepListener : public ListLink<StepListener> {
 public:
  /// Writes what the step has gathered.
  virtual void flush() noexcept = 0;
  /// Follows `flush`, with a fresh reading of the clock. The listener has left the list by then.
  virtual void on_step_end(TimePoint now) noexcept = 0;

 protected:
  ~StepListener() = default;
};

/// Hears of the rare events in a loop's life. No call may run a program's callback.
class LoopListener : public ListLink<LoopListener> {
 public:
  /// A forked child is taking the loop over. This comes before the new epoll set is filled, so it
  /// may put a new file behind a watched descriptor. If it throws, it comes again at the next run.
  virtual void on_takeover() {}
  /// One of the loop's callbacks has called `exit`, so the destructors may never run.
  virtual void on_exit() noexcept {}
  /// Whether destroying the loop now could cut output that the program has finished with.
  [[nodiscard]] virtual bool is_delivering() const noexcept { return false; }
  /// The loop is being destroyed. Its timers and tasks still exist, with all that they captured.
  virtual void before_close() noexcept {}
  /// Follows that, once every handle is inert.
  virtual void on_close() noexcept {}

 protected:
  ~LoopListener() = default;
};

/// How the library says "do this next": first in, first out. Unlike a zero-delay timer, an item
/// never allocates, does not wait for the loop's `resolution`, and is not counted in its
/// statistics. Pushing a queued item does nothing.
class ReadyQueue {
 public:
  [[nodiscard]] bool empty() const noexcept { return now_.empty() && next_turn_.empty(); }
  [[nodiscard]] bool can_run() const noexcept { return !now_.empty() && budget_ > 0; }

  /// The item runs at the end of the current step, if the turn's budget allows.
  void push(ReadyItem& item) noexcept {
    if (!item.linked()) now_.push_back(item);
  }
  /// The item runs once the loop has looked at its descriptors again.
  void push_for_next_turn(ReadyItem& item) noexcept {
    if (!item.linked()) next_turn_.push_back(item);
  }

  /// The item has met a shortage, and runs after a delay. Unlike a timer, this needs no memory.
  void push_for_retry(ReadyItem& item, TimePoint now) noexcept {
    if (!item.linked()) retries_.push_back(item);
    retry_at_ = std::min(retry_at_, later_by(now, shortage_delay));
  }
  [[nodiscard]] TimePoint retry_at() const noexcept { return retry_at_; }
  void begin_retries() noexcept {
    next_turn_.take_all(retries_);
    retry_at_ = TimePoint::max();
  }

  void begin_turn() noexcept {
    budget_ = items_per_turn;
    now_.take_all(next_turn_);
  }

  /// The running item has done the work of this many more.
  void charge(int items) noexcept { budget_ -= items; }

  /// Runs items, those that they push included, until the budget is spent or `until` has passed.
  void run(const Clock& clock, TimePoint until) {
    while (can_run()) {
      --budget_;
      now_.pop_front()->on_ready();
      if (until != TimePoint::max() && clock.read() >= until) return;
    }
  }

  void clear() noexcept {
    now_.clear();
    next_turn_.clear();
    retries_.clear();
  }

 private:
  // This is enough for a full batch of events and a full step of timers to push one item each.
  static constexpr int items_per_turn = 2048;

  IntrusiveList<ReadyItem> now_;
  IntrusiveList<ReadyItem> next_turn_;
  IntrusiveList<ReadyItem> retries_;
  TimePoint retry_at_ = TimePoint::max();
  int budget_ = 0;  // It outlasts an exception, so items that always throw starve nobody.
};

/// The callbacks that run before each wait.
class Hooks {
 public:
  [[nodiscard]] bool empty() const noexcept { return hooks_.empty(); }
  /// Whether a hook has been added since the last pass began.
  [[nodiscard]] bool has_new() const noexcept { return !empty() && hooks_.rbegin()->first > last_; }

  /// Returns the hook's key.
  std::int64_t add(Task callback) {
    hooks_.emplace(++keys_, std::move(callback));
    return keys_;
  }

  // Taken out before it is destroyed, since a capture's destructor may come back here.
  void remove(std::int64_t key) noexcept { const auto hook = hooks_.extract(key); }
  void close() noexcept { const auto hooks = std::exchange(hooks_, {}); }

  /// Begins a pass over the hooks that exist now.
  void rewind() noexcept {
    done_ = 0;
    last_ = keys_;
  }

  /// Runs the rest of the pass.
  void run() {
    for (auto hook = hooks_.upper_bound(done_); hook != hooks_.end() && hook->first <= last_;
         hook = hooks_.upper_bound(done_)) {
      done_ = hook->first;
      Task callback = std::move(hook->second);
      const Finally put_back([&] {
        if (const auto home = hooks_.find(done_); home != hooks_.end())
          home->second = std::move(callback);
      });
      callback();
    }
  }

 private:
  std::map<std::int64_t, Task> hooks_;
  std::int64_t keys_ = 0;
  std::int64_t done_ = 0;  // The pass has run the keys up to this, and ends with `last_`.
  std::int64_t last_ = 0;
};

}  // namespace tickloop::detail
