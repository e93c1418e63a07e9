// The endings that the library chooses for a stream. One rule decides them all: it never cleanly
// ends a connection that is in use.
//
//     the peer finishes, with no `on_end`   wait until it is unused; reset after `linger`
//     `Server::shutdown`                    wait until it is unused; reset at the end of the grace
//     the idle timeout                      reset if it is in use
//     the owner or the loop is destroyed    reset if a reply is owed
//
// Destruction cannot wait, and a reset drops what the kernel still holds. So it asks only
// `owes_reply`, which is the part of `in_use` that is certain.
#include <exception>

#include "stream/connection_set.hpp"

namespace tickloop::detail {

bool Stream::owes_reply() const noexcept {
  return usage_.held() || usage_.claimed() || state_.paused() ||
         state_.reoffer() != Reoffer::never || (state_.full() && events_->uses_drains());
}

bool Stream::in_use(TimePoint time) const noexcept {
  return owes_reply() || state_.full() || set_.is_delivering_to(*this) || time < exchange_ends() ||
         has_untaken_input();
}

/// Until when the exchange looks unfinished. This is a net for work that we cannot see, such as a
/// pump on a worker.
TimePoint Stream::exchange_ends() const noexcept {
  if (usage_.unanswered() && state_.in() != In::open) {
    // A program with an `on_end` has promised to close. One without it may be a sink.
    return state_.closes_for_peer() ? TimePoint::min() : TimePoint::max();
  }
  if (!usage_.unanswered() && !usage_.unprompted()) return TimePoint::min();
  if (usage_.unprompted() && queued() > 0) return TimePoint::max();
  const TimePoint now = set_.core().now();
  return usage_.patience_ends(now, set_.core().meter().recent_stall(now, Usage::patience / 2));
}

/// Whether input has come that the program has not taken, and more may follow.
bool Stream::has_untaken_input() const noexcept {
  if (state_.takes_no_more() && !input_.empty()) return true;  // It was never offered.
  return state_.in() == In::open &&
         (!input_.empty() || (layer_ && layer_->holds_input()) || has_unread_bytes());
}

// Waiting until it is unused.

void Stream::close_for_peer() noexcept {
  state_.close_for_peer(!input_.empty());
  close_if_unused(set_.core().now());
}

void Stream::close_for_shutdown() noexcept {
  state_.close_for_shutdown();
  close_if_unused(set_.core().now());
  touch();
}

/// Once it has had to wait, the end of that wait is a timeout, so `time` is `Core::seen_until`.
void Stream::close_if_unused(TimePoint time) noexcept {
  if (!alive() || !state_.closes_when_unused() || !may_close(time)) return;
  const TimePoint now = set_.core().read_clock();
  // In a shutdown, the server's grace takes the place of `linger`.
  state_.closes_for_peer() ? deadlines_.linger_from(now) : deadlines_.close_at(now);
  state_.close_as_unused();
  shutdown();
}

bool Stream::may_close(TimePoint time) const noexcept {
  const bool nothing_can_move = state_.in() == In::ended && state_.out() != Out::open;
  return nothing_can_move || !in_use(time);
}

/// When to ask `may_close` again, which has just said no. Most changes touch the stream, so this is
/// only for the two that do not.
TimePoint Stream::ask_again_at(TimePoint now) const noexcept {
  if (usage_.claimed()) return later_by(now, Usage::patience);
  const TimePoint end = exchange_ends();
  return end > set_.core().seen_until() ? end : TimePoint::max();
}

void Stream::on_hold_loosened(Grip former) noexcept {
  if (former == Grip::all && state_.healthy()) deadlines_.restart();
  touch();
}

/// A program's variables may go in any order, so a hold that is destroyed with them, or by an
/// exception, still counts if the server or the loop is destroyed next.
void Stream::on_hold_destroyed() noexcept {
  if (!set_.core().running() || std::uncaught_exceptions() > 0)
    usage_.abandon(set_.core().turn_number());
}

// Running out of time.

/// A peer that always has a request under way keeps its connection in use to the end of the grace,
/// which would then cut a reply to a request that has been carried out. One that is only uploading
/// has had no answer, and keeps all of the grace.
void Stream::stop_requests_if_answered_after(TimePoint time) noexcept {
  if (!state_.closes_when_unused() || deadlines_.last_sent_at() <= time) return;
  state_.take_no_more();
  touch();
}

void Stream::end_for_lack_of_time() noexcept {
  close_if_unused(set_.core().now());
  if (state_.closes_when_unused()) {
    state_.mark_cut();
    return end_with(CloseReason::linger_timeout);
  }
  // With nothing unsent, all that is missing is the peer's FIN, and nothing is lost.
  if (has_output() || (socket_.is_tcp() && socket_.unsent_bytes() != 0U))
    return end_with(CloseReason::linger_timeout);
  state_.end_as_closed();
  touch();
}

void Stream::end_as_idle(TimePoint now) noexcept {
  // A peer that has finished, or that only listens to a feed, is waiting for more from us.
  if (state_.in() != In::open || usage_.unprompted() || in_use(now)) state_.mark_cut();
  state_.end(CloseReason::idle_timeout);
}

// Delivering what was accepted.

void Stream::close_on_destruction(bool cut_short) noexcept {
  if (!begin_close(cut_short)) return;
  // If the connection may be someone else's, nothing is done unless the loop goes on. We then find
  // out by writing, so that must not wait for room.
  state_.set_blocked(false);
  disown_socket() ? shutdown() : events_->on_interrupted(*this);
  dispatch_soon();
}

bool Stream::has_delivered() const noexcept {
  // What is written to a Unix socket is with the peer already.
  return !has_output() && (!socket_.is_tcp() || bytes_on_their_way() == 0U);
}

bool Stream::check_delivery() noexcept {
  if (has_output() || conduit() != nullptr) return !has_output();
  if (bytes_on_their_way() > 0U) return false;
  // A Unix peer that leaves without reading frees those bytes too.
  const int error = socket_.take_error();
  if (error == 0) return true;
  fail(error);
  touch();
  return false;
}

/// The kernel delays acknowledgements in real time, which the manual clock does not wait for.
std::optional<std::size_t> Stream::bytes_on_their_way() const noexcept {
  return set_.core().clock().manual() ? socket_.unsent_bytes() : socket_.unacknowledged_bytes();
}

// Destruction.

void Stream::drop() noexcept {
  close_socket();
  usage_.forget_connection();
}

void Stream::close_socket() noexcept {
  if (state_.phase() != Phase::closed) {
    if (owes_reply() || usage_.was_abandoned_in(set_.core().turn_number())) state_.mark_cut();
    if (disown_socket()) {
      write_at_last();
      end_socket();
    }
    leave_loop();
    events_->on_interrupted(*this);
  }
  if (layer_) layer_->close();
  socket_.close();
}

void Stream::prepare_for_exit() noexcept {
  if (state_.phase() == Phase::closed) return;
  // The code that is calling `exit` may hold its own connection. So a reply that has begun counts
  // as whole, and so does whatever a client has sent.
  if (usage_.is_caller() && usage_.unanswered() && owes_reply()) state_.mark_cut();
  if (!disown_socket()) return;
  write_at_last();
  write_queued();
  conduit() != nullptr ? layer_->end(is_cut()) : socket_.end(is_cut());
  socket_.hang_up();
}

void Stream::write_at_last() noexcept {
  if (conduit() != nullptr && state_.alive() && !state_.broken()) conduit()->write_at_last();
}

bool Stream::disown_socket() noexcept {
  return socket_.disown(set_.core().poller().epoll(), is_cut());
}

/// If the stream is cut, a FIN would let the peer take part of it for the whole.
void Stream::end_socket() noexcept {
  write_queued();
  layer_ ? layer_->end(is_cut()) : socket_.end(is_cut());
  socket_.hang_up();  // `on_close` may never return.
}

void Stream::leave_loop() noexcept {
  state_.close();
  ListLink<TouchedStreams>::unlink();
  ReadyItem::unlink();
  if (!set_.has_loop()) return;
  if (conduit() == nullptr) set_.core().poller().remove(watch_);
  set_.core().timers().forget(timer_);
}

}  // namespace tickloop::detail

std::string_view tickloop::to_string(CloseReason reason) noexcept {
  switch (reason) {
    // clang-format off
    case CloseReason::closed:          return "closed";
    case CloseReason::peer_closed:     return "closed by the peer";
    case CloseReason::shutdown:        return "server shutdown";
    case CloseReason::aborted:         return "aborted";
    case CloseReason::error:           return "error";
    case CloseReason::idle_timeout:    return "idle timeout";
    case CloseReason::send_timeout:    return "send timeout";
    case CloseReason::linger_timeout:  return "linger timeout";
    case CloseReason::input_overflow:  return "input overflow";
    case CloseReason::output_overflow: return "output overflow";
      // clang-format on
  }
  return "unknown";
}
