// A coroutine's socket and its operations, and the two ways to get one.
#include <tickloop/coro/serve.hpp>
#include <tickloop/coro/timing.hpp>
#include <vector>

#include "coro/socket_state.hpp"
#include "loop/manual_time.hpp"
#include "sys/errors.hpp"

namespace tickloop::co {

Socket::~Socket() {
  if (connection() == nullptr) return;
  const bool cut_short =
      detail::AbnormalExit::under_way || std::uncaught_exceptions() > exceptions_;
  state_->drop(cut_short);
}

const Address& Socket::peer() const noexcept {
  static const Address none;
  return state_.get() != nullptr ? state_->peer() : none;
}

Connection* Socket::connection() const noexcept {
  return state_.get() != nullptr ? state_->stream() : nullptr;
}

namespace detail {

SocketState* SocketRef::operator->() const noexcept { return static_cast<SocketState*>(state_); }

void SocketRef::destroy() noexcept { delete operator->(); }

bool poll_read(const SocketRef& socket, InputParser& parser, Place& place, Errand& errand,
               Fiber& fiber) {
  socket->use_from(fiber);
  const bool done = place.has_turn() && socket->try_read(parser);
  // Beside other work, as in a proxy, there is no telling when an answer begins or ends.
  socket->set_answering(done && fiber.attends_only_to(*socket.operator->(), errand));
  if (done) return true;
  place.wait(fiber);
  errand.begin(fiber, socket.operator->());
  return false;
}

std::string_view waiting_input(const SocketRef& socket) noexcept { return socket->input(); }

Write::Outcome Write::poll(Fiber& fiber) {
  state->use_from(fiber);
  if (!place.has_turn() || state->is_full() || pauses(fiber)) return place.wait(fiber);
  state->write(bytes_);
  return std::monostate();
}

Heartbeat::Outcome Heartbeat::poll(Fiber& fiber) {
  if (state->try_take_heartbeat()) return std::monostate();
  return place.wait(fiber);
}

Close::Outcome Close::poll(Fiber& fiber) {
  if (state->try_close()) return std::monostate();
  return place.wait(fiber);
}

ConnectionOptions for_coroutines(ConnectionOptions options) noexcept {
  options.gather = options.gather.value_or(true);
  options.pause_when_full = options.pause_when_full.value_or(false);
  return options;
}

/// The client behind one `connect`. Once it has connected the loop owns it, until the connection
/// has closed, since that may be long after the `Socket` has gone.
class Connector final : public ListLink<Connector> {
 public:
  /// The service that owns those which have connected.
  struct Connected final : LoopListener {
    void on_close() noexcept override {
      while (Connector* connector = connectors.pop_front()) delete connector;
    }

    IntrusiveList<Connector> connectors;
  };

  Connector(Connect& operation, Fiber& fiber)
      : owner_(Core::of(fiber.loop()).service<Connected>()), operation_(&operation) {
    ClientOptions options = operation.client_options_;
    options.reconnect = false;
    client_ = Client(
        fiber.loop(), operation.address_,
        {.on_open = [this, &fiber](Connection& connection) { take_socket(connection, fiber); },
         .on_close = [this](auto&&...) { delete this; },
         .on_error =
             [this, &fiber](const std::system_error& error) {
               hand_over(fiber).error_ = error;
               delete this;
             }},
        for_coroutines(operation.connection_options_), options);
    client_.connect();
    errand_.begin(fiber);
  }

  [[nodiscard]] Connection* connection() const noexcept { return client_.connection(); }

 private:
  void take_socket(Connection& connection, Fiber& fiber) noexcept {
    Connect& waiting = hand_over(fiber);
    try {
      const SocketRef state = SocketState::attach(connection);
      waiting.socket_.emplace(state->make_socket());
      state->use_from(fiber);
    } catch (const std::bad_alloc&) {
      connection.abort();
      waiting.error_ = Core::of(fiber.loop()).errors().no_memory();
    }
  }

