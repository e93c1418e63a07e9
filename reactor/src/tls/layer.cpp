// TLS as a connection's layer: the handshake, the engine's I/O, and how it all ends.
#include "stream/stream.hpp"
#include "tls/services.hpp"

namespace tickloop::tls {
namespace detail {
namespace {

class TlsLayer final : public Layer {
 public:
  TlsLayer(std::shared_ptr<ProfileSource> source, Core& core, IoBuffers& buffers,
           std::string_view peer_name)
      : core_(core),
        buffers_(buffers),
        plaintext_(core.scratch<Plaintext>()),
        budget_(core.service<HandshakeBudget>()),
        drains_(core.service<Drains>()),
        engine_(std::move(source), peer_name, buffers.pool, wire, fault) {}

  [[nodiscard]] const Engine& engine() const noexcept { return engine_; }

 private:
  void start(StreamSocket& socket, OutputQueue& queue, std::string_view early) noexcept override {
    socket_ = &socket;
    queue_ = &queue;
    if (Kernel* kernel = core_.kernel()) {
      kernel->mark_encrypted(socket.fd());
      engine_.pad_handshake();
    }
    taken = queue.size();
    wire = std::exchange(queue, {});
    start_waiting(Stage::opening);
    // Beginning a handshake can be slow, so it waits for its turn unless the peer has begun
    // already. A peer cannot have finished one in which we have not spoken yet.
    if (!early.empty() && engine_.handshake(early))
      fault = make_error_code(std::errc::protocol_error);
    alerted_ = fault && wire.size() > taken;
  }

  Received read(bool wanted) noexcept override {
    if (established() || fault || socket_->has_failed()) return read_now(wanted);
    Received received;
    budget_.spend(place_, engine_.has_begun(), [&] {
      std::string_view nothing;
      if (owes_hello()) {
        engine_.handshake(nothing);
      } else {
        received = read_now(wanted);
      }
    });
    return received;
  }

  Received read_now(bool wanted) noexcept {
    const bool must_go_on = wanted || needs_input();
    if (stage == Stage::waiting) stage = Stage::open;  // The next write finds out whether it is.
    if (fault) return send_alert({});
    Received raw = read_plainly(*socket_, buffers_, IoBuffers::read_size);
    if (raw.ended && must_go_on) raw.error = on_bare_end();
    if (raw.bytes.empty()) return raw;

    const std::size_t unsent = wire.size();
    Engine::Decoded decoded;
    if (!established() && engine_.handshake(raw.bytes)) stop_waiting();
    if (established()) decoded = engine_.decode(raw.bytes, plaintext_.bytes);
    const Received received{{plaintext_.bytes.data(), decoded.size}, true, decoded.ended};
    if (!fault) return received;
    alerted_ = wire.size() > unsent;
    return send_alert(received);
  }

  Received send_alert(Received received) noexcept {
    write({});
    received.error = EPROTO;
    return received;
  }

  /// The socket has ended without close_notify. Programs may ignore `truncated`, so it is the error
  /// only if nothing else has gone wrong, and none of our output is lost.
  int on_bare_end() noexcept {
    if (socket_->has_failed()) return ECONNRESET;
    if (established() &&
        (taken + queue_->size() > 0 || (socket_->is_tcp() && socket_->unsent_bytes() > 0U)))
      return EPIPE;
    fault = established() ? make_error_code(Errc::truncated) : code_of(Fault::left_in_handshake);
    return EPROTO;
  }

  /// Output is encoded a little at a time, as the kernel takes it, so a long queue is never held
  /// twice.
  Written write(std::string_view extra) noexcept override {
    constexpr std::size_t most_bytes = std::size_t{1} << 20U;  // Encoding takes time.
    const std::size_t offered = extra.size();
    Written total;
    while (!total.blocked && total.to_kernel < most_bytes) {
      if (wire.empty()) encode_some(extra);
      if (wire.empty()) break;
      const Written once = write_plainly(*socket_, buffers_, wire, {});
      total = {total.to_kernel + once.to_kernel, 0, once.blocked, once.error};
      if (wire.empty()) taken = 0;
    }
    if (!established() && total.to_kernel > 0) allow_for_our_delay();
    total.of_extra = offered - extra.size();
    total.blocked =
        !wire.empty() || (!needs_input() && (finishing || !queue_->empty() || !extra.empty()));
    if (total.error == 0 && fault) total.error = EPROTO;
    return total;
  }

