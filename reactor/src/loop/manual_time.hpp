// Running a loop on the manual clock. It stands above the turn, which does not know of it.
#pragma once

#include "loop/core.hpp"

namespace tickloop::detail {

/// A service, which only a loop with the manual clock has.
class ManualTime {
 public:
  /// Timers on another clock. They have no timerfd here, so we stand in for it.
  class Follower : public ListLink<Follower> {
   public:
    [[nodiscard]] virtual Duration time_to_first() const noexcept = 0;
    virtual void schedule_if_due() noexcept = 0;
    virtual void on_wall_clock_set() noexcept = 0;

   protected:
    ~Follower() = default;
  };

  explicit ManualTime(Core& core) noexcept : core_(core), clock_(core.clock_) {}

  void add_follower(Follower& follower) noexcept { followers_.push_back(follower); }

  /// As `Loop::run`, but the clock moves on to each deadline.
  void run();

 private:
  friend Loop;

  static ManualTime& of(const Loop& loop, const char* call);
  bool advance(Duration duration);
  void settle_instant(TimePoint end);
  [[nodiscard]] bool is_settled() const noexcept;
  void move_on(TimePoint end);
  [[nodiscard]] TimePoint next_deadline() const noexcept;
  void on_clock_moved() noexcept;

  Core& core_;
  Clock& clock_;
  IntrusiveList<Follower> followers_;
};

}  // namespace tickloop::detail
