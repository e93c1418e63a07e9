// The posted tasks that the loop has collected from its inbox and is working through.
#pragma once

#include <cstdint>
#include <utility>

#include "core/clock.hpp"
#include "core/inbox.hpp"

namespace tickloop::detail {

class TaskQueue {
 public:
  explicit TaskQueue(Inbox& inbox) noexcept : inbox_(inbox) {}

  [[nodiscard]] bool has_work() const noexcept { return has_batch() || inbox_.has_mail(); }

  /// Runs the tasks that were posted before this call, and stops early once `until` has passed. It
  /// adds one to `count` for each. True if it has come to another thread's request to stop.
  bool run(const Clock& clock, TimePoint until, std::uint64_t& count) {
    if (!has_batch()) inbox_.collect(batch_);
    while (next_ < batch_.tasks.size()) {
      const Task task = std::move(batch_.tasks[next_++]);
      ++count;
      task();
      if (until != TimePoint::max() && clock.read() >= until) break;
    }
    if (next_ < batch_.tasks.size()) return false;
    batch_.tasks.clear();
    next_ = 0;
    return std::exchange(batch_.stop, false);
  }

  /// Destroys the tasks. The batch is taken out first, since their destructors may come back here.
  void clear() noexcept { const Inbox::Mail unread = std::exchange(batch_, {}); }

 private:
  [[nodiscard]] bool has_batch() const noexcept { return !batch_.tasks.empty() || batch_.stop; }

  Inbox& inbox_;
  Inbox::Mail batch_;
  std::size_t next_ = 0;
};

}  // namespace tickloop::detail
