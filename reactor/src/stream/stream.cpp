// The calls on a stream that run no handler. Those that do are in stream_dispatch.cpp, and
// the endings that the library chooses are in stream_ending.cpp.
#include "stream/stream.hpp"

#include "stream/connection_set.hpp"
#include "sys/errors.hpp"

namespace tickloop::detail {

// With the allocator's header and the entries in the poller and the wheel, this makes 380 bytes.
static_assert(sizeof(Stream) <= 328);

Stream::Stream(ConnectionSet& set, StreamSocket& socket, Address peer)
    : set_(set),
      events_(&set.events()),
      deadlines_(set.core().now(), set.options(), socket.is_tcp()),
      peer_(std::move(peer)) {
  if (!socket.stands_in()) {
    watch_ = set.core().poller().add(socket.fd(), Io::read, Trigger::level,
                                     [this](Io ready) { dispatch(ready, Cause::event); });
  }
  socket_ = std::move(socket);
  timer_.callback = [this] { dispatch(Io::none, Cause::timer); };
  deadlines_.restart();
}

void Stream::settle_later() noexcept { touch(); }

// The program's calls.

inline void Stream::note_sent() noexcept {
  if (deadlines_.in_heartbeat()) return;
  deadlines_.sent();
  usage_.sent(set_.is_delivering_to(*this) || state_.running() == Handler::on_open);
  usage_.note_when_sent(set_.core().running());
}

bool Stream::send(std::string_view bytes) noexcept {
  if (!set_.take_reply_room(*this, bytes.size()) || !state_.accepts_output())
    return submit(bytes, nullptr);
  // This is the short way for a further small reply in one `on_data`. Without it, a packet of 16
  // requests takes a third more instructions.
  if (set_.has_taken_all()) return send_last_reply(bytes);
  output_.append_in_place(bytes);
  return true;
}

bool Stream::send_last_reply(std::string_view bytes) noexcept {
  output_.append_in_place(bytes);
  if (!set_.options().gather) write({});
  if (state_.broken()) state_.refuse(queued() > 0);
  return !state_.broken();
}

bool Stream::send_shared(SharedBytes bytes) noexcept {
  return submit(bytes ? *bytes : std::string_view(), &bytes);
}

bool Stream::send_file(int fd, std::uint64_t offset, std::size_t length) noexcept {
  if (length == 0 || !state_.accepts_output() || !set_.has_loop()) return submit({}, nullptr);
  // A short part is copied, so that it can share a packet with its header. So is one that finds
  // several waiting, or a peer that asks for many and reads none could use our descriptors up.
  constexpr std::size_t short_part = std::size_t{16} << 10U;
  const bool copies = length <= short_part || (set_.limits_output() && output_.has_files(8));
  int error = socket_.use();
  if (error == 0) error = copies ? copy_file(fd, offset, length) : queue_file(fd, offset, length);
  if (error != 0) state_.end(CloseReason::error, error);
  touch();
  return submit({}, nullptr);
}

int Stream::copy_file(int fd, std::uint64_t offset, std::size_t length) noexcept {
  BlockPool& pool = set_.buffers().pool;
  for (std::size_t done = 0; done < length && state_.accepts_output();) {
    const std::size_t size = std::min(length - done, BlockPool::largest);
    Block::Ptr piece;
    if (const int error = pool.load(piece, fd, offset + done, size); error != 0) return error;
    submit(piece->bytes, nullptr);
    pool.give_back(std::move(piece));
    done += size;
  }
  return 0;
}

int Stream::queue_file(int fd, std::uint64_t offset, std::size_t length) noexcept {
  if (const int error = output_.append_file(set_.buffers().pool, fd, offset, length); error != 0)
    return error;
  note_sent();
  set_.set_reply_room(0);
  write_queued();
  note_if_full();
  return 0;
}

bool Stream::submit(std::string_view bytes, const SharedBytes* owner) noexcept {
  if (state_.accepts_output() && set_.has_loop()) {
    if (bytes.empty()) return true;
    note_sent();
    const bool waits = set_.gathers_more(*this) && bytes.size() <= set_.room_to_gather(*this);
    if (!state_.blocked() && !waits) bytes.remove_prefix(write(bytes));
    if (!bytes.empty() && !state_.broken()) enqueue(bytes, owner);
    touch();
    if (state_.alive() && !state_.broken()) return true;
  }
  state_.refuse(queued() > 0);
  return false;
}

void Stream::shutdown() noexcept {
  if (!alive()) return;
  if (!state_.is_cut()) state_.begin_flushing();
  if (const int error = socket_.use(); error != 0) fail(error);
  events_->on_interrupted(*this);
  flush();
  touch();
}

/// False if the connection is closing or over already.
bool Stream::begin_close(bool cut_short) noexcept {
  set_.discard_input_of(this);
  if (!alive() || state_.phase() != Phase::open) return false;
  deadlines_.linger_from(set_.core().read_clock());
  cut_short ? state_.begin_cutting() : state_.begin_closing();
  return true;
}

void Stream::close() noexcept {
  if (begin_close(false)) shutdown();
}

void Stream::abort() noexcept {
  // Unless the program has asked for gathering, it expects what it has sent to be in the kernel.
  if (!set_.options().gather) write_queued();
  set_.discard_input_of(this);
  end_with(CloseReason::aborted);
}

void Stream::end_with(CloseReason reason, int error) noexcept {
  if (alive()) static_cast<void>(socket_.use());
  state_.end(reason, error);
  touch();
}

void Stream::pause() noexcept {
  state_.set_paused(true);
  touch();
}

void Stream::resume() noexcept {
  const bool has_input = !input_.empty() || set_.is_delivering_to(*this);
  if (has_input && state_.in() != In::ended) state_.set_reoffer(Reoffer::now);
  read_on();
}

void Stream::read_on() noexcept {
  if (state_.paused() && state_.healthy()) deadlines_.restart();
  state_.set_paused(false);
  touch();
}

InputBuffer Stream::release_input() noexcept {
  // A parser that has destroyed our owner is still looking at these bytes.
  if (state_.discards_input() || set_.is_delivering_to(*this)) return {};
  return std::move(input_);
}

void Stream::count_sends_as_heartbeat() noexcept {
  deadlines_.begin_heartbeat();
  touch();
}

std::error_code Stream::failure() const noexcept {
  if (state_.error() == 0) return {};
  if (layer_ && layer_->failure()) return layer_->failure();
  return {state_.error(), std::system_category()};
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
  const bool for_a_reply = set_.is_delivering_to(*this) || state_.running() == Handler::on_end;
  return for_a_reply ? usage_.make_claim(unless_closed()) : usage_.make_ref(unless_closed());
}

void Stream::add_layer(LayerFactory& factory, std::string_view peer_name) {
  if (closing() || !set_.has_loop()) return;
  if (!state_.accepts_output() || state_.in() != In::open) return abort();
  set_layer(factory.make(set_.core(), set_.buffers(), peer_name));
}

void Stream::set_layer(std::unique_ptr<Layer> layer) noexcept {
  layer_ = std::move(layer);
  set_.set_reply_room(0);
  const bool in_on_data = set_.is_delivering_to(*this);
  layer_->start(socket_, output_, in_on_data ? set_.take_delivery() : input_.view());
  if (!in_on_data) input_.clear(set_.buffers().pool);
  touch();
}

void Stream::set_conduit(std::unique_ptr<Conduit> conduit) noexcept {
  conduit->on_event = [this](Io ready) { dispatch(ready, Cause::event); };
  if (!conduit->has_output_end()) state_.finish_output();
  set_layer(std::move(conduit));
}

// Writing.

/// Writes the queue and then `extra`, and returns how much of `extra` has gone.
inline std::size_t Stream::write(std::string_view extra, Next next) noexcept {
  set_.set_reply_room(0);
  const Written written =
      layer_ ? layer_->write(extra) : write_plainly(socket_, set_.buffers(), output_, extra, next);
  state_.set_blocked(written.blocked);
  deadlines_.wrote(written.to_kernel);
  if (write_budget_.spend(set_.core().turn_number(), written.to_kernel,
                          set_.options().high_water)) {
    state_.become_full(*set_.options().pause_when_full);
  }
  if (written.error != 0) fail(written.error);
  return written.of_extra;
}

void Stream::enqueue(std::string_view bytes, const SharedBytes* owner) noexcept {
  if (const int error = socket_.use(); error != 0) return fail(error);
  if (queued() - output_.in_files() + bytes.size() > set_.options().max_output) {
    return state_.end(CloseReason::output_overflow);
  }
  // A reply is often followed by more, so it gets a block with room for them.
  const bool is_reply = set_.is_delivering_to(*this);
  const std::size_t expected = is_reply ? 2048 : 0;
  if (owner == nullptr && bytes.size() <= output_.room()) {
    output_.append_in_place(bytes);
  } else if (!output_.append(set_.buffers().pool, bytes, owner, expected)) {
    return end_for_lack_of_memory();
  }
  note_if_full();
  if (is_reply)
    set_.set_reply_room(state_.blocked() ? 0
                                         : std::min(output_.room(), set_.room_to_gather(*this)));
}

void Stream::note_if_full() noexcept {
  if (queued() > set_.options().high_water) state_.become_full(*set_.options().pause_when_full);
}

void Stream::write_queued() noexcept {
  if (state_.may_write() && has_output()) write({});
}

inline void Stream::flush() noexcept {
  // This is `write_queued`, spelled out so that its frame is not open across the system call.
  if (state_.may_write() && has_output()) {
    // Sharing a packet with the FIN saves a quarter of a short connection's CPU.
    const bool fin_follows =
        state_.out() == Out::flushing && state_.alive() && state_.running() != Handler::on_end;
    write({}, fin_follows ? Next::fin : Next::unknown);
  }
  if (state_.out() == Out::flushing) finish_if_flushed();
}

void Stream::flush_all(IntrusiveList<Stream, TouchedStreams>& streams) noexcept {
  for (Stream& stream : streams) stream.flush();
}

void Stream::finish_if_flushed() noexcept {
  if (!state_.alive() || queued() > 0) return;
  if (!established()) {
    // With nothing to send, a close need not wait for the layer.
    if (state_.phase() == Phase::closing) state_.end_as_closed();
    return;
  }
  if (layer_) layer_->finish();
  write_queued();
  if (has_output() || state_.broken()) return;
  state_.finish_output();
  int error = 0;
  if (conduit() != nullptr) {
    error = conduit()->send_fin(state_.phase() == Phase::open);
  } else if (state_.running() != Handler::on_end) {  // After that we close, which sends the FIN.
    deadlines_.expect_acknowledgement();
    error = socket_.send_fin();
  }
  if (error != 0) fail(error);
}

/// Nothing more can be sent. What the peer sent before it went is still delivered, within `linger`.
void Stream::fail(int error) noexcept {
  state_.fail(error);
  events_->on_interrupted(*this);
  end_within(set_.options().linger);
}

void Stream::end_within(Duration limit) noexcept {
  deadlines_.end_by(set_.core().deadline_after(limit));
}

void Stream::on_writable() noexcept {
  state_.set_blocked(false);
  usage_.moved();
  flush();
}

// Making the poller, the timer and the ready queue match the state.

/// Throws what a `Watcher` does.
void Stream::watch(Io interest) {
  if (conduit() != nullptr) return conduit()->watch(interest, state_.phase() != Phase::open);
  // With `Io::error` alone, a reset or a hang-up is to be reported once, and not on every turn.
  Poller& poller = set_.core().poller();
  if (interest != poller.interest(watch_))
    poller.set(watch_, interest, interest == Io::error ? Trigger::edge : Trigger::level);
}

/// Throws what starting a timer does.
void Stream::set_timer(TimePoint now) {
  Core& core = set_.core();
  const Deadlines::Situation present = situation();
  TimePoint deadline = deadlines_.next(now, present);
  // A conduit must hear of every `settle`, so it never counts as steady.
  deadlines_.on_timer_set(present,
                          state_.is_steady() && !layer_needs_input() && conduit() == nullptr);
  const TimePoint seen = core.seen_until();
  TimePoint other = layer_ ? layer_->deadline() : TimePoint::max();
  if (state_.closes_when_unused()) {
    if (may_close(seen)) return dispatch_soon();
    other = std::min(other, ask_again_at(now));
  }
  if ((seen < other && other <= now) || deadlines_.first_timeout_after(seen, present) <= now)
    return await_look();
  deadline = with_slack(std::min(deadline, other), set_.options().timer_slack);
  if (deadline >= (timer_.active() ? timer_.deadline() : TimePoint::max())) return;
  core.timers().schedule(timer_, deadline);
}

void Stream::settle(TimePoint now) noexcept {
  Core& core = set_.core();
  const bool must_read = layer_needs_input();
  deadlines_.end_heartbeat();
  usage_.record(now);
  deadlines_.record(now, core.meter().recent_stall(now, deadlines_.ordinary_delay()));
  // Mere traffic only moves deadlines later. Skipping the rest for it saves an echo a tenth of its
  // instructions.
  const bool timer_is_right =
      timer_.active() && state_.is_steady() && !must_read && !deadlines_.may_be_earlier();
  if (timer_is_right && state_.only_reads() && core.poller().interest(watch_) == Io::read) return;
  try {
    if (state_.blocked() != deadlines_.blocked()) {
      deadlines_.set_blocked(state_.blocked(), now,
                             state_.blocked() ? socket_.unsent_bytes().value_or(0) : 0);
    }
    if (state_.alive()) watch(state_.interest(must_read));
    if (!timer_is_right || deadlines_.may_be_earlier()) set_timer(now);
  } catch (const std::system_error& error) {
    state_.end(CloseReason::error, error.code().value());
  } catch (const std::bad_alloc&) {
    end_for_lack_of_memory();
  }
  if (owes_open() || owes_drain() || state_.needs_dispatch() || (must_read && layer_->has_work()))
    dispatch_soon();
}

// One link serves for the ready queue and for the loop's look. Other work comes first, and the
// `settle` after it asks for the look again.

void Stream::await_look() noexcept {
  deadlines_.set_awaits_look(deadlines_.awaits_look() || !ReadyItem::linked());
  set_.core().look_before(*this);
}

void Stream::dispatch_soon() noexcept {
  if (deadlines_.awaits_look()) {
    deadlines_.set_awaits_look(false);
    ReadyItem::unlink();
  }
  set_.core().schedule(*this);
}

}  // namespace tickloop::detail
