// The promises of the manual, as functions of what has happened on one connection.
//
// They bound a close from both sides. `may_close` says whether the peer or the program has earned
// it, so a peer that keeps doing its part is never dropped. `must_close_by` says how long a peer
// that has gone can be kept. Between the two lies what the library can learn only by probing.
#pragma once

#include <algorithm>

#include "support/common.hpp"

namespace test::model {

/// Times are readings of the manual clock. These two stand for what has not happened.
constexpr Duration long_ago = -1000h;
constexpr Duration not_yet = 1000h;

struct History {
  // What the peer has done.
  Duration spoke_at{};
  Duration took_at = long_ago;  // It made room for output that is waiting still.
  Duration reset_at = not_yet;
  Duration half_closed_at = not_yet;
  bool owes_acknowledgement = false;  // The kernel delays it in real time, so it can look silent.
  bool half_closed = false;
  bool vanished = false;
  std::size_t written = 0;

  // What the program has done and seen.
  Duration heard_at{};  // It got input or the end of it, or had input waiting in the kernel.
  Duration sent_at = long_ago;  // Heartbeats do not count.
  Duration resumed_at{};
  Duration stalled_until = long_ago;
  Duration late_reply_at = long_ago;  // It sent at the end of a long stall.
  Duration closed_at = not_yet;
  Duration grace_ends_at = not_yet;
  Duration last_call_at = not_yet;  // A tenth of the grace is left.
  bool lingering = false;           // `close` came before any shutdown of the server.
  bool finished = false;            // It has said that its stream is whole.
  bool unprompted = false;          // It has sent of its own accord since the peer last spoke.
  bool refused = false;
  bool aborted = false;
  bool paused = false;
  bool saw_end = false;
  std::size_t sent = 0;
  std::size_t taken = 0;

  // What the kernel has done.
  Duration moved_at = long_ago;    // A backlog of output may have begun or moved.
  bool silent_throughout = false;  // The peer vanished before any backlog, and none has moved.
};

/// How things stand now.
struct Present {
  Duration now;
  bool tcp;
  std::size_t queued;
  std::size_t unsent;
  std::size_t unread;
  bool layered;
};

class Rules {
 public:
  Rules(const ConnectionOptions& options, const History& history, const Present& present)
      : options_(options), past_(history), present_(present), idle_(options.idle_timeout) {}

  [[nodiscard]] bool may_close(CloseReason reason) const {
    const Duration send_timeout = options_.send_timeout;
    switch (reason) {
      case CloseReason::closed:
      case CloseReason::peer_closed:
      case CloseReason::shutdown:
        return present_.queued == 0 && (past_.finished || (was_reset() && !reset_is_certain()));
      case CloseReason::aborted:
        return past_.aborted;
      case CloseReason::error:
        return was_reset() || past_.refused;
      case CloseReason::idle_timeout:
        return is_idle();
      case CloseReason::send_timeout:
        return send_timeout > 0s && is_waiting_for_room() && ago(past_.took_at) >= send_timeout;
      case CloseReason::linger_timeout:
        return present_.now >= past_.grace_ends_at || has_lingered() || was_reset() ||
               has_left_the_end_unread();
      case CloseReason::input_overflow:
        return past_.written - past_.taken > options_.max_input;
      case CloseReason::output_overflow:
        return false;
    }
    return false;
  }

  /// The time by which the connection must have closed, if nothing more happens.
  [[nodiscard]] Duration must_close_by() const {
    if (past_.aborted) return long_ago;
    const Duration moved = std::max(past_.moved_at, past_.stalled_until);
    const Duration send_timeout = options_.send_timeout;
    Duration limit = std::min({past_.grace_ends_at, limit_after_reset(), limit_when_idle()});
    if (present_.queued > 0 && send_timeout > 0s && !was_reset()) {
      limit = std::min(limit, moved + send_timeout * 5 / 4);
    }
    if (past_.lingering) {
      limit = std::min(limit, std::max(past_.closed_at, moved) + options_.linger.get() * 5 / 4);
    }
    return limit;
  }

  /// Whether the peer must go on to read every byte, and then a clean end.
  [[nodiscard]] bool must_arrive_whole(CloseReason reason) const {
    // The kernel resets a socket that is closed with input unread.
    if (present_.queued > 0 || present_.unread > 0) return false;
    if (reason != CloseReason::idle_timeout) {
      return is_clean(reason) || (reason == CloseReason::linger_timeout && past_.finished);
    }
    // Just after a stall, a peer that has had no answer may be about to get one.
    return !past_.half_closed && !past_.unprompted && past_.taken == past_.written &&
           ago(past_.stalled_until) >= 250ms;
  }

