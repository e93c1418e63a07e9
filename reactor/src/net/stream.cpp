// A connection's life cycle.
#include "net/stream.hpp"

#include "base/descriptor.hpp"
#include "base/finally.hpp"
#include "net/hub.hpp"
#include "net/socket.hpp"

namespace tickloop::detail {

Stream::Stream(Hub& hub, Loop& loop, int fd, Address peer)
    : hub_(hub),
      watcher_(loop, fd, Io::read, [this](Io ready) { dispatch(ready, false); }),
      timer_(loop, [this] { dispatch(Io::none, true); }),
      liveness_(loop.read_clock(), hub.options().idle_timeout, hub.options().heartbeat),
      peer_(std::move(peer)) {
  timer_at_ = loop.now();
  timer_.start_at(timer_at_);  // for `on_open`
  fd_ = Descriptor(fd);
}

void Stream::open() {
  timer_.stop();
  dispatch(Io::none, true);
}

bool Stream::complete() const noexcept {
  return doomed_ || (read_ended_ && (writing_ == Writing::finished || error_ != 0));
}

Io Stream::interest() const noexcept {
  if (doomed_) return Io::none;
  const bool held_back = paused_ || (full_ && error_ == 0 && hub_.pauses_when_full());
  const bool reading = !read_ended_ && (closing_ || !held_back);
  const bool writing = queued() > 0 && error_ == 0;
  return (reading ? Io::read : Io::none) | (writing ? Io::write : Io::none);
}

void Stream::update() noexcept {
  if (ended_ || loop() == nullptr) return;
  const auto watch = [this](Io wanted) {
    try {
      if (wanted != watching_) watcher_.set(wanted);
      watching_ = wanted;
    } catch (const std::system_error& error) {
      doom(CloseReason::error, error.code().value());
    } catch (const std::bad_alloc&) {
      doom(CloseReason::error, ENOMEM);
    }
  };
  watch(interest());
  const TimePoint deadline = next_deadline();
  if (deadline >= timer_at_) return;
  try {
    timer_.start_at(deadline);
    timer_at_ = deadline;
  } catch (const std::bad_alloc&) {
    watch(interest() | Io::write);  // brings us back here, to try again
  }
}

void Stream::shutdown() noexcept {
  if (writing_ != Writing::open || !going()) return;
  if (error_ == 0 && read_ended_) reason_ = CloseReason::peer_closed;
  writing_ = Writing::flushing;
  send_fin_if_flushed();
  update();
}

void Stream::close() noexcept {
  if (!closing_) close_within(hub_.options().linger, CloseReason::closed);
}

void Stream::close_within(Duration limit, CloseReason reason) noexcept {
  hub_.discard_input_of(*this);
  if (!going()) return;
  close_by_ = std::min(close_by_, later_by(loop()->read_clock(), limit));
  if (!closing_) {
    closing_ = true;
    shutdown();
    if (reason == CloseReason::shutdown) reason_ = reason;
  }
  update();
}

void Stream::abort() noexcept {
  hub_.discard_input_of(*this);
  doom(CloseReason::aborted);
  update();
}

void Stream::pause() noexcept {
  paused_ = true;
  update();
}

void Stream::resume() noexcept {
  if (!going()) return;
  if (paused_) liveness_.excuse_until(loop()->read_clock());
  paused_ = false;
  redeliver_ = true;
  update();
}

ConnectionRef Stream::ref() {
  if (!ref_.anchor_) ref_.anchor_ = std::make_shared<Connection*>(fd_ ? this : nullptr);
  return ref_;
}

void Stream::doom(CloseReason reason, int error) noexcept {
  if (doomed_) return;
  doomed_ = true;
  reason_ = reason;
  if (error_ == 0) error_ = error;
}

void Stream::end() {
  hub_.retire(*this);
  if (error_ != 0 && reason_ != CloseReason::aborted) reason_ = CloseReason::error;
  if (cut_short()) reset_on_close(fd());
  doomed_ = ended_ = true;
  watcher_ = {};
  timer_ = {};
  const Finally release([this] { drop(); });
  const int error = reason_ == CloseReason::error ? error_ : 0;
  const auto& on_close = hub_.handlers().on_close;
  if (on_close) {
    on_close(*this, reason_,
             error == 0 ? std::error_code() : std::error_code(error, std::system_category()));
  }
}

void Stream::drop() noexcept {
  if (!ended_ && cut_short() && !hub_.forked()) reset_on_close(fd());
  doomed_ = ended_ = true;
  watcher_ = {};
  timer_ = {};
  if (ref_.anchor_) *ref_.anchor_ = nullptr;
  fd_ = {};
}

/// Whether a FIN would let the peer take part of a stream for the whole.
bool Stream::cut_short() const noexcept {
  if (queued() > 0) return true;
  // An idle peer is owed nothing, unless it has finished its request and is waiting for the reply.
  return reason_ == CloseReason::idle_timeout ? read_ended_ : !is_clean(reason_);
}

}  // namespace tickloop::detail
