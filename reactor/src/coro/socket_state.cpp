#include "coro/socket_state.hpp"

namespace tickloop::co::detail {
namespace {

/// The error code that stands for a reason which has none of its own.
std::errc code_for(CloseReason reason) noexcept {
  switch (reason) {
    case CloseReason::idle_timeout:
    case CloseReason::send_timeout:
    case CloseReason::linger_timeout:
      return std::errc::timed_out;
    case CloseReason::input_overflow:
      return std::errc::message_size;
    case CloseReason::output_overflow:
      return std::errc::no_buffer_space;
    default:
      return is_clean(reason) ? std::errc::broken_pipe : std::errc::connection_aborted;
  }
}

}  // namespace

SocketRef SocketState::attach(Connection& connection) {
  return SocketRef(*new SocketState(static_cast<Stream&>(connection)));
}

SocketState::SocketState(Stream& stream)
    : stream_(&stream),
      hold_(stream.hold_with(Grip::none)),
      name_(stream.conduit() ? std::make_unique<std::string>(stream.conduit()->name()) : nullptr),
      self_(*this),
      core_(stream.owner().core()),
      max_input_(stream.owner().options().max_input),
      peer_(stream.peer()) {
  stream.set_events(*this);
}

void SocketState::on_data(Stream& stream, Input& input) {
  readers.wake_first();
  // We read ahead only so far. If a read is waiting, it lifts this within the step, at no cost.
  if ((input.size() >= IoBuffers::read_size || input.size() > max_input_) && !reads_ahead_) {
    holding_back_ = true;
    stream.pause();
  }
}

void SocketState::on_end(Stream& /*stream*/, Input& /*input*/) {
  input_ended_ = true;
  if (linked()) on_job_resumed();  // It is about to be, and may have a last word.
  readers.wake_first();
  others.release_all();
}

void SocketState::on_heartbeat(Stream& /*stream*/) {
  heartbeat_due_ = true;
  others.release_all();
}

void SocketState::on_interrupted(Stream& stream) noexcept {
  if (stream.state().was_closed() && (!input_ended_ || stream.has_input())) input_was_cut_ = true;
  wake_everyone();
  // The owner has been destroyed, so no `on_close` is to come.
  if (stream.state().phase() == StreamState::Phase::closed) detach(CloseReason::aborted, {});
}

void SocketState::on_close(Stream& stream, CloseReason reason, std::error_code error) {
  if (session != nullptr) server().keep_counting(*session);
  // With ESTALE, the connection is another process's, and so is its output.
  const bool lost_upload = closed_unwatched_ && !stream.is_caller() && !is_clean(reason) &&
                           error != std::error_code(ESTALE, std::system_category()) &&
                           !stream.has_delivered();
  const SocketRef keep = detach(reason, error);
  wake_everyone();
  stream.owner().events().on_close(stream, reason, error);
  // A client's upload must not fail in silence. For a server, a caller that leaves is nothing new.
  if (lost_upload) core_->report(core_->errors().describe([this] { return failure(); }), {});
}

/// Only a session that is working on an answer stops the idle timeout. One that waits for the peer
/// in any way, be it beside other work, must still find out that the peer has gone.
void SocketState::on_job_resumed() noexcept {
  set_grip(answering_ && session != nullptr ? Grip::all : Grip::reply);
}

void SocketState::on_job_suspended(bool at_rest) noexcept {
  if (!others.empty()) answering_ = false;
  if (at_rest) return set_grip(Grip::none);
  if (!writers.empty()) return set_grip(Grip::reply);
  on_job_resumed();
}

/// A caller's socket that outlives its session has been handed on, perhaps with a reply still owed.
void SocketState::on_job_ended() noexcept {
  set_grip(stream_->is_caller() ? Grip::reply : Grip::none);
}

void SocketState::set_answering(bool answering) noexcept {
  if (std::exchange(answering_, answering) != answering && session != nullptr) on_job_resumed();
}

void SocketState::drop(bool cut_short) noexcept {
  in_transit_ = false;
  closed_unwatched_ = !cut_short && stream_->state().phase() == StreamState::Phase::open;
  stream_->close_on_destruction(cut_short);
  unlink();
}

/// Each reader or writer that finishes wakes the next.
void SocketState::wake_everyone() noexcept {
  readers.wake_first();
  writers.wake_first();
  others.release_all();
}

SocketRef SocketState::detach(CloseReason reason, std::error_code error) noexcept {
  last_input_ = stream_->release_input();
  input_ended_ = input_ended_ && reason != CloseReason::aborted;
  stream_->set_events(stream_->owner().events());
  stream_ = nullptr;
  unlink();
  reason_ = reason;
  error_ = error;
  return std::move(self_);
}

SocketError SocketState::failure() const {
  const CloseReason reason = stream_ == nullptr          ? reason_
                             : stream_->state().broken() ? CloseReason::error
                                                         : stream_->state().reason();
  std::error_code code = stream_ == nullptr ? error_ : stream_->failure();
  if (!code) code = make_error_code(code_for(reason));
  return {reason, std::system_error(code, fmt::format("{}: {}", name(), reason))};
}

void SocketState::throw_failure() const {
  if (observer != nullptr) throw OwnSocketError(failure());
  throw failure();
}

bool SocketState::try_read(InputParser& parser) {
  if (input_was_cut_) throw_failure();
  if (stream_ != nullptr && stream_->state().discards_input()) {
    if (stream_->state().broken() || !is_clean(stream_->state().reason())) throw_failure();
    return true;
  }
  if (stream_ != nullptr && stream_->state().takes_no_more() && has_input()) return false;
  std::optional<HandleImpl::KeepAlive> keep_alive;
  if (stream_ != nullptr) keep_alive.emplace(stream_->owner());
  bool has_message = false;
  const auto parse = [&](Input& input) { has_message = parser.parse(input); };
  Leftover left;
  // We call the parser for as long as it takes bytes without giving a message.
  do {
    left = {};
    stream_ != nullptr
        ? stream_->consume({}, left, parse)
        : last_input_.consume(core_->service<IoBuffers>().pool, {}, max_input_, left, parse);
  } while (!has_message && left.took_some && has_input());

  if (!has_message && left.too_long) {
    reason_ = CloseReason::input_overflow;
    if (stream_ != nullptr) stream_->end_with(reason_);
    throw_failure();
  }
  if (holding_back_ && stream_ != nullptr && !(has_message && has_input())) {
    holding_back_ = false;
    stream_->read_on();
  }
  if (has_message) return true;
  if (!input_ended_ && stream_ != nullptr) return false;
  if (!input_ended_ && !is_clean(reason_)) throw_failure();
  if (!has_input()) return true;
  throw SocketError(
      CloseReason::peer_closed,
      std::system_error(make_error_code(std::errc::bad_message),
                        fmt::format("{} finished in the middle of a message", name())));
}

void SocketState::write(std::string_view bytes) {
  if (stream_ == nullptr || !stream_->send(bytes)) throw_failure();
}

bool SocketState::try_take_heartbeat() {
  if (stream_ == nullptr || stream_->closing()) throw_failure();
  uses_heartbeats_ = true;
  if (!std::exchange(heartbeat_due_, false)) return false;
  stream_->count_sends_as_heartbeat();
  return true;
}

bool SocketState::has_input_ended() {
  if (input_ended_) return true;
  if (stream_ == nullptr || stream_->closing()) throw_failure();
  return false;
}

bool SocketState::has_closed() {
  // One that has failed stays open while its input is unread, but we need not wait for that.
  const bool has_failed = stream_ == nullptr
                              ? !is_clean(reason_)
                              : stream_->state().broken() || !is_clean(stream_->state().reason());
  if (has_failed) throw_failure();
  return stream_ == nullptr;
}

void SocketState::set_reads_ahead(bool ahead) noexcept {
  reads_ahead_ = ahead;
  if (ahead && stream_ != nullptr && std::exchange(holding_back_, false)) stream_->read_on();
}

bool SocketState::try_close() {
  if (stream_ != nullptr) {
    stream_->close();
    return false;
  }
  last_input_ = {};
  if (!is_clean(reason_)) throw_failure();
  return true;
}

}  // namespace tickloop::co::detail
