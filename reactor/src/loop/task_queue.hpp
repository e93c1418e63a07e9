// The posted tasks that the loop has collected from its inbox and is working through.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "loop/clock.hpp"
#include "loop/inbox.hpp"

namespace tickloop::detail {

class TaskQueue {
 public:
  explicit TaskQueue(Inbox& inbox) noexcept : inbox_(inbox) {}

  [[nodiscard]] bool has_work() const noexcept { return has_batch() || inbox_.has_mail(); }

  /// Notes that the tasks which have been posted so far must run before the loop stops.
  void owe_all_posted() noexcept { owed_ = inbox_.posted(); }
  [[nodiscard]] bool owes_tasks() const noexcept { return begun_ < owed_; }

  /// Runs a bounded number of the tasks that were posted before this call, and stops early once
  /// `until` has passed. It adds one to `count` for each. True if it has come to another thread's
  /// request to stop.
  bool run(const Clock& clock, TimePoint until, std::uint64_t& count) {
    if (!has_batch()) inbox_.collect(batch_);
    for (std::size_t left = tasks_per_turn; left > 0 && next_ < batch_.tasks.size(); --left) {
      const Task task = std::move(batch_.tasks[next_++]);
      ++begun_;
      ++count;
      task();
      if (until != TimePoint::max() && clock.read() >= until) break;
    }
    if (next_ < batch_.tasks.size()) return false;
    // The vector is used again, unless a burst has made it large.
    if (batch_.tasks.capacity() > 16 * tasks_per_turn) batch_.tasks = std::vector<Task>();
    batch_.tasks.clear();
    next_ = 0;
    return std::exchange(batch_.stop, false);
  }

  /// Destroys the tasks. The batch is taken out first, since their destructors may come back here.
  void clear() noexcept { const Inbox::Mail unread = std::exchange(batch_, {}); }

 private:
  static constexpr std::size_t tasks_per_turn = 1024;

  [[nodiscard]] bool has_batch() const noexcept { return !batch_.tasks.empty() || batch_.stop; }

  Inbox& inbox_;
  Inbox::Mail batch_;
  std::size_t next_ = 0;
  std::uint64_t begun_ = 0;  // These two count from the making of the loop.
  std::uint64_t owed_ = 0;
};

}  // namespace tickloop::detail
