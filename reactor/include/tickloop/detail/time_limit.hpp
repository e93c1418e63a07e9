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
  ~TimeLimit() { stop(); }

  /// These two throw `std::bad_alloc`, which leaves it as it was.
  void start(Loop& loop, Duration delay, Task callback) {
    start_timer(loop, delay);
    callback_ = std::move(callback);
  }
  void start_at(Loop& loop, TimePoint deadline, Task callback) {
    start_timer(loop, deadline);
    callback_ = std::move(callback);
  }
  void stop() noexcept {
    if (timer_.active()) stop_timer();
    unlink();
  }

  /// Whether the callback is still to come.
  [[nodiscard]] bool active() const noexcept { return timer_.active() || linked(); }
  [[nodiscard]] TimePoint deadline() const noexcept { return timer_.deadline(); }

 private:
  void start_timer(Loop& loop, Duration delay);
  void start_timer(Loop& loop, TimePoint deadline);
  void stop_timer() noexcept;
  void on_timer() noexcept;
  void on_ready() override;

  CoreRef core_;
  OneShotTimer timer_{{}, [this] { on_timer(); }};
  Task callback_;
  TimePoint started_;
};

}  // namespace tickloop::detail
