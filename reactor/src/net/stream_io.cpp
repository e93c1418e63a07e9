// Handling a connection's events, and moving its bytes.
#include <sys/socket.h>

#include <array>

#include "base/finally.hpp"
#include "net/hub.hpp"
#include "net/stream.hpp"

namespace tickloop::detail {

void Stream::dispatch(Io ready, bool timer_fired) {
  const Lifeline::Guard guard(hub_);
  const Finally whatever_happens([this] { update(); });
  if (timer_fired) timer_at_ = TimePoint::max();

  // Each handler may close the connection, or destroy its owner or the loop.
  if (!opened_) {
    opened_ = true;
    if (hub_.handlers().on_open) hub_.handlers().on_open(*this);
  }
  if (going() && (ready & Io::write) && queued() > 0 && error_ == 0) flush();
  if (going() && owes_input()) deliver({});
  // After a failed write no event may come, so what is left to read is fetched unasked.
  const bool readable = (ready & Io::read) || error_ != 0;
  if (going() && readable && (interest() & Io::read) && !owes_input()) read();
  if (going() && timer_fired) check_deadlines();
  if (loop() != nullptr && complete()) end();
}

/// One recv an event: the watcher is level-triggered, so the rest comes on the next turn, after the
/// other connections have had theirs.
inline void Stream::read() {
  std::array<char, 65536> chunk;  // NOLINT(*-member-init): recv fills it
  // Reading just one byte past `max_input` makes the limit the same however the bytes were split.
  const std::size_t held = leftover_ ? leftover_->view().size() : 0;
  const std::size_t room = hub_.options().max_input - std::min(held, hub_.options().max_input);
  const std::size_t wanted = closing_ ? chunk.size() : std::min(chunk.size() - 1, room) + 1;

  const ssize_t count = ::recv(fd(), chunk.data(), wanted, 0);
  if (count > 0) {
    liveness_.heard(loop()->read_clock());
    unanswered_ = 0;
    if (!closing_) deliver({chunk.data(), static_cast<std::size_t>(count)});
  } else if (error_ != 0) {
    doom(CloseReason::error);  // the write took the reset's report, so this end is no clean one
  } else if (count == 0) {
    read_ended_ = true;
    liveness_.heard(loop()->read_clock());
    if (!closing_) deliver_end();
  } else if (errno != EAGAIN && errno != EINTR) {
    doom(CloseReason::error, errno);
  }
}

/// Gives `on_data` the leftover input followed by `fresh`, and keeps what it leaves.
inline void Stream::deliver(std::string_view fresh) {
  redeliver_ = false;
  if (!hub_.handlers().on_data) return;
  if (leftover_) keep_input(fresh);
  if (doomed_) return;

  Input input(leftover_ ? leftover_->view() : fresh);
  const std::size_t offered = input.size();
  hub_.set_delivery(this, &input);
  const Finally delivered([this] { hub_.set_delivery(nullptr, nullptr); });
  try {
    hub_.handlers().on_data(*this, input);
  } catch (...) {
    redeliver_ = true;
    keep_the_rest(input.view(), offered);
    throw;
  }
  if (leftover_ || !input.empty()) keep_the_rest(input.view(), offered);
}

void Stream::keep_the_rest(std::string_view rest, std::size_t offered) noexcept {
  if (rest.empty() || closing_) return leftover_.reset();
  if (leftover_) {
    leftover_->consume(offered - rest.size());
  } else {
    keep_input(rest);
  }
  // A handler that threw or resumed has not dealt with the rest. But one that took nothing would
  // only do the same again.
  if (rest.size() == offered) redeliver_ = false;
  if (rest.size() > hub_.options().max_input && !paused_ && !redeliver_) {
    doom(CloseReason::input_overflow);
  }
}

void Stream::keep_input(std::string_view bytes) noexcept {
  try {
    if (!leftover_) leftover_ = std::make_unique<ByteQueue>();
    leftover_->append(bytes);
  } catch (const std::bad_alloc&) {
    doom(CloseReason::error, ENOMEM);
  }
}

void Stream::deliver_end() {
  const std::unique_ptr<ByteQueue> leftover = std::move(leftover_);
  Input input(leftover ? leftover->view() : std::string_view());
  if (!hub_.handlers().on_end) return close();
  try {
    hub_.handlers().on_end(*this, input);
  } catch (...) {
    abort();  // no other handler is to come that could finish the reply and close
    throw;
  }
}

bool Stream::send(std::string_view bytes) noexcept {
  if (!going() || writing_ != Writing::open || error_ != 0) return false;
  if (bytes.empty()) return true;
  const TimePoint now = loop()->now();
  liveness_.sent(now);
  if (read_ended_ && !beating_) liveness_.excuse_until(now);  // it can only wait for our reply
  const std::size_t written = queued() == 0 ? write(bytes) : 0;
  try {
    if (written == bytes.size()) {
      if (!watch_for_kernel_backlog(written)) return true;  // no deadline has come closer
    } else if (error_ == 0) {
      enqueue(bytes.substr(written));
    }
  } catch (const std::bad_alloc&) {
    doom(CloseReason::error, ENOMEM);
  }
  update();
  return !doomed_ && error_ == 0;
}

inline std::size_t Stream::write(std::string_view bytes) noexcept {
  const ssize_t count = ::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (count < 0) {
    if (errno != EAGAIN && errno != EINTR) break_output(errno);
    return 0;
  }
  if (backlog_) backlog_->in_kernel += static_cast<std::size_t>(count);
  return static_cast<std::size_t>(count);
}

void Stream::enqueue(std::string_view bytes) {
  if (bytes.size() > hub_.options().max_output - queued())
    return doom(CloseReason::output_overflow);
  if (queued() == 0) {
    const TimePoint now = loop()->read_clock();
    if (!backlog_) backlog_ = std::make_unique<Backlog>(now, unsent_in_kernel(fd(), tcp()));
    backlog_->progress_at = now;
  }
  backlog_->queue.append(bytes);
  if (queued() > hub_.options().high_water) full_ = true;
}

void Stream::flush() {
  const std::size_t written = write(backlog_->queue.view());
  if (written == 0) return;
  backlog_->queue.consume(written);
  backlog_->progress_at = loop()->now();
  liveness_.excuse_until(loop()->now());
  if (queued() > 0) return;
  if (next_probe() == TimePoint::max()) backlog_.reset();
  send_fin_if_flushed();
  const bool was_full = full_;
  full_ = false;
  if (was_full && !closing_ && hub_.handlers().on_drain) hub_.handlers().on_drain(*this);
}

/// What the peer sent before it went is still delivered, within `linger`.
void Stream::break_output(int error) noexcept {
  error_ = error;
  close_by_ = std::min(close_by_, later_by(loop()->read_clock(), hub_.options().linger));
}

void Stream::send_fin_if_flushed() noexcept {
  if (writing_ != Writing::flushing || queued() > 0 || error_ != 0) return;
  writing_ = Writing::finished;
  if (::shutdown(fd(), SHUT_WR) == 0) return;
  // ENOTCONN only says that the connection has ended. The socket knows whether that was a reset.
  int error = errno;
  socklen_t size = sizeof(error);
  if (error == ENOTCONN) ::getsockopt(fd(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) break_output(error);
}

}  // namespace tickloop::detail
