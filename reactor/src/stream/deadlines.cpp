#include "stream/deadlines.hpp"

#include <algorithm>

#include "stream/usage.hpp"

namespace tickloop::detail {
namespace {

/// Any peer has room for this much, so less output than this cannot be waiting in the kernel.
constexpr std::uint16_t always_fits = 4096;

}  // namespace

Deadlines::Deadlines(TimePoint now, const ConnectionOptions& options, bool tcp) noexcept
    : idle_timeout_(options.idle_timeout),
      heartbeat_(options.heartbeat),
      waiting_since_(now),
      last_heard_at_(now),
      last_sent_at_(now),
      last_beat_at_(now),
      keeps_alive_(tcp && options.keepalive != AnyDuration()),
      counts_sends_(options.idle_counts_sends) {}

void Deadlines::wrote(std::size_t count) noexcept {
  expect_acknowledgement();
  if (pending_) pending_->unsent += count;
  if (blocked() && count > 0) progressed_lately_ = true;
  if (unprobed_ == always_fits) return;
  unprobed_ = static_cast<std::uint16_t>(std::min<std::size_t>(unprobed_ + count, always_fits));
  if (unprobed_ == always_fits) changed_ = true;
}

void Deadlines::record(TimePoint now, Stall recent) noexcept {
  if (heard_lately_) {
    last_heard_at_ = now;
    if (!lingering_) waiting_since_ = now;  // Once we are closing, only taking our output counts.
  }
  if (sent_lately_) {
    last_sent_at_ = now;
    excuse_stall(recent);  // The peer could not answer what we were late to say.
  }
  if (progressed_lately_) progressed(now);
  if (restarted_lately_) excuse_until(now);
  // The heartbeat has gone out only now, however long its handler or the rest of its step took.
  if (beat_lately_ && beat_asks_ && !lingering_) excuse_until(now - heartbeat_);
  heard_lately_ = sent_lately_ = restarted_lately_ = progressed_lately_ = beat_lately_ = false;
}

void Deadlines::progressed(TimePoint now) noexcept {
  excuse_until(now);
  if (!pending_) return;
  pending_->progress_at = std::max(pending_->progress_at, now);
  pending_->has_progressed = true;
}

void Deadlines::set_blocked(bool blocked, TimePoint now, std::size_t unsent) {
  if (!pending_) pending_ = std::make_unique<PendingOutput>(PendingOutput{now, now, unsent});
  pending_->blocked = blocked;
  if (blocked) pending_->progress_at = now;
}

void Deadlines::linger_from(TimePoint now) noexcept {
  close_at(now);
  lingering_ = true;
  unprobed_ = always_fits;  // A FIN must wait for room too, so we probe in any case.
  waiting_since_ = now;
}

TimePoint Deadlines::idle_at(const Situation& situation) const noexcept {
  if (!situation.healthy || situation.paused) return TimePoint::max();
  return unless_off(waiting_since_, idle_timeout_);
}

TimePoint Deadlines::heartbeat_at() const noexcept {
  return unless_off(std::max(std::min(last_heard_at_, last_sent_at_), last_beat_at_), heartbeat_);
}

TimePoint Deadlines::send_timeout_at(const Situation& situation) const noexcept {
  if (!blocked() || situation.patient) return TimePoint::max();
  return unless_off(pending_->progress_at, situation.options.send_timeout);
}

TimePoint Deadlines::out_of_time_at(const Situation& situation) const noexcept {
  const Duration linger = situation.options.linger;
  if (situation.patient && (lingering_ || blocked())) return end_by_;
  if (lingering_) return std::min(end_by_, later_by(waiting_since_, linger));
  if (situation.awaits != Awaits::reply) return end_by_;
  // However short `linger` is, a reply that is complete must have the time to look so.
  return std::min(end_by_, later_by(std::max(waiting_since_, last_sent_at_),
                                    std::max(linger, Usage::patience)));
}

/// From when the peer has been silent for so long that we ask the kernel whether it still answers.
TimePoint Deadlines::suspect_at(const Situation& situation) const noexcept {
  if (!unconfirmed_) return TimePoint::max();
  return later_by(last_heard_at_, situation.options.keepalive.get() / 2);
}

TimePoint Deadlines::fin_overdue_at(const Situation& situation) const noexcept {
  if (situation.awaits != Awaits::fin) return TimePoint::max();
  return later_by(last_heard_at_, std::chrono::seconds(1));
}

/// No event says that the peer has acknowledged everything, so we look: soon at first, since that
/// usually takes one round trip, and then four times a second.
TimePoint Deadlines::next_while_ending(TimePoint now, const Situation& situation) const noexcept {
  using std::chrono::milliseconds;
  if (situation.awaits == Awaits::reply) return TimePoint::max();
  if (situation.awaits == Awaits::fin && now < fin_overdue_at(situation))
    return fin_overdue_at(situation);
  return later_by(now,
                  std::clamp<Duration>(now - waiting_since_, milliseconds(5), milliseconds(250)));
}

/// We probe four times in the shortest timeout that progress would put off, so a peer that stops is
/// closed at most a quarter late. Zero means that no such timeout applies.
Duration Deadlines::probe_interval(const Situation& situation) const noexcept {
  if (situation.patient) return Duration::zero();  // Its progress shows in our own writes.
  Duration shortest = lingering_          ? situation.options.linger.get()
                      : situation.healthy ? idle_timeout_
                                          : Duration::zero();
  const auto include = [&](Duration timeout) {
    if (timeout != Duration::zero() && (shortest == Duration::zero() || timeout < shortest))
      shortest = timeout;
  };
  if (blocked()) include(situation.options.send_timeout);
  if (situation.awaits == Awaits::reply) include(situation.options.linger);
  return shortest / 4 + shortest % 4;  // The remainder keeps a tiny timeout from giving zero.
}

/// The kernel can take megabytes that the peer has no room for, while our own queue stays empty.
bool Deadlines::may_be_pending(const Situation& situation) const noexcept {
  return unprobed_ == always_fits && probe_interval(situation) != Duration::zero();
}

TimePoint Deadlines::next(TimePoint now, const Situation& situation) const noexcept {
  TimePoint next = std::min(out_of_time_at(situation), idle_at(situation));
  if (situation.healthy) next = std::min(next, heartbeat_at());
  if (situation.awaits != Awaits::nothing) next = std::min(next, next_while_ending(now, situation));
  if (const TimePoint suspect = suspect_at(situation); suspect > now) {
    next = std::min(next, suspect);
  } else {
    const Duration interval = situation.options.keepalive.get() / 8;
    next =
        std::min(next, later_by(now, std::max<Duration>(interval, std::chrono::milliseconds(10))));
  }
  if (pending_) {
    const TimePoint probe = unless_off(pending_->probed_at, probe_interval(situation));
    next = std::min({next, probe, send_timeout_at(situation)});
  } else if (may_be_pending(situation)) {
    next = std::min(next, later_by(now, probe_interval(situation)));
  }
  return next;
}

/// Whether the idle timeout is due, but the program's own sends may put it off. They always do for
/// a peer that has finished sending, as all that it can do is wait for our reply.
bool Deadlines::sends_excuse_peer(TimePoint now, const Situation& situation) const noexcept {
  return (counts_sends_ || situation.peer_ended) && last_sent_at_ > waiting_since_ &&
         now >= idle_at(situation);
}

bool Deadlines::needs_probe(TimePoint now, const Situation& situation) const noexcept {
  return pending_ || may_be_pending(situation) || sends_excuse_peer(now, situation) ||
         now >= suspect_at(situation);
}

void Deadlines::probed(TimePoint now, const Situation& situation, const KernelOutput& kernel,
                       Stall recent) {
  if (!pending_ && may_be_pending(situation) && kernel.unsent != 0U) {
    pending_ = std::make_unique<PendingOutput>(PendingOutput{now, now, kernel.unsent.value_or(0)});
    // We cannot see the progress that came before this first probe, so if a stall has made it late,
    // the peer keeps the time that it would have had left.
    const Duration interval = probe_interval(situation);
    const bool made_late = recent.length > interval / 2 && recent.end > now - interval;
    if (lingering_ || made_late) excuse_until(now - interval);
  }
  unprobed_ = 0;
  vanished_ = unconfirmed_ && kernel.unanswered_for >= situation.options.keepalive.get();
  if (kernel.unsent.value_or(0) == 0 && !kernel.unacknowledged) unconfirmed_ = false;
  if (pending_) probe_pending(now, situation, kernel);
  // Sending keeps a peer alive only for as long as it acknowledges what we send.
  if (sends_excuse_peer(now, situation))
    excuse_until(std::min(last_sent_at_, now - kernel.unanswered_for));
}

void Deadlines::probe_pending(TimePoint now, const Situation& situation,
                              const KernelOutput& kernel) noexcept {
  PendingOutput& pending = *pending_;
  if (kernel.unsent && *kernel.unsent < pending.unsent) progressed(now - kernel.unanswered_for);
  pending.probed_at = now;
  pending.unsent = kernel.unsent.value_or(0);
  if (!pending.blocked && kernel.unsent == 0U) return pending_.reset();

  // A slow reader's window opens in steps of 100 KB or so, and between them we see nothing move. So
  // it is excused for two idle timeouts, and the ordinary one makes three. A peer that acknowledges
  // nothing is no slow reader.
  const bool silent = kernel.unanswered_for > Duration::zero() ||
                      (kernel.unacknowledged && !pending.has_progressed);
  if (silent || lingering_) return;
  // A download's client may read in bursts, and then it is for `send_timeout` to say how seldom.
  if (counts_sends_ && send_timeout_at(situation) != TimePoint::max()) return excuse_until(now);
  excuse_until(
      std::min(now, later_by(later_by(pending.progress_at, idle_timeout_), idle_timeout_)));
}

bool Deadlines::next_beat_asks() const noexcept {
  const bool first_of_this_silence = last_beat_at_ <= last_heard_at_;
  return first_of_this_silence && heartbeat_at() < unless_off(waiting_since_, idle_timeout_);
}

void Deadlines::allow_for_late_heartbeat(TimePoint now) noexcept {
  if (heartbeat_at() <= now && next_beat_asks()) excuse_until(now - heartbeat_);
}

TimePoint Deadlines::first_timeout_after(TimePoint seen,
                                         const Situation& situation) const noexcept {
  TimePoint first = TimePoint::max();
  for (const TimePoint time : {out_of_time_at(situation), send_timeout_at(situation),
                               idle_at(situation), fin_overdue_at(situation)}) {
    if (time > seen) first = std::min(first, time);
  }
  return first;
}

Deadlines::Verdict Deadlines::judge(TimePoint now, TimePoint seen, const Situation& situation,
                                    Stall recent) noexcept {
  if (seen >= out_of_time_at(situation)) return Verdict::out_of_time;
  if (seen >= send_timeout_at(situation)) return Verdict::send_timeout;
  if (now >= idle_at(situation) && reply_owed_) {
    excuse_stall(recent);  // The stall may have held our reply up. This is allowed once.
    reply_owed_ = false;
  }
  if (seen >= idle_at(situation)) return Verdict::idle;
  if (vanished_) return Verdict::vanished;
  if (!situation.healthy || now < heartbeat_at() || now >= first_timeout_after(seen, situation))
    return Verdict::nothing;
  beat_asks_ = next_beat_asks();
  last_beat_at_ = now;
  return Verdict::heartbeat;
}

}  // namespace tickloop::detail
