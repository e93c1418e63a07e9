// When a connection times out, and when its heartbeat is due. This is arithmetic only: it does no
// I/O and reads no clock, so that a table of cases can test it.
//
// The rule behind it all is that a peer is charged only for silence that is its own fault. We keep
// the time since which we have been waiting for the peer, and whatever excuses it moves that on.
#pragma once

#include <cstdint>
#include <memory>
#include <tickloop/net/connection_options.hpp>

#include "loop/meter.hpp"
#include "sys/stream_socket.hpp"

namespace tickloop::detail {

/// `from + span`, or never if the span is zero, which means "off".
inline TimePoint unless_off(TimePoint from, Duration span) noexcept {
  return span == Duration::zero() ? TimePoint::max() : later_by(from, span);
}

class Deadlines {
 public:
  /// What keeps a connection open that would otherwise have ended.
  enum class Awaits : std::uint8_t {
    nothing,
    reply,            // The peer has finished, and the program seems to be at work, with no hold.
    fin,              // We have closed, and sent our own FIN.
    acknowledgement,  // The kernel has all of our output, and we reset once the peer has it.
  };

  /// What the connection is doing, which decides the timeouts that apply.
  struct Situation {
    const ConnectionOptions& options;
    bool healthy = true;  // It is neither closing nor broken.
    bool paused = false;  // The program has paused it, or holds it.
    bool peer_ended = false;
    Awaits awaits = Awaits::nothing;
    bool patient = false;  // The peer may take as long as it likes over our output.
  };

  enum class Verdict : std::uint8_t {
    nothing,
    heartbeat,
    idle,
    send_timeout,
    vanished,
    out_of_time
  };

  Deadlines(TimePoint now, const ConnectionOptions& options, bool tcp) noexcept;

  void set_idle_timeout(Duration timeout) noexcept {
    idle_timeout_ = timeout;
    changed_ = true;
  }
  void set_heartbeat(Duration interval) noexcept {
    heartbeat_ = interval;
    changed_ = true;
  }
  void set_counts_sends(bool counts) noexcept { counts_sends_ = counts; }

  // What has happened.

  /// The peer has sent something. This and the next three get their time from the next `record`.
  void heard() noexcept { heard_lately_ = reply_owed_ = true; }
  /// The program has sent something, and not as a heartbeat.
  void sent() noexcept {
    sent_lately_ = true;
    reply_owed_ = false;
  }
  /// What the peer has sent was not for the program, so the peer is not waiting for a reply.
  void owe_no_reply() noexcept { reply_owed_ = false; }
  void begin_heartbeat() noexcept { in_heartbeat_ = beat_lately_ = true; }
  void end_heartbeat() noexcept { in_heartbeat_ = false; }
  [[nodiscard]] bool in_heartbeat() const noexcept { return in_heartbeat_; }
  /// The peer's silence so far does not count against it.
  void restart() noexcept { restarted_lately_ = true; }
  /// The kernel has taken `count` bytes. If they had been waiting, the peer has made progress.
  void wrote(std::size_t count) noexcept;
  /// The kernel has something to send, and does no keepalive of its own until that is acknowledged.
  void expect_acknowledgement() noexcept {
    if (keeps_alive_ && !unconfirmed_) unconfirmed_ = changed_ = true;
  }
  /// Gives what has happened lately the time `now`. This is after the handlers that dealt with it
  /// have returned, so the time that they took is not counted against the peer.
  void record(TimePoint now, Stall recent) noexcept;

  [[nodiscard]] TimePoint last_sent_at() const noexcept { return last_sent_at_; }
  /// Only a stall that is longer than this excuses the peer, or every busy turn would.
  [[nodiscard]] Duration ordinary_delay() const noexcept { return idle_timeout_ / 8; }

  /// Whether `set_blocked` was last given true.
  [[nodiscard]] bool blocked() const noexcept { return pending_ && pending_->blocked; }
  /// Our queue has begun or ceased to wait for the kernel, which holds `unsent` bytes if it has
  /// begun. Throws `std::bad_alloc`.
  void set_blocked(bool blocked, TimePoint now, std::size_t unsent);
  /// The peer's silence up to `time` does not count against it.
  void excuse_until(TimePoint time) noexcept { waiting_since_ = std::max(waiting_since_, time); }
  /// We are closing.
  void close_at(TimePoint now) noexcept { last_heard_at_ = now; }
  /// The same, and the peer has `linger` from now, and again from each sign of progress.
  void linger_from(TimePoint now) noexcept;
  /// The connection ends by `time`, whatever the peer does.
  void end_by(TimePoint time) noexcept {
    end_by_ = std::min(end_by_, time);
    changed_ = true;
  }

  // What is due.

