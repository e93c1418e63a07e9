#include "net/deadlines.hpp"

#include <algorithm>

namespace tickloop::detail {
namespace {

/// Any peer has room for this much, so less output than this cannot be waiting in the kernel.
constexpr std::uint32_t always_fits = 4096;

/// `from + span`, or never if the span is zero, which means "off".
TimePoint unless_off(TimePoint from, Duration span) noexcept {
  return span == Duration::zero() ? TimePoint::max() : later_by(from, span);
}

}  // namespace

Deadlines::Deadlines(TimePoint now, const ConnectionOptions& options) noexcept
    : idle_timeout_(options.idle_timeout),
      heartbeat_(options.heartbeat),
      waiting_since_(now),
      heard_(now),
      sent_(now),
      beat_(now) {}

void Deadlines::wrote(std::size_t count) noexcept {
  if (backlog_) backlog_->unsent += count;
  if (blocked() && count > 0) progressed_lately_ = true;
  unverified_ = static_cast<std::uint32_t>(std::min<std::size_t>(unverified_ + count, always_fits));
}

void Deadlines::record(TimePoint now, Stall recent) noexcept {
  if (heard_lately_) {
    heard_ = now;
    if (!lingering_) waiting_since_ = now;  // Once we are closing, only taking our output counts.
  }
  if (sent_lately_) {
    sent_ = now;
    excuse_stall(recent);  // The peer could not answer what we were late to say.
  }
  if (progressed_lately_) progressed(now);
  if (restarted_lately_) excuse_until(now);
  heard_lately_ = sent_lately_ = restarted_lately_ = progressed_lately_ = false;
}

void Deadlines::progressed(TimePoint now) noexcept {
  excuse_until(now);
  if (!backlog_) return;
  backlog_->progress_at = std::max(backlog_->progress_at, now);
  backlog_->has_progressed = true;
}

void Deadlines::set_blocked(bool blocked, TimePoint now, std::size_t unsent) {
  if (!backlog_) backlog_ = std::make_unique<Backlog>(Backlog{now, now, unsent});
  backlog_->blocked = blocked;
  if (blocked) backlog_->progress_at = now;
}

void Deadlines::linger_from(TimePoint now) noexcept {
  lingering_ = true;
  unverified_ = always_fits;  // A peer that spoke after our output need not have read it.
  waiting_since_ = now;
}

TimePoint Deadlines::idle_at(const Situation& situation) const noexcept {
  if (!situation.open || situation.paused) return TimePoint::max();
  return unless_off(waiting_since_, idle_timeout_);
}

TimePoint Deadlines::heartbeat_at() const noexcept {
  return unless_off(std::max(std::min(heard_, sent_), beat_), heartbeat_);
}

TimePoint Deadlines::send_timeout_at(const Situation& situation) const noexcept {
  if (!blocked()) return TimePoint::max();
  return unless_off(backlog_->progress_at, situation.options.send_timeout);
}

TimePoint Deadlines::out_of_time_at(const Situation& situation) const noexcept {
  if (!lingering_) return end_by_;
  return std::min(end_by_, later_by(waiting_since_, situation.options.linger));
}

/// We probe four times in the shortest timeout that progress would put off, so a peer that stops is
/// closed at most a quarter late. Zero means that no such timeout applies.
Duration Deadlines::probe_interval(const Situation& situation) const noexcept {
  Duration shortest = lingering_       ? situation.options.linger.get()
                      : situation.open ? idle_timeout_
                                       : Duration::zero();
  const Duration send_timeout = situation.options.send_timeout;
  if (blocked() && send_timeout != Duration::zero()) {
    shortest = shortest == Duration::zero() ? send_timeout : std::min(shortest, send_timeout);
  }
  return shortest / 4 + shortest % 4;
}

/// The kernel can take megabytes that the peer has no room for, while our own queue stays empty.
bool Deadlines::may_have_backlog(const Situation& situation) const noexcept {
  return unverified_ == always_fits && probe_interval(situation) != Duration::zero();
}

TimePoint Deadlines::next(TimePoint now, const Situation& situation) const noexcept {
  TimePoint next = std::min(out_of_time_at(situation), idle_at(situation));
  if (situation.open) next = std::min(next, heartbeat_at());
  if (backlog_) {
    const TimePoint probe = unless_off(backlog_->probed_at, probe_interval(situation));
    next = std::min({next, probe, send_timeout_at(situation)});
  } else if (may_have_backlog(situation)) {
    next = std::min(next, later_by(now, probe_interval(situation)));
  }
  return next;
}

/// Whether the idle timeout is due, but the program's own sends may put it off. They always do for
/// a peer that has finished sending, as all that it can do is wait for our reply.
bool Deadlines::sends_excuse_peer(TimePoint now, const Situation& situation) const noexcept {
  return (situation.options.idle_counts_sends || situation.peer_ended) && sent_ > waiting_since_ &&
         now >= idle_at(situation);
}

bool Deadlines::needs_probe(TimePoint now, const Situation& situation) const noexcept {
  return backlog_ || may_have_backlog(situation) || sends_excuse_peer(now, situation);
}

void Deadlines::probed(TimePoint now, const Situation& situation, const KernelOutput& kernel) {
  if (!backlog_ && may_have_backlog(situation) && kernel.unsent > 0) {
    backlog_ = std::make_unique<Backlog>(Backlog{now, now, kernel.unsent});
  }
  unverified_ = 0;
  if (backlog_) probe_backlog(now, kernel);
  // Sending keeps a peer alive only for as long as it acknowledges what we send.
  if (sends_excuse_peer(now, situation)) excuse_until(std::min(sent_, now - kernel.unanswered_for));
}

void Deadlines::probe_backlog(TimePoint now, const KernelOutput& kernel) noexcept {
  Backlog& backlog = *backlog_;
  if (kernel.unsent < backlog.unsent) progressed(now - kernel.unanswered_for);
  backlog.probed_at = now;
  backlog.unsent = kernel.unsent;
  if (!backlog.blocked && backlog.unsent == 0) return backlog_.reset();

  // A slow reader's window opens in steps of 100 KB or so, and between them we see nothing move. So
  // it gets three idle timeouts to show progress. A peer that acknowledges nothing is no slow
  // reader.
  const bool silent = kernel.unanswered_for > Duration::zero() ||
                      (kernel.unacknowledged && !backlog.has_progressed);
  if (silent || lingering_) return;
  excuse_until(
      std::min(now, later_by(later_by(backlog.progress_at, idle_timeout_), idle_timeout_)));
}

void Deadlines::allow_for_late_heartbeat(TimePoint now) noexcept {
  const TimePoint due = heartbeat_at();
  if (due <= now && beat_ <= heard_ && due < unless_off(waiting_since_, idle_timeout_)) {
    excuse_until(now - heartbeat_);
  }
}

Deadlines::Verdict Deadlines::judge(TimePoint now, const Situation& situation,
                                    Stall recent) noexcept {
  if (now >= out_of_time_at(situation)) return Verdict::out_of_time;
  if (now >= send_timeout_at(situation)) return Verdict::send_timeout;
  if (now >= idle_at(situation) && reply_owed_) {
    excuse_stall(recent);  // The stall may have held our reply up. This is allowed once.
    reply_owed_ = false;
  }
  if (now >= idle_at(situation)) return Verdict::idle;
  if (!situation.open || now < heartbeat_at()) return Verdict::nothing;
  beat_ = now;
  return Verdict::heartbeat;
}

bool Deadlines::still_sending(TimePoint now) const noexcept {
  return now - sent_ < idle_timeout_ / 2;
}

}  // namespace tickloop::detail
