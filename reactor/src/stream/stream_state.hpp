// The state of a connection, and the rules for changing it. It does no I/O.
//
//   phase:  open --close()--> closing --both directions are over--> ending --on_close--> closed
//             \                  \                                    ^
//              `------------------`---abort, timeout, overflow -------'
//
//   in:     open --the peer's end is read--> at_end --on_end--> ended
//
//   out:    open --shutdown(), close()--> flushing --all is written, and FIN--> finished
//             \                              \                                     /
//              `------------------------------`---- an error ----> broken <-------'
//
// Three questions sum the state up. It is `alive` until the phase is `ending`. It is `healthy`
// while the phase is `open` and the output is not broken. It `accepts_output` while both are open.
//
// A connection that is closing but cut short has its output stay `open`, so that no FIN is sent. It
// goes to `ending` once the peer has that output, and is then reset.
//
// An open connection also goes to `ending` once both directions are over. After an error, what the
// peer sent before it is still delivered. A layer that is being set up is not a phase, because
// that can also begin on an open connection and go on in a closing one.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <tickloop/io.hpp>
#include <tickloop/net/handlers.hpp>

namespace tickloop::detail {

class StreamState {
 public:
  enum class Phase : std::uint8_t { open, closing, ending, closed };
  enum class In : std::uint8_t { open, at_end, ended };
  enum class Out : std::uint8_t { open, flushing, finished, broken };
  /// When `on_data` is to be offered the input that it left, if no more arrives first.
  enum class Reoffer : std::uint8_t { never, now, after_drain };
  /// The handlers that change what a call means, `on_data` aside.
  enum class Handler : std::uint8_t { other, on_open, on_end };

  [[nodiscard]] Phase phase() const noexcept { return phase_; }
  [[nodiscard]] In in() const noexcept { return in_; }
  [[nodiscard]] Out out() const noexcept { return out_; }
  [[nodiscard]] Reoffer reoffer() const noexcept { return reoffer_; }
  [[nodiscard]] Handler running() const noexcept { return running_; }
  [[nodiscard]] bool announced() const noexcept { return announced_; }
  [[nodiscard]] bool paused() const noexcept { return paused_; }
  [[nodiscard]] bool full() const noexcept { return room_ != Room::some; }
  /// Whether output is waiting for the socket to be writable.
  [[nodiscard]] bool blocked() const noexcept { return blocked_; }
  [[nodiscard]] bool refused() const noexcept { return refused_; }
  [[nodiscard]] bool closes_for_peer() const noexcept { return closer_ == Closer::for_peer; }
  [[nodiscard]] bool was_closed() const noexcept { return closer_ >= Closer::program; }
  /// Whether there is anything left to do but run `on_close`.
  [[nodiscard]] bool alive() const noexcept { return phase_ < Phase::ending; }
  [[nodiscard]] bool both_directions_over() const noexcept {
    return in_ == In::ended && (broken() || (out_ == Out::finished && !cut_));
  }
  /// Whether it has not been closed and has not failed.
  [[nodiscard]] bool healthy() const noexcept { return phase_ == Phase::open && !broken(); }
  [[nodiscard]] bool broken() const noexcept { return out_ == Out::broken; }
  /// These two are final once the phase is `ending`.
  [[nodiscard]] CloseReason reason() const noexcept { return reason_; }
  [[nodiscard]] int error() const noexcept { return error_; }
  /// Whether the program has closed or aborted the connection, so that its input is of no more use.
  [[nodiscard]] bool discards_input() const noexcept {
    return was_closed() || reason_ == CloseReason::aborted;
  }

  /// Whether the library means to close it, and only waits until it is not in use.
  [[nodiscard]] bool closes_when_unused() const noexcept {
    return closer_ != Closer::nobody && phase_ == Phase::open;
  }

  /// Whether it is simply open in both directions, with no ending under way.
  [[nodiscard]] bool is_steady() const noexcept {
    return accepts_output() && in_ == In::open && closer_ == Closer::nobody;
  }

  /// Whether all that a steady connection has to do is wait for input.
  [[nodiscard]] bool only_reads() const noexcept {
    return reoffer_ == Reoffer::never && !full() && announced_ && !paused_ && !blocked_;
  }

