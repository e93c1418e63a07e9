// A server's sessions.
#include <tickloop/coro/serve.hpp>
#include <tickloop/coro/timing.hpp>

#include "coro/socket_state.hpp"

namespace tickloop::co::detail {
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

  [[nodiscard]] bool serves(const tickloop::detail::HandleImpl* server) const noexcept {
    return set_ != nullptr && set_ == server;
  }

 private:
  void make_frame(Frame*& owner) override {
    maker_->make_frame(SocketState::receive(socket_), owner);
  }
  void destroy_arguments() noexcept override { socket_ = {}; }

  void on_ended(const std::exception_ptr& failure) override {
    const Finally done([this] { leave(); });
    try {
      if (failure) std::rethrow_exception(failure);
    } catch (const OwnSocketError& error) {
      report(error);
    } catch (const StartFailed& error) {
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

RefuseOwnSession::Outcome RefuseOwnSession::poll(Fiber& fiber) const {
  const auto* session = dynamic_cast<const SessionJob*>(&fiber.job());
  if (session == nullptr || !session->serves(server_.impl_.get())) return std::monostate();
  throw std::logic_error(
      "co::shutdown: a session of this server would wait for itself; call "
      "server.shutdown(grace, done) there");
}

Handlers session_handlers(std::shared_ptr<SessionMaker> maker, ErrorHandler on_error) {
  auto start_session = [maker = std::move(maker)](Connection& connection) {
    try {
      SocketRef state = SocketState::attach(connection);
      Socket socket = state->send_socket();
      (new SessionJob(maker, std::move(socket), std::move(state)))->start(*connection.loop());
    } catch (const std::bad_alloc&) {
      connection.abort();
      const ConnectionSet& set = static_cast<Stream&>(connection).owner();
      set.report(set.core().errors().no_memory());
    }
  };
  return {.on_open = std::move(start_session), .on_error = std::move(on_error)};
}

}  // namespace tickloop::co::detail
