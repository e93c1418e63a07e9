#include <tickloop/clock_timers.hpp>

#include "loop/core.hpp"
#include "loop/handle_impl.hpp"
#include "sys/errors.hpp"
#include "sys/finally.hpp"

namespace tickloop {
namespace {

using detail::Core;
using detail::OtherClock;

class ClockTimerImpl final : public detail::HandleImpl, public detail::ClockTimer {
 public:
  ClockTimerImpl(Core& core, OtherClock clock, Task callback)
      : core_(core), queue_(core.clock_queue(clock)), callback_(std::move(callback)) {}

  static detail::ImplPtr make(Loop& loop, OtherClock clock, Task callback) {
    detail::require_callback(callback);
    Core& core = Core::of(loop);
    if (core.loop() == nullptr) return {};
    return detail::ImplPtr(new ClockTimerImpl(core, clock, std::move(callback)));
  }

  /// Null if the handle is inert.
  static ClockTimerImpl* of(const detail::ImplPtr& impl) noexcept {
    auto* timer = impl ? static_cast<ClockTimerImpl*>(&*impl) : nullptr;
    return timer != nullptr && Core::live(timer->core_) != nullptr ? timer : nullptr;
  }

  [[nodiscard]] TimePoint now() const noexcept { return queue_.now(); }
  void start(TimePoint first, Duration every = {}, Duration offset = {}) {
    queue_.start(*this, first, every, offset);
  }
  bool stop() noexcept { return queue_.stop(*this); }

  static bool stop(const detail::ImplPtr& impl) noexcept {
    return of(impl) != nullptr && of(impl)->stop();
  }
  static bool is_active(const detail::ImplPtr& impl) noexcept {
    return of(impl) != nullptr && of(impl)->active();
  }
  static Loop* loop(const detail::ImplPtr& impl) noexcept {
    return of(impl) != nullptr ? of(impl)->core_.loop() : nullptr;
  }
  /// The run whose callback is on the stack, or else the next or last one.
  static detail::Beat run(const detail::ImplPtr& impl) noexcept {
    const ClockTimerImpl* timer = of(impl);
    if (timer == nullptr) return {};
    return timer->running_ != nullptr ? *timer->running_ : detail::Beat{timer->deadline(), 0, {}};
  }

 private:
  void on_due(const detail::Beat& beat) override {
    const KeepAlive keep_alive(*this);
    running_ = &beat;
    const detail::Finally done([this] { running_ = nullptr; });
    callback_();
  }
  void on_release() noexcept override { stop(); }

  detail::CoreRef core_;
  detail::ClockQueue& queue_;
  Task callback_;
  const detail::Beat* running_ = nullptr;
};

using Impl = ClockTimerImpl;

}  // namespace

WallTimer::WallTimer(Loop& loop, Task callback)
    : impl_(Impl::make(loop, OtherClock::wall, std::move(callback))) {}

void WallTimer::start_at(detail::AnyWallTime deadline) {
  if (Impl* timer = Impl::of(impl_)) timer->start(TimePoint(deadline.since_epoch));
}

void WallTimer::start_every(AnyDuration period, AnyDuration offset) {
  detail::positive(period, "a period");
  if (Impl* timer = Impl::of(impl_)) {
    timer->start(detail::next_matching(timer->now() + Duration(1), period, offset), period, offset);
  }
}

bool WallTimer::stop() noexcept { return Impl::stop(impl_); }
bool WallTimer::active() const noexcept { return Impl::is_active(impl_); }
std::chrono::system_clock::time_point WallTimer::deadline() const noexcept {
  return detail::to_wall_time(Impl::run(impl_).deadline);
}
std::uint64_t WallTimer::missed() const noexcept { return Impl::run(impl_).skipped; }
Loop* WallTimer::loop() const noexcept { return Impl::loop(impl_); }

BootTimer::BootTimer(Loop& loop, Task callback)
    : impl_(Impl::make(loop, OtherClock::boot, std::move(callback))) {}

void BootTimer::start(AnyDuration delay) {
  if (Impl* timer = Impl::of(impl_)) timer->start(later_by(timer->now(), delay));
}

void BootTimer::start_every(AnyDuration period) {
  detail::positive(period, "a period");
  if (Impl* timer = Impl::of(impl_)) timer->start(later_by(timer->now(), period), period);
}

bool BootTimer::stop() noexcept { return Impl::stop(impl_); }
bool BootTimer::active() const noexcept { return Impl::is_active(impl_); }
Duration BootTimer::deadline() const noexcept {
  return Impl::run(impl_).deadline.time_since_epoch();
}
std::uint64_t BootTimer::missed() const noexcept { return Impl::run(impl_).skipped; }
Loop* BootTimer::loop() const noexcept { return Impl::loop(impl_); }

}  // namespace tickloop