  /// Whether input may be read and delivered. A closing connection reads in order to discard.
  [[nodiscard]] bool takes_input() const noexcept { return !paused_ || phase_ == Phase::closing; }
  [[nodiscard]] bool wants_input() const noexcept {
    return in_ == In::open && takes_input() && !takes_no_more();
  }
  /// Whether the program is to be given no more input, as there is no time left to answer it.
  [[nodiscard]] bool takes_no_more() const noexcept {
    return out_of_time_ && phase_ == Phase::open;
  }
  /// Whether reading waits for `on_drain`, so that a peer cannot ask for replies without end.
  [[nodiscard]] bool held_back() const noexcept {
    return room_ == Room::full_and_not_reading && healthy();
  }
  [[nodiscard]] bool accepts_output() const noexcept {
    return phase_ == Phase::open && out_ == Out::open;
  }

  /// Whether `on_data` is to be offered what it left.
  [[nodiscard]] bool owes_input() const noexcept {
    return reoffer_ == Reoffer::now && !paused_ && !out_of_time_ && phase_ == Phase::open &&
           in_ != In::ended;
  }
  /// Whether the end of the input is to be dealt with. It waits until all before it has been.
  [[nodiscard]] bool owes_end() const noexcept {
    return in_ == In::at_end && takes_input() &&
           (reoffer_ == Reoffer::never || phase_ != Phase::open);
  }

  /// Whether to read now. After a failed write no event may come, so then we read unasked. If we
  /// are full only of gathered output, that is written at the end of this step, so we keep watching
  /// and skip a read.
  [[nodiscard]] bool should_read(Io ready) const noexcept {
    return ((ready & Io::read) || broken()) && wants_input() && !held_back() && !owes_input();
  }
  /// Whether there is something to do that no event will announce.
  [[nodiscard]] bool needs_dispatch() const noexcept {
    return !alive() || both_directions_over() || owes_input() || owes_end() ||
           should_read(Io::none);
  }
  /// Whether to try a write without waiting for an event. Once the connection is ending, gathered
  /// output still goes, as it would have without `gather`; only an abort drops it.
  [[nodiscard]] bool may_write() const noexcept {
    return !blocked_ && out_ < Out::finished && phase_ != Phase::closed &&
           reason_ != CloseReason::aborted;
  }
  /// Whether the peer must not see a clean end, even if none of our output is left.
  [[nodiscard]] bool is_cut() const noexcept { return cut_; }

  /// What to watch the socket for. If that is nothing, we still want to hear of a reset.
  [[nodiscard]] Io interest(bool must_read) const noexcept {
    const bool reads = must_read || (wants_input() && !(held_back() && blocked_));
    const Io wanted = (reads ? Io::read : Io::none) | (blocked_ ? Io::write : Io::none);
    return wanted ? wanted : Io::error;
  }

  /// Whether `on_data` gets another chance before more is read, so what it left is no overflow yet.
  [[nodiscard]] bool input_will_be_taken() const noexcept {
    return paused_ || reoffer_ == Reoffer::now || held_back();
  }

  void reach_end_of_input() noexcept { in_ = In::at_end; }
  void end_input() noexcept { in_ = In::ended; }

  /// No more output is accepted. Whoever finishes first gives a clean end its reason.
  void begin_flushing() noexcept {
    if (out_ != Out::open) return;
    out_ = Out::flushing;
    reason_ = in_ == In::open ? CloseReason::closed : CloseReason::peer_closed;
  }
  void finish_output() noexcept { out_ = Out::finished; }
  /// The kernel reports a reset only once, so it is the first error that we keep.
  void fail(int error) noexcept {
    out_ = Out::broken;
    blocked_ = false;
    if (reoffer_ == Reoffer::after_drain) reoffer_ = Reoffer::now;  // No drain is to come.
    keep_first(error);
  }

  /// These two have it closed once it is not in use.
  void close_for_peer(bool lost_input) noexcept {
    closer_ = std::max(Closer{closer_}, Closer::for_peer);
    lost_input_ = lost_input;
  }
  void close_for_shutdown() noexcept { closer_ = std::max(Closer{closer_}, Closer::for_shutdown); }
  /// The library does what one of those asked for.
  void close_as_unused() noexcept {
    const bool for_shutdown = closer_ == Closer::for_shutdown;
    const bool program_had_finished = out_ != Out::open;
    begin_closing();
    if (!program_had_finished) closer_ = Closer::library;
    if (for_shutdown) reason_ = CloseReason::shutdown;
  }
  void begin_closing() noexcept {
    phase_ = Phase::closing;
    closer_ = Closer::program;
    if (in_ == In::open) reason_ = CloseReason::closed;  // It may never have had an output.
    begin_flushing();
  }

