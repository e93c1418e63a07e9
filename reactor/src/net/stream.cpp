#include "net/stream.hpp"

#include "base/errors.hpp"
#include "base/finally.hpp"
#include "net/connection_set.hpp"

namespace tickloop::detail {

Stream::Stream(ConnectionSet& set, int fd, Address peer)
    : set_(set),
      events_(&set.events()),
      deadlines_(set.core().now(), set.options()),
      peer_(std::move(peer)),
      transport_(StreamSocket(set.core().poller(), fd, peer_.family() != Address::Family::local,
                              [this](Io ready) { dispatch(ready, Cause::event); })) {
  timer_.callback = [this] { dispatch(Io::none, Cause::timer); };
  state_.pauses_when_full = *set.options().pause_when_full;
  deadlines_.restart();
}

inline bool Stream::alive() const noexcept { return set_.has_loop() && state_.alive(); }

inline void Stream::touch() noexcept {
  if (is_touched() || !set_.has_loop() || state_.phase() == Phase::closed) return;
  if (set_.core().running()) return set_.settle_at_step_end(*this);
  settle(set_.core().read_clock());
}

void Stream::open_later() noexcept { touch(); }

// The program's calls.

bool Stream::send(std::string_view bytes) noexcept {
  // This is the short way for a further small reply within a step. Without it, a packet of 16
  // requests costs a tenth more.
  if (is_touched() && state_.accepts_output() && set_.gathers(bytes.size()) && !bytes.empty() &&
      transport_.queue().append_in_place(bytes, set_.quiet_queue_size())) {
    deadlines_.sent();
    return true;
  }
  return submit(bytes, nullptr);
}

bool Stream::send_shared(SharedBytes bytes) noexcept {
  return submit(bytes ? *bytes : std::string_view(), &bytes);
}

bool Stream::submit(std::string_view bytes, const SharedBytes* owner) noexcept {
  if (state_.accepts_output() && set_.has_loop()) {
    if (bytes.empty()) return true;
    deadlines_.sent();
    if (!state_.blocked && !set_.gathers(bytes.size())) bytes.remove_prefix(write(bytes));
    if (!bytes.empty() && !state_.broken()) enqueue(bytes, owner);
    touch();
    if (state_.alive() && !state_.broken()) return true;
  }
  state_.refused = true;
  return false;
}

void Stream::shutdown() noexcept {
  if (!alive()) return;
  state_.begin_flushing();
  flush();
  touch();
}

void Stream::close() noexcept {
  set_.discard_input_of(this);
  if (!alive() || state_.phase() != Phase::open) return;
  deadlines_.linger_from(set_.core().read_clock());
  state_.begin_closing(false);
  shutdown();
}

void Stream::close_for_shutdown(Duration grace) noexcept {
  set_.discard_input_of(this);
  if (!alive()) return;
  end_within(grace);
  if (state_.phase() == Phase::open) state_.begin_closing(true);
  shutdown();
}

void Stream::abort() noexcept {
  set_.discard_input_of(this);
  state_.end(CloseReason::aborted);
  touch();
}

void Stream::pause() noexcept {
  state_.paused = true;
  touch();
}

void Stream::resume() noexcept {
  if (state_.paused && state_.healthy()) deadlines_.restart();
  state_.paused = false;
  if (!input_.empty() || set_.is_delivering_to(*this)) state_.reoffer = Reoffer::now;
  touch();
}

void Stream::set_idle_timeout(AnyDuration timeout) {
  deadlines_.set_idle_timeout(not_negative(timeout, "idle_timeout"));
  if (state_.healthy()) deadlines_.restart();
  touch();
}

void Stream::set_heartbeat(AnyDuration interval) {
  deadlines_.set_heartbeat(not_negative(interval, "heartbeat"));
  touch();
}

Loop* Stream::loop() const noexcept { return set_.core().loop(); }

ConnectionRef Stream::ref() {
  if (!ref_.anchor_) ref_.anchor_ = std::make_shared<Connection*>(fd() >= 0 ? this : nullptr);
  return ref_;
}

void Stream::set_filter(std::unique_ptr<Filter> filter) {
  const bool in_on_data = set_.is_delivering_to(*this);
  const int error =
      transport_.set_filter(std::move(filter), in_on_data ? set_.take_delivery() : input_.view());
  if (!in_on_data) input_.clear(set_.buffers().pool);
  state_.handshaking = transport_.handshaking();
  write_queued();
  if (error != 0) state_.end(CloseReason::error, error);
  touch();
}

// Writing.

/// Writes the queue and then `extra`, and returns how much of `extra` has gone.
inline std::size_t Stream::write(std::string_view extra) noexcept {
  const Transport::Written written = transport_.write(set_.buffers(), extra);
  state_.blocked = written.blocked;
  deadlines_.wrote(written.to_kernel);
  if (write_budget_.spend(set_.core().turn_number(), written.to_kernel,
                          set_.options().high_water)) {
    state_.full = true;
  }
  if (written.error != 0) fail(written.error);
  return written.of_extra;
}

void Stream::enqueue(std::string_view bytes, const SharedBytes* owner) noexcept {
  if (queued() + bytes.size() > set_.options().max_output) {
    return state_.end(CloseReason::output_overflow);
  }
  // A reply is often followed by more, so it gets a block with room for them.
  const std::size_t expected = set_.is_delivering_to(*this) ? 2048 : 0;
  if (!transport_.queue().append(set_.buffers().pool, bytes, owner, expected))
    return end_for_lack_of_memory();
  if (queued() > set_.options().high_water) state_.full = true;
}

void Stream::write_queued() noexcept {
  if (state_.may_write() && transport_.has_output()) write({});
}

inline void Stream::flush() noexcept {
  if (state_.may_write() && transport_.has_output()) write({});
  if (state_.out() == Out::flushing) finish_if_flushed();
}

void Stream::flush_all(IntrusiveList<Stream, TouchedStreams>& streams) noexcept {
  for (Stream* item = streams.first(); item != nullptr; item = streams.after(*item)) item->flush();
}

void Stream::finish_if_flushed() noexcept {
  if (!state_.alive() || queued() > 0 || state_.handshaking) return;
  transport_.finish_filter();
  write_queued();
  if (transport_.has_output() || state_.broken()) return;
  state_.finish_output();
  if (const int error = transport_.socket().send_fin(); error != 0) fail(error);
}

/// Nothing more can be sent. What the peer sent before it went is still delivered, within `linger`.
void Stream::fail(int error) noexcept {
  state_.fail(error);
  end_within(set_.options().linger);
}

void Stream::end_within(Duration limit) noexcept {
  deadlines_.end_by(later_by(set_.core().read_clock(), limit));
}

// Running handlers. Each may close the connection, or destroy its owner or the loop, which is why
// `alive` is asked again before the next.

void Stream::dispatch(Io ready, Cause cause) {
  const HandleImpl::KeepAlive keep_alive(set_);
  touch();
  if (state_.owes_open()) deliver_open();
  if ((ready & Io::write) && alive()) on_writable();
  if (owes_drain() && alive()) deliver_drain();
  if (state_.owes_input() && alive()) deliver_again();
  // One read an event is enough. The watch is level-triggered, so the rest comes in the next turn,
  // after the other connections have had theirs.
  if (state_.should_read(ready) && alive()) receive(transport_.read(set_.buffers(), read_size()));
  if (state_.owes_end() && alive()) deliver_end();
  if ((ready & (Io::error | Io::hangup)) && !state_.wants_input() && alive()) check_hang_up();
  if (cause == Cause::timer && alive()) check_deadlines();
  if (state_.both_directions_over()) state_.end_cleanly();
  if (state_.phase() == Phase::ending && set_.has_loop()) deliver_close();
}

void Stream::on_writable() noexcept {
  state_.blocked = false;
  flush();
}

/// We read no more than `on_data` can be shown, but never zero bytes, which would look like the
/// end.
inline std::size_t Stream::read_size() const noexcept {
  if (state_.phase() != Phase::open) return IoBuffers::read_size;
  return set_.input_window() - std::min(input_.size(), set_.options().max_input);
}

void Stream::deliver_open() {
  state_.announced = true;
  events_->on_open(*this);
}

void Stream::deliver_drain() {
  state_.full = false;
  if (state_.reoffer == Reoffer::after_drain) state_.reoffer = Reoffer::now;
  if (state_.phase() == Phase::open) events_->on_drain(*this);
}

inline void Stream::receive(const Transport::Received& received) {
  if (received.heard) deadlines_.heard();
  if (state_.handshaking) state_.handshaking = transport_.handshaking();
  if (received.error != 0) {
    // A filter that has failed may have a last word for the peer.
    if (transport_.filter_failure()) write_queued();
    fail(received.error);
  }
  // After an error, what the kernel does not have already will never come.
  if (received.ended || received.error != 0 || (state_.broken() && !received.heard)) {
    state_.reach_end_of_input();
  }
  if (received.bytes.empty() || state_.phase() != Phase::open) return;
  if (state_.announced) return deliver(received.bytes);
  // These bytes came with the end of a handshake, and must wait for `on_open`.
  state_.reoffer = Reoffer::now;
  if (!input_.append(set_.buffers().pool, received.bytes)) end_for_lack_of_memory();
}

/// Gives `on_data` what it left before, followed by `fresh`, and keeps what it leaves this time.
inline void Stream::deliver(std::string_view fresh) {
  state_.reoffer = Reoffer::never;
  const bool in_place = input_.empty() && fresh.size() <= set_.input_window();
  if (!in_place && !input_.append(set_.buffers().pool, fresh)) return end_for_lack_of_memory();
  Input input(in_place ? fresh : input_.view().substr(0, set_.input_window()));
  if (!in_place) input_.skip_searched(input);
  const std::size_t offered = input.size();
  set_.set_delivery(this, &input);
  try {
    events_->on_data(*this, input);
  } catch (...) {
    state_.reoffer = Reoffer::now;  // The handler has not dealt with the rest.
    keep_leftover(input, offered);
    throw;
  }
  // Usually the handler has taken everything straight from the loop's buffer.
  if (!in_place || !input.empty() || state_.reoffer != Reoffer::never) {
    return keep_leftover(input, offered);
  }
  set_.set_delivery(nullptr, nullptr);
}

void Stream::deliver_again() { deliver({}); }

void Stream::keep_leftover(const Input& input, std::size_t offered) noexcept {
  set_.set_delivery(nullptr, nullptr);
  const bool some_unseen = input_.size() > offered;
  if (!input_.keep_rest(set_.buffers().pool, input, offered)) end_for_lack_of_memory();
  if (state_.phase() != Phase::open) input_.clear(set_.buffers().pool);

  // A handler that took nothing would only do the same again if it were offered the rest at once.
  const bool threw_or_resumed = state_.reoffer == Reoffer::now;
  if (!input_.empty() && input.size() < offered && (threw_or_resumed || some_unseen)) {
    state_.reoffer = Reoffer::now;
  } else if (!input_.empty() && state_.full && !state_.broken()) {
    state_.reoffer = Reoffer::after_drain;
  } else {
    state_.reoffer = Reoffer::never;
  }
  if (input.size() > set_.options().max_input && !state_.input_will_be_taken()) {
    state_.end(CloseReason::input_overflow);
  }
}

void Stream::deliver_end() {
  state_.end_input();
  // Once the connection has failed, the end of its input is not a clean one.
  if (state_.broken() || state_.phase() != Phase::open) return;
  Input input(input_.view());
  events_->on_end(*this, input);
  if (input.empty()) input_.clear(set_.buffers().pool);
}

/// The peer has gone while we were not reading. Input is kept for a paused program.
void Stream::check_hang_up() noexcept {
  if (const int error = transport_.socket().take_error(); error != 0) fail(error);
  if (!input_.empty() || transport_.socket().has_unread_bytes()) return;
  if (state_.broken()) return state_.end(CloseReason::error);
  // This is a clean end, so the program gets some time to resume and hear of it.
  end_within(set_.options().linger);
}

Deadlines::Situation Stream::situation() const noexcept {
  return {set_.options(), state_.healthy(), state_.paused, state_.in() != In::open};
}

void Stream::check_deadlines() {
  write_queued();
  const StreamSocket& socket = transport_.socket();
  // We read the clock afresh, since an earlier timer of this step may have stalled.
  const TimePoint now = set_.core().read_clock();
  const Stall stall = set_.core().meter().recent_stall(now, deadlines_.ordinary_delay());
  deadlines_.record(now, stall);
  if (deadlines_.needs_probe(now, situation())) {
    deadlines_.probed(now, situation(), socket.kernel_output());
  }
  if (state_.healthy() && events_->uses_heartbeats()) deadlines_.allow_for_late_heartbeat(now);

  Deadlines::Verdict verdict = deadlines_.judge(now, situation(), stall);
  if (verdict == Deadlines::Verdict::idle && socket.has_unread_bytes()) {
    deadlines_.excuse_until(now);
    verdict = deadlines_.judge(now, situation(), stall);
  }
  switch (verdict) {
    case Deadlines::Verdict::nothing:
      return;
    case Deadlines::Verdict::heartbeat: {
      deadlines_.set_in_heartbeat(true);
      const Finally done([this] { deadlines_.set_in_heartbeat(false); });
      return events_->on_heartbeat(*this);
    }
    case Deadlines::Verdict::idle:
      state_.cut_short = state_.in() != In::open || deadlines_.still_sending(now);
      return state_.end(CloseReason::idle_timeout);
    case Deadlines::Verdict::send_timeout:
      return state_.end(CloseReason::send_timeout);
    case Deadlines::Verdict::out_of_time:
      // With nothing unsent, all that is missing is the peer's FIN, and nothing is lost.
      const bool unsent = queued() > 0 || (socket.is_tcp() && socket.unsent_bytes() > 0);
      return unsent ? state_.end(CloseReason::linger_timeout) : state_.end_cleanly();
  }
}

// Ending.

void Stream::deliver_close() {
  prepare_socket_for_close();
  leave_loop();
  set_.retire(*this);
  const Finally release([this] { drop(); });
  std::error_code error;
  if (state_.error() != 0) {
    error = transport_.filter_failure();
    if (!error) error = {state_.error(), std::system_category()};
  }
  if (state_.announced) return events_->on_close(*this, state_.reason(), error);
  if (error) set_.report(std::system_error(error, "handshake with " + to_string(peer_)));
}

void Stream::drop() noexcept {
  if (state_.phase() != Phase::closed) {
    // If the connection belongs to another process since a fork, we only close our copy.
    const Succession& succession = set_.core().succession();
    const bool ours =
        !succession.is_bystander() && !succession.handed_on(transport_.socket().fork_epoch());
    if (ours) prepare_socket_for_close();
    leave_loop();
  }
  if (ref_.anchor_) *ref_.anchor_ = nullptr;
  transport_.socket().close();
}

void Stream::prepare_socket_for_close() noexcept {
  write_queued();
  // A FIN would let the peer take part of a stream for the whole. But a parent that destroyed its
  // copy before we took the loop over may have asked for a reset that we do not want.
  const bool reset = queued() > 0 || state_.calls_for_reset();
  const StreamSocket& socket = transport_.socket();
  if (reset || set_.core().succession().inherited(socket.fork_epoch()))
    socket.reset_on_close(reset);
}

void Stream::leave_loop() noexcept {
  state_.close();
  ListLink<TouchedStreams>::unlink();
  ReadyItem::unlink();
  if (!set_.has_loop()) return;
  set_.core().poller().remove(fd());
  set_.core().timers().forget(timer_);
}

// Making the poller, the timer and the ready queue match the state.

void Stream::settle(TimePoint now) noexcept {
  Core& core = set_.core();
  try {
    deadlines_.record(now, core.meter().recent_stall(now, deadlines_.ordinary_delay()));
    if (state_.blocked != deadlines_.blocked()) {
      deadlines_.set_blocked(state_.blocked, now,
                             state_.blocked ? transport_.socket().unsent_bytes() : 0);
    }
    if (state_.alive()) transport_.socket().watch(core.poller(), state_.interest());
    const TimePoint deadline = deadlines_.next(now, situation());
    if (deadline < (timer_.active() ? timer_.deadline() : TimePoint::max())) {
      core.timers().start(timer_, deadline);
      core.timer_started();
    }
  } catch (const std::system_error& error) {
    state_.end(CloseReason::error, error.code().value());
  } catch (const std::bad_alloc&) {
    end_for_lack_of_memory();
  }
  if (owes_drain() || state_.needs_dispatch()) core.schedule(*this);
}

}  // namespace tickloop::detail
