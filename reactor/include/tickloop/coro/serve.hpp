// A server that runs a coroutine for each connection.
#pragma once

#include <memory>
#include <tickloop/coro/job.hpp>
#include <tickloop/coro/pending.hpp>
#include <tickloop/coro/socket.hpp>
#include <tickloop/net/server.hpp>

namespace tickloop::co {
namespace detail {

class SessionMaker {
 public:
  virtual ~SessionMaker() = default;
  virtual void make_frame(Socket&& socket, Frame*& owner) = 0;
};

template <class F>
class SessionMakerOf final : public SessionMaker {
 public:
  explicit SessionMakerOf(F f) : f_(std::move(f)) { spawned_result<F, Socket>(); }
  void make_frame(Socket&& socket, Frame*& owner) override {
    move_frame(std::invoke(f_, std::move(socket)), owner);
  }

 private:
  F f_;
};

using ErrorHandler = decltype(Handlers::on_error);

/// Each session holds a share of `maker`, since it may destroy its own server.
Handlers session_handlers(std::shared_ptr<SessionMaker> maker, ErrorHandler on_error);

template <class F>
Handlers handlers_for(F session, ErrorHandler on_error) {
  return session_handlers(std::make_shared<SessionMakerOf<F>>(std::move(session)),
                          std::move(on_error));
}

/// Throws `std::logic_error` in one of the server's own sessions.
class [[nodiscard]] RefuseOwnSession final : public Operation<void> {
 public:
  explicit RefuseOwnSession(const Server& server) noexcept : server_(server) {}
  Outcome poll(Fiber& fiber) const;

 private:
  const Server& server_;
};

/// `options`, with the defaults that suit a coroutine.
ConnectionOptions for_coroutines(ConnectionOptions options) noexcept;

}  // namespace detail

/// A `Server` that runs the coroutine `session(Socket)` for each connection. A `SocketError`, a
/// `std::bad_alloc` or a `TimedOut` that leaves a session ends only that one, and any other
/// exception also leaves the loop's `run`. A session counts in `size`, `max_connections` and
/// `shutdown`'s `done` until it has ended. It keeps its connection in use, except while all that it
/// waits for is the next request. The end of the grace cancels it, and so does destroying the
/// server. By default `gather` is on, and `pause_when_full` is off, since `write` waits. `on_error`
/// is called when an accept or a TLS handshake fails, or a session does not catch the failure of
/// its `connect`, of a `Process` or of an allocation. Throws what `Server`'s constructor
/// does.
template <class F>
[[nodiscard]] Server serve(Loop& loop, const Address& address, F session,
                           const ConnectionOptions& connection_options = {},
                           const ServerOptions& server_options = {},
                           Callback<void(const std::system_error&)> on_error = {}) {
  return {loop, address, detail::handlers_for(std::move(session), std::move(on_error)),
          detail::for_coroutines(connection_options), server_options};
}

/// The same on a socket that is listening already, as `Server::from_listener` takes it.
template <class F>
[[nodiscard]] Server serve_listener(Loop& loop, int fd, F session,
                                    const ConnectionOptions& connection_options = {},
                                    const ServerOptions& server_options = {},
                                    Callback<void(const std::system_error&)> on_error = {}) {
  return Server::from_listener(loop, fd,
                               detail::handlers_for(std::move(session), std::move(on_error)),
                               detail::for_coroutines(connection_options), server_options);
}

/// Calls `Server::shutdown`, and waits until that is done or the server is destroyed. Cancelling it
/// leaves the shutdown to go on. In one of the server's own sessions, which would wait for itself,
/// it throws `std::logic_error`.
inline Async<> shutdown(Server& server, AnyDuration grace) {
  co_await detail::RefuseOwnSession(server);
  Pending<> done(co_await this_loop());
  server.shutdown(grace, [completer = done.completer()] { completer.set(); });
  try {
    co_await done.wait();
  } catch (const std::future_error&) {
    // A server that is inert or has been destroyed drops the task, and has nothing left to wait
    // for.
  }
}

}  // namespace tickloop::co