  void encode_some(std::string_view& extra) noexcept {
    constexpr std::size_t batch = std::size_t{64} << 10U;
    while (taken < batch && !needs_input() && !fault) {
      if (const int error = queue_->load_front(buffers_.pool); error != 0)
        return fault.assign(error, std::system_category());
      const std::string_view piece = (queue_->empty() ? extra : queue_->front()).substr(0, batch);
      if (piece.empty() && !finishing) return;
      if (!(piece.empty() ? engine_.finish() : engine_.encode(piece)))
        return start_waiting(Stage::waiting);
      stop_waiting();
      if (piece.empty()) finishing = false;
      taken += piece.size();
      queue_->empty() ? extra.remove_prefix(piece.size())
                      : queue_->consume(buffers_.pool, piece.size());
    }
  }

  /// The peer has `handshake_timeout` to let us send, however many messages it draws that out over.
  void start_waiting(Stage why) noexcept {
    stage = why;
    input_due = std::min(input_due, unless_off(core_.read_clock(), timeout()));
  }
  /// The peer could not answer what we were late to say. We speak at most three times in a
  /// handshake, so this cannot keep one going.
  void allow_for_our_delay() noexcept {
    const TimePoint now = core_.read_clock();
    if (now >= input_due || core_.meter().longest_absence(now) > timeout() / 8)
      input_due = unless_off(now, timeout());
  }
  [[nodiscard]] Duration timeout() const noexcept {
    return engine_.profiles().main->settings.handshake_timeout;
  }
  void stop_waiting() noexcept {
    stage = Stage::open;
    input_due = TimePoint::max();
  }

  void finish() noexcept override {
    if (!std::exchange(finished_, true) && !fault) finishing = true;
  }

  void end(bool cut) noexcept override {
    if (alerted_ && wire.empty()) return;  // The alert shows the cut, and `close` does the rest.
    alerted_ = false;
    socket_->end(cut);
    // If the program has asked the socket for a reset, we must not announce a clean end.
    if (cut || !established() || finished_ || resets_on_close(socket_->fd())) return;
    finish();
    write({});
  }

  void close() noexcept override {
    place_.unlink();
    if (std::exchange(alerted_, false)) drains_.add(*socket_, buffers_);
  }

  void report(std::error_code error, const Address& peer,
              const ErrorLog::Handler& handler) override {
    const bool server = engine_.profiles().role == Role::server;
    // A caller that leaves without a word is a health check or a scan.
    if (server && !engine_.has_begun() &&
        (fault == code_of(Fault::left_in_handshake) || error == std::errc::connection_reset))
      return;
    if (server) ++core_.meter().stats().failed_handshakes;
    // Any stranger can fail a handshake, and must not be able to fill the log that way.
    const auto describe = [&] {
      return std::system_error(error, "handshake with " + to_string(peer));
    };
    core_.report(core_.errors().describe(describe), handler,
                 server ? ErrorLog::Unhandled::ignore : ErrorLog::Unhandled::print);
  }

  [[nodiscard]] bool holds_input() const noexcept override { return engine_.holds_input(); }
  [[nodiscard]] bool has_work() const noexcept override {
    return owes_hello() || fault || socket_->has_failed();
  }
  [[nodiscard]] bool owes_hello() const noexcept {
    return engine_.profiles().role != Role::server && !engine_.has_begun();
  }

  Core& core_;
  IoBuffers& buffers_;
  Plaintext& plaintext_;
  HandshakeBudget& budget_;
  Drains& drains_;
  StreamSocket* socket_ = nullptr;
  OutputQueue* queue_ = nullptr;
  HandshakeBudget::Place place_;
  Engine engine_;
  bool finished_ = false;
  bool alerted_ = false;  // The engine has failed, and has told the peer why.
};

}  // namespace

std::unique_ptr<Layer> make_layer(std::shared_ptr<ProfileSource> source, Core& core,
                                  IoBuffers& buffers, std::string_view peer_name) {
  return std::make_unique<TlsLayer>(std::move(source), core, buffers, peer_name);
}

}  // namespace detail

std::optional<Info> info(const Connection& connection) {
  const auto* layer =
      dynamic_cast<const detail::TlsLayer*>(static_cast<const detail::Stream&>(connection).layer());
  if (layer == nullptr || !layer->established()) return std::nullopt;
  return layer->engine().info();
}

void start(Connection& connection, const Context& context, std::string_view name) {
  auto& stream = static_cast<detail::Stream&>(connection);
  if (stream.conduit() != nullptr)
    throw std::logic_error("tls::start: TLS needs a socket, and not a pipe");
  if (stream.layer() != nullptr)
    throw std::logic_error("tls::start: the connection has TLS already");
  stream.add_layer(*tickloop::detail::LayerFactory::of(context), name);
}

}  // namespace tickloop::tls