  Connect& hand_over(Fiber& fiber) noexcept {
    owner_.connectors.push_back(*this);
    errand_.unlink();
    fiber.wake();
    operation_->connector_ = nullptr;
    return *operation_;
  }

  Connected& owner_;
  Connect* operation_;
  Client client_;
  Errand errand_;
};

namespace {

/// A session's failure to connect is no fault of its peer's, so `serve` must be able to tell.
struct ConnectFailed : SocketError {
  using SocketError::SocketError;
};

}  // namespace

Connect::Outcome Connect::poll(Fiber& fiber) {
  if (error_) throw ConnectFailed(CloseReason::error, *error_);
  if (!socket_ && connector_ == nullptr) connector_ = new Connector(*this, fiber);
  return std::move(socket_);
}

void Connect::stop() noexcept { delete std::exchange(connector_, nullptr); }

void run_job(Loop& loop, Job job) {
  const CoreRef core(Core::of(loop));
  core->clock().manual() ? core->service<ManualTime>().run() : loop.run();
  job.cancel();
  // Sockets that are dropped from here on are not waited for, or other jobs could keep us for ever.
  std::vector<ConnectionRef> dropped;
  for (const Connector& connector : core->service<Connector::Connected>().connectors) {
    Connection* connection = connector.connection();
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

namespace {

/// One session of a server. It deletes itself when it ends.
class SessionJob final : public JobState, private Session {
 public:
  SessionJob(std::shared_ptr<SessionMaker> maker, Socket socket, SocketRef state)
      : maker_(std::move(maker)),
        socket_(std::move(socket)),
        state_(std::move(state)),
        set_(&state_->server()) {
    state_->session = this;
    set_->add_session(*this);
  }

  void start(Loop& loop) noexcept {
    launch(loop);
    state_->use_from(*this);
  }

 private:
  void make_frame(Frame*& owner) override { maker_->make_frame(std::move(socket_), owner); }
  void destroy_arguments() noexcept override { socket_ = {}; }

  void on_ended(const std::exception_ptr& failure) override {
    const Finally done([this] { leave(); });
    try {
      if (failure) std::rethrow_exception(failure);
    } catch (const ConnectFailed& error) {
      report(error);
    } catch (const std::bad_alloc&) {
      // Ending the session has freed its memory, and the others can go on.
      if (set_ != nullptr) report(set_->core().errors().no_memory());
    } catch (const SocketError&) {
      // A peer's fault ends only its own session.
    } catch (const TimedOut&) {
      // So does its slowness.
    }
  }

  void report(const std::system_error& error) const {
    if (set_ == nullptr || !set_->has_loop()) return;
    const HandleImpl::KeepAlive keep_alive(*set_);
    set_->report(error);
  }

  void cancel_session() noexcept override { leave(); }

  void leave() noexcept {
    state_->session = nullptr;
    if (set_ != nullptr) std::exchange(set_, nullptr)->remove_session(*this);
    release();
  }

  std::shared_ptr<SessionMaker> maker_;
  Socket socket_;
  SocketRef state_;
  SessionSet* set_;
};

}  // namespace

Handlers session_handlers(std::shared_ptr<SessionMaker> maker, ErrorHandler on_error) {
  auto start_session = [maker = std::move(maker)](Connection& connection) {
    try {
      SocketRef state = SocketState::attach(connection);
      Socket socket = state->make_socket();
      (new SessionJob(maker, std::move(socket), std::move(state)))->start(*connection.loop());
    } catch (const std::bad_alloc&) {
      connection.abort();
      const ConnectionSet& set = static_cast<Stream&>(connection).owner();
      set.report(set.core().errors().no_memory());
    }
  };
  return {.on_open = std::move(start_session), .on_error = std::move(on_error)};
}

}  // namespace detail
}  // namespace tickloop::co