  /// Begins to close with a reset in place of the FIN, unless the program has finished already.
  void begin_cutting() noexcept {
    phase_ = Phase::closing;
    closer_ = Closer::program;
    cut_ = out_ == Out::open || in_ == In::open;
  }
  /// A send has been refused. If it was we who closed, the program had more to say after all, so we
  /// take the FIN back while we can.
  void refuse(bool output_queued) noexcept {
    refused_ = true;
    if (closer_ != Closer::library || out_ != Out::flushing || !output_queued) return;
    out_ = Out::open;
    cut_ = true;
  }
  /// The program had more to do. That matters to the peer unless the program has finished sending.
  void mark_cut() noexcept { cut_ = cut_ || out_ == Out::open; }

  /// Every end goes through here. The first call counts, and an earlier error outranks any reason
  /// but an abort.
  void end(CloseReason reason, int error = 0) noexcept {
    if (!alive()) return;
    phase_ = Phase::ending;
    keep_first(error);
    reason_ = error_ != 0 && reason != CloseReason::aborted ? CloseReason::error : reason;
    // After these two timeouts the kernel goes on delivering what it holds, which may be the whole
    // stream.
    cut_ = cut_ || !(is_clean(reason_) || reason_ == CloseReason::idle_timeout ||
                     reason_ == CloseReason::linger_timeout);
  }
  /// Ends with all accepted output delivered. The reason is the one that `begin_flushing` or
  /// `begin_closing` prepared, unless something else was lost on the way.
  void end_as_closed() noexcept {
    if (!alive()) return;
    const bool lost_output = closer_ == Closer::library && refused_;
    end(cut_ && !lost_output ? CloseReason::aborted : reason_);
    if (!is_clean(reason_) || !(lost_output || lost_input_)) return;
    reason_ = CloseReason::error;
    keep_first(lost_output ? EPIPE : EBADMSG);
  }
  void close() noexcept { phase_ = Phase::closed; }

  /// `on_open` has begun.
  void announce() noexcept { announced_ = true; }
  void set_running(Handler handler) noexcept { running_ = handler; }
  void set_paused(bool paused) noexcept { paused_ = paused; }
  void take_no_more() noexcept { out_of_time_ = true; }
  void set_blocked(bool blocked) noexcept { blocked_ = blocked; }
  void set_reoffer(Reoffer when) noexcept { reoffer_ = when; }
  /// `on_drain` is to come. Until then, it `stops_reading` if that option is set.
  void become_full(bool stops_reading) noexcept {
    room_ = stops_reading ? Room::full_and_not_reading : Room::full;
  }
  void drain() noexcept {
    room_ = Room::some;
    if (reoffer_ == Reoffer::after_drain) reoffer_ = Reoffer::now;
  }

 private:
  enum class Room : std::uint8_t { some, full, full_and_not_reading };
  /// Who means to close it, or has. Each outranks those before it.
  enum class Closer : std::uint8_t {
    nobody,
    for_shutdown,
    for_peer,  // The peer has finished, and there is no `on_end`.
    program,
    library,  // It has closed before the program had finished sending.
  };

  void keep_first(int error) noexcept {
    if (error_ == 0) error_ = static_cast<std::uint8_t>(error);
  }

  Reoffer reoffer_ = Reoffer::never;
  Closer closer_ : 3 = Closer::nobody;
  Handler running_ : 2 = Handler::other;
  bool refused_ : 1 = false;
  bool cut_ : 1 = false;
  bool lost_input_ : 1 = false;  // The peer finished in the middle of a message.
  Room room_ : 2 = Room::some;
  bool announced_ : 1 = false;
  bool paused_ : 1 = false;
  bool out_of_time_ : 1 = false;
  bool blocked_ : 1 = false;
  Phase phase_ = Phase::open;
  In in_ = In::open;
  Out out_ = Out::open;
  CloseReason reason_ = CloseReason::peer_closed;
  std::uint8_t error_ = 0;  // Every `errno` value of Linux fits.
};

}  // namespace tickloop::detail
