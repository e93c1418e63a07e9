// A connection's deadlines: idle, heartbeat, send and linger.
#include "base/errors.hpp"
#include "base/finally.hpp"
#include "net/hub.hpp"
#include "net/stream.hpp"

namespace tickloop::detail {
namespace {

bool has_unread_bytes(int fd) noexcept {
  int bytes = 0;
  return ::ioctl(fd, FIONREAD, &bytes) == 0 && bytes > 0;
}

}  // namespace

void Stream::set_idle_timeout(AnyDuration timeout) {
  liveness_.set_idle_timeout(not_negative(timeout, "idle_timeout"));
  if (going()) liveness_.excuse_until(loop()->read_clock());
  update();
}

void Stream::set_heartbeat(AnyDuration interval) {
  liveness_.set_heartbeat(not_negative(interval, "heartbeat"));
  update();
}

TimePoint Stream::next_deadline() const noexcept {
  const bool work_now =
      !opened_ || complete() || owes_input() || (error_ != 0 && (interest() & Io::read));
  if (work_now) return TimePoint::min();
  TimePoint next = close_by_;
  if (may_idle()) next = std::min(next, liveness_.idle_at());
  if (!closing()) next = std::min(next, liveness_.beat_at());
  if (backlog_) next = std::min({next, next_probe(), send_deadline()});
  return next;
}

TimePoint Stream::send_deadline() const noexcept {
  if (queued() == 0 || error_ != 0) return TimePoint::max();
  return unless_off(backlog_->progress_at, hub_.options().send_timeout);
}

/// Four probes to a timeout, so that a peer which stops is closed at most a quarter late.
TimePoint Stream::next_probe() const noexcept {
  const auto quarter = [&](Duration timeout) {
    return unless_off(backlog_->probed_at, timeout / 4 + timeout % 4);
  };
  const TimePoint for_idle = quarter(liveness_.idle_timeout());
  return queued() > 0 ? std::min(for_idle, quarter(hub_.options().send_timeout)) : for_idle;
}

void Stream::probe_backlog(TimePoint now) noexcept {
  if (backlog_->probe(now, unsent_in_kernel(fd(), tcp()))) liveness_.excuse_until(now);
  if (queued() == 0 && backlog_->in_kernel == 0) return backlog_.reset();
  // A reader's window opens in steps of 100 KB or so, and between them we see nothing move. So a
  // peer with a backlog gets three timeouts to show progress.
  const Duration timeout = liveness_.idle_timeout();
  liveness_.excuse_until(
      std::min(now, later_by(later_by(backlog_->progress_at, timeout), timeout)));
}

/// The kernel can take megabytes that the peer has no room for, while our own queue stays empty.
/// Asking costs a system call, so we ask only after much output with no answer. True if a backlog
/// has begun.
bool Stream::watch_for_kernel_backlog(std::size_t written) {
  constexpr std::size_t threshold = 65536;
  if (backlog_ || liveness_.idle_timeout() == Duration::zero()) return false;
  if (unanswered_ + written <= threshold) {
    unanswered_ += static_cast<std::uint32_t>(written);
    return false;
  }
  unanswered_ = 0;
  const std::size_t unsent = unsent_in_kernel(fd(), tcp());
  if (unsent > 0) backlog_ = std::make_unique<Backlog>(loop()->now(), unsent);
  return unsent > 0;
}

void Stream::check_deadlines() {
  const TimePoint now = loop()->read_clock();  // an earlier timer of this step may have stalled
  if (now >= close_by_) {
    // With nothing unsent, all that is missing is the peer's FIN, and nothing is lost.
    const bool lost = queued() > 0 || (tcp() && unsent_in_kernel(fd(), true) > 0);
    return doom(lost ? CloseReason::linger_timeout : reason_);
  }
  if (backlog_) probe_backlog(now);
  if (now >= send_deadline()) return doom(CloseReason::send_timeout);
  if (closing()) return;

  if (hub_.handlers().on_heartbeat) liveness_.allow_for_late_beat(now);
  if (may_idle() && now >= liveness_.idle_at()) {
    if (!has_unread_bytes(fd())) return doom(CloseReason::idle_timeout);
    liveness_.excuse_until(now);
  }
  if (now >= liveness_.beat_at()) {
    liveness_.beat(now);
    beating_ = true;
    const Finally done([this] { beating_ = false; });
    if (hub_.handlers().on_heartbeat) hub_.handlers().on_heartbeat(*this);
  }
}

}  // namespace tickloop::detail
