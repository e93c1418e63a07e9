// The sockets that a coroutine connects or adopts, and the wait for those that it has dropped.
#include <tickloop/coro/serve.hpp>
#include <vector>

#include "coro/socket_state.hpp"
#include "loop/manual_time.hpp"
#include "net/adoption.hpp"

namespace tickloop::co::detail {

/// What owns the connection behind a `Socket` that is not a session's. The loop owns that in turn,
/// until the connection has closed, since that may be long after the `Socket` has gone.
class SocketOwner : public ListLink<SocketOwner> {
 public:
  struct All final : LoopListener {
    void on_close() noexcept override {
      while (SocketOwner* owner = owners.pop_front()) delete owner;
    }

    IntrusiveList<SocketOwner> owners;
  };

  explicit SocketOwner(Loop& loop) : all_(Core::of(loop).service<All>()) {}
  virtual ~SocketOwner() = default;
  [[nodiscard]] virtual Connection* connection() const noexcept = 0;

 protected:
  void leave_to_loop() noexcept { all_.owners.push_back(*this); }

 private:
  All& all_;
};

/// The client behind one `connect`.
class Connector final : public SocketOwner {
 public:
  Connector(Connect& operation, Fiber& fiber) : SocketOwner(fiber.loop()), operation_(&operation) {
    ClientOptions options = operation.client_options_;
    options.reconnect = false;
    client_ = Client(
        fiber.loop(), operation.addresses_.front(),
        {.on_open = [this, &fiber](Connection& connection) { take_socket(connection, fiber); },
         .on_close = [this](auto&&...) { delete this; },
         .on_error =
             [this, &fiber](const std::system_error& error) {
               hand_over(fiber).error_ = error;
               delete this;
             }},
        for_coroutines(operation.connection_options_), options);
    for (const Address& address : operation.addresses_.subspan(1)) client_.add_address(address);
    client_.connect();
    errand_.begin(fiber);
  }

  [[nodiscard]] Connection* connection() const noexcept override { return client_.connection(); }

 private:
  void take_socket(Connection& connection, Fiber& fiber) noexcept {
    Connect& waiting = hand_over(fiber);
    try {
      const SocketRef state = SocketState::attach(connection);
      waiting.socket_.emplace(state->send_socket());
      state->use_from(fiber);
    } catch (const std::bad_alloc&) {
      connection.abort();
      waiting.error_ = Core::of(fiber.loop()).errors().no_memory();
    }
  }

  Connect& hand_over(Fiber& fiber) noexcept {
    leave_to_loop();
    errand_.unlink();
    fiber.wake();
    operation_->connector_ = nullptr;
    return *operation_;
  }

  Connect* operation_;
  Client client_;
  Errand errand_;
};

Connect::Outcome Connect::poll(Fiber& fiber) {
  if (addresses_.empty()) throw std::invalid_argument("connect_any: there is no address");
  if (error_) throw OwnSocketError({CloseReason::error, *error_});
  if (socket_) return SocketState::receive(*socket_);
  if (connector_ == nullptr) connector_ = new Connector(*this, fiber);
  return std::nullopt;
}

void Connect::stop() noexcept { delete std::exchange(connector_, nullptr); }

namespace {

/// The set of one connection behind an `adopt`.
class Adopter final : public SocketOwner {
 public:
  Adopter(Loop& loop, const ConnectionOptions& options)
      : SocketOwner(loop),
        set_(new Set(loop, {.on_close = [this](auto&&...) { delete this; }}, options, false)) {}

  /// The stream has descriptors of its own, so the program's are closed last, once nothing can
  /// fail.
  Socket adopt(int fd, std::optional<int> output, Fiber& fiber) {
    auto& set = static_cast<Set&>(*set_);
    refuse_if_simulated(set.core(), std::max(fd, output.value_or(-1)), "adopt");
    const Ends ends = output ? Ends{fd, *output} : Ends::of(fd);
    stream_ = &adopt_ends(set, ends);
    const SocketRef state = SocketState::attach(*stream_);
    state->use_from(fiber);
    ends.close();
    leave_to_loop();
    return state->make_socket();
  }

 private:
  struct Set final : ConnectionSet {
    using ConnectionSet::ConnectionSet;
    void on_stream_ended() noexcept override {}
  };

  [[nodiscard]] Connection* connection() const noexcept override { return stream_; }

  ImplPtr set_;
  Stream* stream_ = nullptr;
};

}  // namespace

Adopt::Outcome Adopt::poll(Fiber& fiber) {
  if (fiber.must_pause()) return std::nullopt;
  if (options_.tls != nullptr)
    throw std::invalid_argument("adopt: for TLS, call tls::start on the socket's connection");
  auto adopter = std::make_unique<Adopter>(fiber.loop(), for_coroutines(options_));
  Socket socket = adopter->adopt(fd_, output_, fiber);
  static_cast<void>(adopter.release());  // The loop has it.
  return socket;
}

void run_job(Loop& loop, Job job) {
  const CoreRef core(Core::of(loop));
  core->clock().manual() ? core->service<ManualTime>().run() : loop.run();
  job.cancel();
  // Sockets that are dropped from here on are not waited for, or other jobs could keep us for ever.
  std::vector<ConnectionRef> dropped;
  for (const SocketOwner& owner : core->service<SocketOwner::All>().owners) {
    Connection* connection = owner.connection();
    if (connection != nullptr && connection->closing()) dropped.push_back(connection->ref());
  }
  // No event says that the peer has acknowledged everything, so we look between short runs.
  using std::chrono::milliseconds;
  for (Duration pause{}; !dropped.empty() && core.loop() != nullptr;) {
    const auto* stream = static_cast<Stream*>(dropped.back().get());
    if (stream == nullptr || (!stream->state().is_cut() && stream->has_delivered())) {
      dropped.pop_back();
    } else {
      if (!loop.run_for(pause)) return;
      pause = std::clamp<Duration>(2 * pause, milliseconds(1), milliseconds(16));
    }
  }
}

}  // namespace tickloop::co::detail
