// A timer for giving up, which never beats a result that was ready.
#pragma once

#include <tickloop/detail/intrusive_list.hpp>
#include <tickloop/timer.hpp>

namespace tickloop::detail {

/// Once its deadline has passed, it waits until the loop has dealt with all that was waiting by
/// then. Only if it has not been stopped meanwhile does it run its callback, which may destroy it.
class TimeLimit final : ReadyItem {
 public:
  TimeLimit() noexcept = default;
  /// The other must never have been started.
  TimeLimit(TimeLimit&& /*other*/) noexcept {}

  /// These two throw `std::bad_alloc`, which leaves it as it was.
  void start(Loop& loop, Duration delay, Task callback);
  void start_at(Loop& loop, TimePoint deadline, Task callback);
  void stop() noexcept {
    timer_.stop();
    unlink();
  }

  /// Whether the callback is still to come.
  [[nodiscard]] bool active() const noexcept { return linked() || timer_.active(); }
  [[nodiscard]] TimePoint deadline() const noexcept { return timer_.deadline(); }

 private:
  void on_ready() override;

  Timer timer_;
  Task callback_;
  TimePoint started_;
};

}  // namespace tickloop::detail
