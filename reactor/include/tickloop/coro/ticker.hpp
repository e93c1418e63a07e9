// Doing something periodically, without drift.
#pragma once

#include <cstdint>
#include <memory>
#include <tickloop/coro/detail/operation.hpp>
#include <tickloop/timer.hpp>

namespace tickloop::co {
namespace detail {

struct TickerState {
  TimePoint due;
  Duration period{};
  Missed missed = Missed::skip;
  Timer timer;  // It is started only for a waiter.
  WaitQueue waiters;
};

using TickerPtr = std::shared_ptr<TickerState>;

class [[nodiscard]] TickWait final : public QueuedOperation<std::uint64_t, TickerPtr> {
 public:
  explicit TickWait(const TickerPtr& ticker) noexcept : QueuedOperation(ticker, ticker->waiters) {}
  Outcome poll(Fiber& fiber);
};

}  // namespace detail

/// A periodic timer for coroutines. A tick is late if the loop is, or if nobody was waiting for it.
/// It neither moves nor copies.
class Ticker {
 public:
  /// Ticks every `period` from now. `missed` says what to do when a tick is taken a whole period
  /// late. Throws `std::invalid_argument` unless the period is positive, and `std::bad_alloc`.
  [[nodiscard]] Ticker(Loop& loop, AnyDuration period, Missed missed = Missed::skip);
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  ~Ticker() = default;

  /// Waits its turn for a tick, and gives the number that were skipped just before that one. If it
  /// is cancelled, it has taken none.
  auto wait() noexcept { return detail::TickWait(state_); }

 private:
  detail::TickerPtr state_ = std::make_shared<detail::TickerState>();
};

}  // namespace tickloop::co
