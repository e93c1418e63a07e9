// Running a stream's handlers. Each may close the connection, or destroy its owner or the loop,
// which is why `alive` is asked again before the next.
#include "stream/connection_set.hpp"
#include "sys/errors.hpp"

namespace tickloop::detail {

void Stream::on_ready() {
  const bool after_look = deadlines_.awaits_look();
  if (after_look) deadlines_.set_awaits_look(false);
  dispatch(Io::none, after_look ? Cause::timer : Cause::call);
}

void Stream::dispatch(Io ready, Cause cause) {
  const HandleImpl::KeepAlive keep_alive(set_);
  touch();
  if (ready != Io::read || layer_ || !state_.only_reads()) [[unlikely]]
    catch_up(ready);
  // One read an event is enough. The watch is level-triggered, so the rest comes in the next turn,
  // after the other connections have had theirs.
  if (state_.should_read(ready) && !layer_needs_input() && alive()) {
    receive(layer_ ? layer_->read(state_.phase() == Phase::open)
                   : read_plainly(socket_, set_.buffers(), read_size()));
  }
  if (!state_.is_steady() || cause != Cause::event || (ready & (Io::error | Io::hangup)))
      [[unlikely]]
    look_for_endings(ready, cause);
}

void Stream::look_for_endings(Io ready, Cause cause) {
  if (state_.owes_end() && alive()) deliver_end();
  if (state_.closes_when_unused()) close_if_unused(set_.core().seen_until());
  if (state_.phase() == Phase::closing && state_.is_cut() && has_delivered())
    state_.end_as_closed();
  if (cause == Cause::timer && alive()) check_deadlines();
  if (state_.both_directions_over()) state_.end_as_closed();
  if ((ready & (Io::error | Io::hangup)) && !state_.wants_input() && !layer_needs_input() &&
      alive())
    check_hang_up();
  if (state_.phase() == Phase::ending && set_.has_loop() && !events_->delays_close())
    deliver_close();
}

/// Does what must come before a read. Nothing must for mere input on a plain connection.
void Stream::catch_up(Io ready) {
  if (layer_needs_input() && alive()) read_for_layer(ready);
  if (owes_open()) deliver_open();
  if ((ready & Io::write) && alive()) on_writable();
  if (owes_drain() && alive()) deliver_drain();
  if (state_.owes_input() && alive()) deliver_leftover();
}

/// We read no more than `on_data` can be shown, but never zero bytes, which would look like the
/// end.
inline std::size_t Stream::read_size() const noexcept {
  if (state_.phase() != Phase::open) return IoBuffers::read_size;
  const std::size_t max_input = set_.options().max_input;
  return max_input + 1 - std::min(input_.size(), max_input);
}

void Stream::read_for_layer(Io ready) noexcept {
  if (!(ready & Io::read) && !layer_->has_work()) return;
  const Received received = layer_->read(state_.phase() == Phase::open);
  note_received(received);
  if (!established() && state_.in() != In::open) return state_.end(CloseReason::error);
  if (!received.heard) return;
  usage_.moved();
  if (received.bytes.empty()) return deadlines_.owe_no_reply();
  if (state_.phase() != Phase::open) return;
  // Bytes that came behind the layer's own must wait for `on_open`, or for a `resume`. A peer must
  // not be able to pile them up that way.
  if (input_.size() > set_.options().max_input + 2 * IoBuffers::read_size)
    return state_.end(CloseReason::input_overflow);
  usage_.peer_spoke();
  state_.set_reoffer(Reoffer::now);
  if (!input_.append(set_.buffers().pool, received.bytes)) end_for_lack_of_memory();
}

void Stream::deliver_open() {
  state_.announce();
  set_.on_stream_opened();
  state_.set_running(Handler::on_open);
  const Finally done([this] { state_.set_running(Handler::other); });
  events_->on_open(*this);
}

void Stream::deliver_drain() {
  state_.drain();
  if (state_.phase() == Phase::open) events_->on_drain(*this);
}

/// The peer is not idle while we are still working through what it has sent.
void Stream::deliver_leftover() {
  const std::size_t before = input_.size();
  const Finally done([&] {
    if (input_.size() < before) deadlines_.restart();
  });
  deliver({});
}

inline void Stream::note_received(const Received& received) noexcept {
  if (received.heard) deadlines_.heard();
  if (received.error != 0) fail(received.error);
  // After an error, what the kernel does not have already will never come.
  if (received.ended || received.error != 0 || (state_.broken() && !received.heard))
    note_end_of_input();
}

void Stream::note_end_of_input() noexcept {
  state_.reach_end_of_input();
  if (conduit() == nullptr || state_.broken() || input_.empty()) return;
  input_.end_text();
  state_.set_reoffer(Reoffer::now);
}

inline void Stream::receive(const Received& received) {
  note_received(received);
  if (received.bytes.empty() || state_.phase() != Phase::open) return;
  usage_.peer_spoke();
  deliver(received.bytes);
}

/// Gives `on_data` what it left before, followed by `fresh`.
inline void Stream::deliver(std::string_view fresh) {
  state_.set_reoffer(Reoffer::never);
  Leftover left;
  try {
    consume(fresh, left, [this](Input& input) { events_->on_data(*this, input); });
  } catch (...) {
    state_.set_reoffer(Reoffer::now);  // The handler has not dealt with the rest.
    plan_next_offer(left);
    throw;
  }
  if (!output_.empty() && !set_.options().gather) write_queued();
  if (!input_.empty()) plan_next_offer(left);
}

void Stream::tidy_input(Leftover left) noexcept {
  if (left.lost) end_for_lack_of_memory();
  if (state_.discards_input()) input_.clear(set_.buffers().pool);
  if (!input_.empty() || state_.reoffer() == Reoffer::never) return;
  state_.set_reoffer(Reoffer::never);
  touch();
}

void Stream::plan_next_offer(Leftover left) noexcept {
  // A handler that took something may take one message a call. One that took nothing would only do
  // the same again if it were offered the rest at once.
  const bool threw_or_resumed = state_.reoffer() == Reoffer::now;
  if (!input_.empty() && left.took_some &&
      (!state_.held_back() || threw_or_resumed || left.some_unseen)) {
    state_.set_reoffer(Reoffer::now);
  } else if (!input_.empty() && state_.full() && !state_.broken()) {
    state_.set_reoffer(Reoffer::after_drain);
  } else {
    state_.set_reoffer(Reoffer::never);
  }
  if (left.too_long && !state_.input_will_be_taken()) {
    state_.end(CloseReason::input_overflow);
  }
}

void Stream::deliver_end() {
  state_.end_input();
  // Once the connection has failed, the end of its input is not a clean one.
  if (state_.broken() || state_.phase() != Phase::open) return;
  Input input(input_.view());
  state_.set_running(Handler::on_end);
  const Finally done([this] { state_.set_running(Handler::other); });
  events_->on_end(*this, input);
  if (input.empty()) input_.clear(set_.buffers().pool);
}

/// The peer has gone while we were not reading. Input is kept for a paused program.
void Stream::check_hang_up() noexcept {
  if (const int error = socket_.take_error(); error != 0) fail(error);
  if (!input_.empty() || socket_.has_unread_bytes()) return;
  if (state_.broken()) return state_.end(CloseReason::error);
  // This is a clean end, so the program gets some time to resume and hear of it.
  end_within(set_.options().linger);
}

void Stream::check_deadlines() {
  // If the kernel cannot tell what it holds, only a write shows whether the peer has made room.
  if (state_.blocked() && !socket_.unsent_bytes()) state_.set_blocked(false);
  write_queued();
  // We read the clock afresh, since an earlier timer of this step may have stalled.
  const TimePoint now = set_.core().read_clock();
  const TimePoint seen = set_.core().seen_until();
  if (layer_ && seen >= layer_->deadline()) return state_.end(CloseReason::error, ETIMEDOUT);
  const Stall stall = set_.core().meter().recent_stall(now, deadlines_.ordinary_delay());
  deadlines_.record(now, stall);
  if (seen >= deadlines_.fin_overdue_at(situation()) && has_delivered())
    return state_.end_as_closed();
  try {
    if (deadlines_.needs_probe(now, situation()))
      deadlines_.probed(now, situation(), socket_.kernel_output(), stall);
  } catch (const std::bad_alloc&) {
    return end_for_lack_of_memory();
  }
  if (state_.healthy() && events_->uses_heartbeats()) deadlines_.allow_for_late_heartbeat(now);

  Deadlines::Verdict verdict = deadlines_.judge(now, seen, situation(), stall);
  // The look has not read from a connection that is full.
  if (verdict == Deadlines::Verdict::idle && has_unread_bytes()) {
    deadlines_.excuse_until(now);
    verdict = deadlines_.judge(now, seen, situation(), stall);
  }
  switch (verdict) {
    case Deadlines::Verdict::nothing:
      return;
    case Deadlines::Verdict::heartbeat: {
      deadlines_.begin_heartbeat();
      const Finally done([this] { deadlines_.end_heartbeat(); });
      return events_->on_heartbeat(*this);
    }
    case Deadlines::Verdict::idle:
      return end_as_idle(now);
    case Deadlines::Verdict::send_timeout:
      return state_.end(CloseReason::send_timeout);
    case Deadlines::Verdict::vanished:
      return state_.end(CloseReason::error, ETIMEDOUT);
    case Deadlines::Verdict::out_of_time:
      return end_for_lack_of_time();
  }
}

void Stream::deliver_close() {
  end_socket();
  leave_loop();
  set_.retire(*this);
  const Finally release([this] { drop(); });
  const std::error_code error =
      state_.reason() == CloseReason::error ? failure() : std::error_code();
  if (state_.announced()) return events_->on_close(*this, state_.reason(), error);
  if (error) layer_->report(error, peer_, set_.open_error_handler());
}

}  // namespace tickloop::detail
