// The one mechanism behind every timeout in the library.
//
// A timer that is due says only that the time has passed. If the loop has stalled or is busy, the
// result may have come long ago, and be waiting in the kernel, in the inbox or in the ready queue.
// So a timeout never acts from its timer. It waits here while the loop takes a *look*, which is to
// say until the loop has dealt with all that was waiting. A result that turns up cancels it.
#pragma once

#include "loop/inbox.hpp"
#include "loop/listeners.hpp"
#include "loop/meter.hpp"
#include "loop/poller.hpp"

namespace tickloop::detail {

/// A look usually ends in the turn that it began in, because nothing is waiting. A loop that is
/// never out of work goes by *rounds*. In one, it serves every descriptor, task and ready item that
/// was waiting when the round began. The look then takes three, which lets input lead to a task and
/// that wake a coroutine, and goes on for as long as the loop had been away, since one round reads
/// only so much from each socket.
class Timeouts {
 public:
  Timeouts(Poller& poller, TaskQueue& tasks, ReadyQueue& ready, const Meter& meter) noexcept
      : poller_(poller), tasks_(tasks), ready_(ready), meter_(meter) {}

  /// The loop has dealt with all that was waiting at this time, so a timeout that was due by then
  /// may act.
  [[nodiscard]] TimePoint seen_until() const noexcept { return seen_until_; }
  [[nodiscard]] bool has_work() const noexcept { return has_work_; }

  /// Whether a timeout that was due by `time` may have yet to act.
  [[nodiscard]] bool owes_any_by(TimePoint time) const noexcept {
    return has_work_ && (seen_until_ < time || !due_.empty());
  }

  /// Asks for a look. The item runs after that, unless it is queued somewhere already. The timeout
  /// began no earlier than `started`.
  void hold(ReadyItem& item, TimePoint started) noexcept {
    has_work_ = true;
    wanted_since_ = std::min(wanted_since_, started);
    if (!item.linked()) waiting_.push_back(item);
  }

  /// For the end of a turn. The loop is `idle` if nothing at all is waiting for it.
  void look(TimePoint now, bool idle) noexcept;
  /// The next timeout that may act, or null.
  ReadyItem* take_due() noexcept;
  void clear() noexcept;

 private:
  struct Marker final : ReadyItem {
    void on_ready() override {}
  };

  void begin_round() noexcept;
  bool round_is_over() noexcept;

  Poller& poller_;
  TaskQueue& tasks_;
  ReadyQueue& ready_;
  const Meter& meter_;
  IntrusiveList<ReadyItem> waiting_;  // These are for the next look.
  IntrusiveList<ReadyItem> looking_;
  IntrusiveList<ReadyItem> due_;
  TimePoint seen_until_ = TimePoint::min();
  bool has_work_ = false;
  TimePoint wanted_since_ = TimePoint::max();  // When the oldest of those waiting began.

  // The look that is under way.
  std::optional<TimePoint> began_;
  TimePoint ends_;
  int rounds_ = 0;

  // What is left of its round.
  std::size_t events_left_ = 0;
  bool batch_is_old_ = false;  // It was fetched before the round began.
  std::uint64_t last_task_ = 0;
  Marker last_item_;
};

}  // namespace tickloop::detail
