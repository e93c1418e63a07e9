#include "stream/connection_set.hpp"

#include "sys/errors.hpp"

namespace tickloop::detail {

ConnectionSet::ConnectionSet(Loop& loop, Handlers handlers, const ConnectionOptions& options,
                             bool pauses_by_default)
    : core_(Core::of(loop)),
      buffers_(core_->scratch<IoBuffers>()),
      events_(std::move(handlers)),
      options_(options) {
  not_negative(options.idle_timeout, "idle_timeout");
  not_negative(options.heartbeat, "heartbeat");
  not_negative(options.send_timeout, "send_timeout");
  not_negative(options.linger, "linger");
  not_negative(options.keepalive, "keepalive");
  not_negative(options.timer_slack, "timer_slack");
  if (options.tls != nullptr) layers_ = LayerFactory::of(*std::exchange(options_.tls, nullptr));
  options_.pause_when_full = options.pause_when_full.value_or(pauses_by_default);
  for (std::size_t* limit : {&options_.max_input, &options_.max_output}) {
    if (*limit == 0 || *limit > no_limit) *limit = no_limit;
  }
  core_->add_listener(*this);
}

ConnectionSet::~ConnectionSet() {
  while (Stream* stream = streams_.pop_front()) delete stream;
}

Stream& ConnectionSet::add_stream(StreamSocket& socket, Address peer, std::string_view peer_name) {
  std::unique_ptr<Layer> layer = layers_ ? layers_->make(core(), buffers_, peer_name) : nullptr;
  auto* stream = new Stream(*this, socket, std::move(peer));
  streams_.push_front(*stream);
  ++size_;
  if (layer) stream->set_layer(std::move(layer));
  return *stream;
}

Stream& ConnectionSet::add_stream(std::unique_ptr<Conduit> conduit) {
  StreamSocket stand_in = conduit->lend_descriptor();
  const Finally stop_watching_first([&] { conduit.reset(); });
  Stream& stream = add_stream(stand_in, {});
  stream.set_conduit(std::move(conduit));
  return stream;
}

void ConnectionSet::require_tls_role(bool server) const {
  if (!layers_ || layers_->is_for_servers() == server) return;
  throw std::invalid_argument(server ? "a server needs a context from tls::Context::server"
                                     : "a client needs a context from tls::Context::client");
}

void ConnectionSet::retire(Stream& stream) noexcept {
  ended_.push_back(stream);
  --size_;
  free_garbage_later();
  on_stream_ended();
}

void ConnectionSet::free_garbage() noexcept {
  while (Stream* stream = ended_.pop_front()) {
    stream->ListLink<AllStreams>::unlink();  // The program's state may walk the list as it goes.
    delete stream;
  }
}

void ConnectionSet::on_release() noexcept {
  discard_input_of(delivery_.stream);
  for_each_stream([](Stream& stream) { stream.drop(); });
  size_ = 0;
}

void ConnectionSet::flush() noexcept { Stream::flush_all(touched_); }

void ConnectionSet::on_step_end(TimePoint now) noexcept {
  while (Stream* stream = touched_.pop_front()) stream->settle(now);
}

bool ConnectionSet::is_delivering() const noexcept {
  for (const Stream& stream : streams_) {
    if (stream.is_delivering_output()) return true;
  }
  return false;
}

void ConnectionSet::before_close() noexcept {
  discard_input_of(delivery_.stream);
  for_each_stream([](Stream& stream) { stream.close_socket(); });
}

void ConnectionSet::on_exit() noexcept {
  for_each_stream([](Stream& stream) { stream.prepare_for_exit(); });
}

}  // namespace tickloop::detail