  /// Whether the program had more to say, so that even all that it sent is only part of a stream.
  [[nodiscard]] bool cuts_stream(CloseReason reason) const {
    if (past_.finished) return false;
    // The library may have closed it for a shutdown, just before the grace ended.
    if (reason == CloseReason::linger_timeout && present_.unsent > 0) return false;
    return reason != CloseReason::idle_timeout || past_.saw_end || past_.unprompted ||
           past_.taken < past_.written;
  }

 private:
  [[nodiscard]] Duration ago(Duration time) const { return present_.now - time; }
  [[nodiscard]] bool was_reset() const { return past_.reset_at != not_yet; }
  /// A Unix socket has no reset, and nor has a TCP connection that both sides have finished.
  [[nodiscard]] bool reset_is_certain() const {
    return present_.tcp && !(past_.half_closed && past_.finished);
  }

  /// A protocol's own end, such as close_notify, needs room too.
  [[nodiscard]] bool is_waiting_for_room() const {
    return present_.queued > 0 || (present_.layered && past_.finished && present_.unsent > 0);
  }
  /// A paused program has `linger` to hear that both sides have finished, even within a longer
  /// grace. Outside a grace, that is a timeout only if the kernel still holds output.
  [[nodiscard]] bool has_left_the_end_unread() const {
    if (!past_.paused || !past_.finished || !past_.half_closed) return false;
    return past_.grace_ends_at != not_yet ||
           (present_.unsent > 0 && ago(past_.half_closed_at) >= options_.linger.get());
  }

  [[nodiscard]] bool is_idle() const {
    if (idle_ == 0s || past_.paused || past_.closed_at != not_yet) return false;
    if (ago(std::max({past_.spoke_at, past_.resumed_at, past_.late_reply_at})) < idle_)
      return false;
    if (past_.vanished || was_reset()) return true;
    if ((options_.idle_counts_sends || past_.saw_end) && ago(past_.sent_at) < idle_) return false;
    const bool large_backlog = present_.queued > 0 || (present_.tcp && present_.unsent >= 4096);
    if (!large_backlog || past_.owes_acknowledgement) return true;
    // A peer that has never taken any may not have acknowledged any yet.
    if (is_left_to_send_timeout() && past_.took_at != long_ago) return false;
    return ago(past_.took_at) >= 3 * idle_;
  }

  [[nodiscard]] bool is_left_to_send_timeout() const {
    return options_.idle_counts_sends && options_.send_timeout.get() > 0s && present_.queued > 0;
  }

  /// The first probe comes a quarter of the way through, and cannot see progress before it.
  [[nodiscard]] bool has_lingered() const {
    const Duration linger = options_.linger;
    return past_.lingering && ago(past_.closed_at) >= linger &&
           ago(past_.took_at) >= linger * 3 / 4;
  }

  [[nodiscard]] Duration limit_after_reset() const {
    if (!was_reset()) return not_yet;
    // Until it is read, a close_notify cannot be told from input.
    const bool is_not_reading = past_.paused || present_.now >= past_.last_call_at;
    const bool input_kept = is_not_reading && (past_.taken < past_.written || present_.unread > 0);
    if (reset_is_certain() && !input_kept) return past_.reset_at;
    if (!reset_is_certain() && input_kept) return not_yet;  // It may be an ordinary end.
    return std::max({past_.reset_at, past_.resumed_at, past_.stalled_until}) +
           options_.linger.get();
  }

  [[nodiscard]] Duration limit_when_idle() const {
    if (idle_ == 0s || past_.paused || past_.closed_at != not_yet || was_reset()) return not_yet;
    Duration since = std::max({past_.heard_at, past_.resumed_at, past_.stalled_until});
    // Only retransmissions show that sends go unanswered, and the manual clock outruns them.
    if (options_.idle_counts_sends || past_.half_closed) since = std::max(since, past_.sent_at);
    if (past_.silent_throughout) return since + idle_;
    if (past_.moved_at == long_ago) return since + idle_;
    if (is_left_to_send_timeout()) return not_yet;
    // A backlog earns three timeouts, from a probe that may be two quarters late.
    return std::max(since + idle_, std::max(past_.moved_at, past_.stalled_until) + idle_ * 7 / 2);
  }

  const ConnectionOptions& options_;
  const History& past_;
  Present present_;
  Duration idle_;
};

}  // namespace test::model
