#include "net/pipes.hpp"

namespace tickloop::detail {

Pipes::Pipes(Core& core, PipeEnd in, PipeEnd out, std::string name)
    : core_(core),
      buffers_(core.scratch<IoBuffers>()),
      in_(std::move(in)),
      out_(std::move(out)),
      name_(std::move(name)) {
  if (in_ && in_.is_pollable())
    in_watcher_ = SoleWatcher(*core.loop(), in_.fd(), Io::none, [this](Io) { on_event(Io::read); });
  if (!out_ || !out_.is_pollable()) return;
  out_watcher_ = SoleWatcher(*core.loop(), out_.fd(), Io::none, [this](Io ready) {
    if (ready & (Io::error | Io::hangup)) reader_has_gone_ = true;
    on_event(ready & Io::write ? Io::write : Io::read);
  });
}

StreamSocket Pipes::lend_descriptor() noexcept {
  return StreamSocket::stand_in(in_ ? in_.lend() : out_.lend());
}

void Pipes::start(StreamSocket& socket, OutputQueue& queue, std::string_view /*early*/) noexcept {
  socket_ = &socket;
  queue_ = &queue;
  stage = Stage::open;
}

/// A close takes nothing from a terminal or a file, whose next reader may be the shell. It discards
/// from a pipe only while output is waiting, as the writer may not read until it has been heard.
bool Pipes::has_no_more_input(bool closing) const noexcept {
  if (!in_) return closing || !out_;
  return input_left_ == 0U || (closing && (queue_->empty() || !in_.has_writer()));
}

void Pipes::watch(Io interest, bool closing) {
  Io ready = out_.is_pollable() ? Io::none : Io::write;
  if (has_no_more_input(closing) || (in_ ? !in_.is_pollable() : reader_has_gone_))
    ready |= Io::read;
  const Io awaited = interest & ~ready;
  in_watcher_.set(awaited & Io::read);
  const bool awaits_reader = !in_ && (awaited & Io::read);
  out_watcher_.set(awaited & Io::write ? Io::write : awaits_reader ? Io::error : Io::none);
  // Like a socket, a file gets one read in each turn.
  due_ = interest & ready;
  due_ ? core_.schedule_for_next_turn(*this) : unlink();
}

Received Pipes::read(bool wanted) noexcept {
  if (const int error = socket_->use(); error != 0) return {.error = error};
  if (has_no_more_input(!wanted)) return {.ended = true};
  if (!in_) {
    if (!reader_has_gone_) return {};
    const bool lost_output = !queue_->empty() || (out_.is_pipe() && out_.unread() > 0);
    return {.ended = !lost_output, .error = lost_output ? EPIPE : 0};
  }
  const std::size_t most = std::min(input_left_.value_or(SIZE_MAX), IoBuffers::read_size);
  const Transfer got = in_.read(buffers_.pool.landing().first(most));
  // Another reader may have taken what we counted on.
  if (input_left_) input_left_ = got.would_block ? 0 : *input_left_ - got.bytes;
  return received_by(got, buffers_);
}

void Pipes::stop_reading() noexcept {
  if (in_ && !input_left_) input_left_ = in_.is_pollable() ? in_.unread() : 0;
}

Written Pipes::write(std::string_view extra) noexcept {
  constexpr std::size_t most_bytes = std::size_t{4} << 20U;
  const std::size_t offered = extra.size();
  Written total{.error = socket_->use()};
  const auto has_more = [&] { return !queue_->empty() || !extra.empty(); };
  while (total.error == 0 && has_more() && total.to_kernel < most_bytes) {
    total.error = queue_->load_front(buffers_.pool);
    if (total.error != 0) break;
    const Transfer sent = out_.write(queue_->describe(buffers_.segments, extra));
    // A terminal whose other side has closed only stays full.
    total.error = sent.would_block && reader_has_gone_ ? EPIPE : sent.error;
    if (sent.bytes == 0) break;
    const std::size_t of_queue = std::min(sent.bytes, queue_->size());
    queue_->consume(buffers_.pool, of_queue);
    extra.remove_prefix(sent.bytes - of_queue);
    total.to_kernel += sent.bytes;
  }
  // The input does not fail with the output as a socket's does, and it may have no end.
  if (total.error != 0) stop_reading();
  total.of_extra = offered - extra.size();
  total.blocked = has_more();
  return total;
}

int Pipes::send_fin(bool half_close) noexcept {
  out_watcher_ = {};
  return out_.finish(half_close);
}

/// Any other pipe's reader might be this very thread.
void Pipes::write_at_last() noexcept {
  if (!out_ || !out_.is_standard()) return;
  while (write({}).error == 0 && !queue_->empty() && out_.wait_for_room()) continue;
}

void Pipes::end(bool cut) noexcept {
  if (cut && out_ && socket_->use() == 0) out_.cut();
}

void Pipes::close() noexcept {
  unlink();
  in_watcher_ = {};
  out_watcher_ = {};
  in_ = {};
  out_ = {};
}

}  // namespace tickloop::detail