  /// When to call `judge` next.
  [[nodiscard]] TimePoint next(TimePoint now, const Situation& situation) const noexcept;
  /// Whether `next` may have become earlier since the timer was set, in a situation that is
  /// `steady` and was so then.
  [[nodiscard]] bool may_be_earlier() const noexcept { return changed_ || pending_; }
  void on_timer_set(const Situation& situation, bool steady) noexcept {
    changed_ = !steady || situation.paused;
  }
  /// Whether `judge` needs to be told what the kernel holds, which costs system calls.
  [[nodiscard]] bool needs_probe(TimePoint now, const Situation& situation) const noexcept;
  /// Takes the kernel's answer into account. Throws `std::bad_alloc`.
  void probed(TimePoint now, const Situation& situation, const KernelOutput& kernel, Stall recent);
  /// If our own stall has made the first heartbeat of this silence late, the peer still gets its
  /// usual time to answer. Later heartbeats earn it nothing, or they would keep a dead peer alive.
  void allow_for_late_heartbeat(TimePoint now) noexcept;
  /// The most urgent thing that is due. A heartbeat is reported once, and a timeout only if it was
  /// due by `seen`, which is how far the loop has dealt with what was waiting.
  Verdict judge(TimePoint now, TimePoint seen, const Situation& situation, Stall recent) noexcept;
  /// The first timeout that falls due after `seen`.
  [[nodiscard]] TimePoint first_timeout_after(TimePoint seen,
                                              const Situation& situation) const noexcept;
  /// Whether the stream is waiting for the loop's look, as `Timeouts` describes.
  [[nodiscard]] bool awaits_look() const noexcept { return awaits_look_; }
  void set_awaits_look(bool awaits) noexcept {
    awaits_look_ = awaits;
    changed_ = true;
  }
  /// From when a close need not wait for the peer's FIN, if the peer has all of our output.
  [[nodiscard]] TimePoint fin_overdue_at(const Situation& situation) const noexcept;

 private:
  /// Output that is waiting for the peer to make room, in our queue or in the kernel's. A socket is
  /// writable again only when a third of its buffer is free, which can take a slow reader a long
  /// time. So we probe: we ask the kernel from time to time how much it still holds.
  struct PendingOutput {
    TimePoint progress_at;
    TimePoint probed_at;
    std::size_t unsent = 0;  // What the last probe found, plus what has been written since.
    bool blocked = false;    // Some of it is in our queue.
    bool has_progressed = false;
  };

  void excuse_stall(Stall recent) noexcept {
    if (recent.length > ordinary_delay() && !lingering_) excuse_until(recent.end);
  }
  void progressed(TimePoint now) noexcept;
  [[nodiscard]] bool next_beat_asks() const noexcept;
  void probe_pending(TimePoint now, const Situation& situation,
                     const KernelOutput& kernel) noexcept;
  [[nodiscard]] bool may_be_pending(const Situation& situation) const noexcept;
  [[nodiscard]] bool sends_excuse_peer(TimePoint now, const Situation& situation) const noexcept;
  [[nodiscard]] Duration probe_interval(const Situation& situation) const noexcept;
  [[nodiscard]] TimePoint idle_at(const Situation& situation) const noexcept;
  [[nodiscard]] TimePoint heartbeat_at() const noexcept;
  [[nodiscard]] TimePoint suspect_at(const Situation& situation) const noexcept;
  [[nodiscard]] TimePoint next_while_ending(TimePoint now,
                                            const Situation& situation) const noexcept;
  [[nodiscard]] TimePoint send_timeout_at(const Situation& situation) const noexcept;
  [[nodiscard]] TimePoint out_of_time_at(const Situation& situation) const noexcept;

  Duration idle_timeout_;
  Duration heartbeat_;
  TimePoint waiting_since_;  // The idle timeout counts from here, and so does `linger`.
  TimePoint last_heard_at_;
  TimePoint last_sent_at_;
  TimePoint last_beat_at_;
  TimePoint end_by_ = TimePoint::max();
  std::unique_ptr<PendingOutput> pending_;
  std::uint16_t unprobed_ = 0;  // Bytes written since the last probe, up to `always_fits`.
  bool heard_lately_ : 1 = false;
  bool sent_lately_ : 1 = false;
  bool progressed_lately_ : 1 = false;
  bool restarted_lately_ : 1 = false;
  bool beat_lately_ : 1 = false;
  bool in_heartbeat_ : 1 = false;
  bool beat_asks_ : 1 = false;  // The peer is owed its time to answer the last heartbeat.
  bool awaits_look_ : 1 = false;
  bool reply_owed_ : 1 = false;  // The peer has spoken last, so it may be waiting for us.
  bool lingering_ : 1 = false;
  bool keeps_alive_ : 1;          // The option `keepalive` applies.
  bool counts_sends_ : 1;         // So does `idle_counts_sends`.
  bool unconfirmed_ : 1 = false;  // We have not seen that the peer acknowledged our last output.
  bool vanished_ : 1 = false;
  bool changed_ : 1 = true;  // Something other than traffic has happened since the timer was set.
};

}  // namespace tickloop::detail
