// Accepts connections, and owns them.
//
//   Server server(loop, "127.0.0.1:7000",
//                 {.on_data = [](Connection& peer, Input& in) { peer.send(in.take_all()); }},
//                 {.idle_timeout = 30s});
#pragma once

#include <cstddef>
#include <tickloop/loop.hpp>
#include <tickloop/net/connection_options.hpp>
#include <tickloop/net/handlers.hpp>

namespace tickloop {

namespace co::detail {
class RefuseOwnSession;
}  // namespace co::detail

/// How a server listens. Fill in what you need with designated initialisers.
struct ServerOptions {
  /// The connections that the kernel may hold until they are accepted.
  int backlog = 4096;
  /// While this many are open, newcomers wait in the backlog. Zero is no limit.
  std::size_t max_connections = 0;
  /// Sets SO_REUSEPORT, so that a loop on each thread can listen on one port. IP only.
  bool reuse_port = false;
  /// Keeps an IPv6 listener from taking IPv4 connections too.
  bool ipv6_only = false;
  /// Removes a Unix socket's file first, if a dead process left it behind.
  bool remove_stale = false;
  /// The permissions of a Unix socket's file, such as 0660, in force before anyone can connect.
  /// Zero leaves them to the umask.
  unsigned file_mode = 0;
};

/// If descriptors run out, it reports that to `on_error`, and tries again every 100 ms.
/// Destroying it closes every socket at once, with a reset where a reply is unfinished, and runs no
/// handler; `shutdown` is the graceful way. It moves and does not copy. Loop thread only.
class Server {
 public:
  /// An inert server, as one is after a move: it has no address and no connections.
  Server() noexcept = default;
  /// Listens on `address`. A name is looked up here, blocking, and only its first address is used.
  /// Throws `std::system_error`, and `std::invalid_argument` for a bad address or option.
  [[nodiscard]] Server(Loop& loop, const Address& address, Handlers handlers,
                       const ConnectionOptions& connection_options = {},
                       const ServerOptions& server_options = {});

  /// A server that does not listen, for descriptors given to `adopt`. Throws
  /// `std::invalid_argument` for a bad option.
  [[nodiscard]] static Server without_listener(Loop& loop, Handlers handlers,
                                               const ConnectionOptions& connection_options = {});

  /// Takes over a socket that is listening already, from systemd or from a predecessor, and makes
  /// it non-blocking. Of the server's options only `max_connections` applies. Throws
  /// `std::system_error` if `fd` is no listening stream socket, and `std::invalid_argument` for a
  /// bad option. The descriptor is then still yours.
  [[nodiscard]] static Server from_listener(Loop& loop, int fd, Handlers handlers,
                                            const ConnectionOptions& connection_options = {},
                                            const ServerOptions& server_options = {});
  /// Lends the listener, to pass to a successor; it is -1 if there is none. It stays the server's,
  /// and is closed on exec. From now on `stop_listening` leaves waiting callers for the successor.
  [[nodiscard]] int listener_fd() const noexcept;

  /// Where it listens, with the real port if it was given zero.
  [[nodiscard]] Address address() const noexcept;
  /// The connections that it owns, closing ones included, and those that `stop_listening` took on.
  [[nodiscard]] std::size_t size() const noexcept;
  /// Calls `visit` for each connection between its `on_open` and its `on_close`. The visitor may
  /// make any call. Throws what it throws.
  void for_each(const Callback<void(Connection&)>& visit);

  /// Takes over a connected stream socket, and makes it non-blocking; or a pipe, a terminal or a
  /// file, as the next call does, in the directions for which it is open. `on_open` follows on the
  /// next turn. Throws `std::system_error`, or `std::logic_error` if the server is inert or shut
  /// down, the descriptor is watched already, or it is no socket and the server has TLS. The
  /// descriptor is then still yours.
  Connection& adopt(int fd);
  /// Makes one connection of two descriptors of any kind, such as `STDIN_FILENO` and
  /// `STDOUT_FILENO`. Either may be -1. It takes them over, except that the standard three stay
  /// open, and it makes no shared file non-blocking. `send_timeout` and `linger` do not hurry the
  /// output's reader, and destroying it blocks until standard output or error has taken the queue.
  /// Throws as the last call does.
  Connection& adopt(int input, int output);

  /// Closes the listener for good, and leaves the connections to finish their work. Callers that
  /// are waiting in the backlog are served too, unless the listener has been lent.
  void stop_listening() noexcept;

  /// Stops listening, and closes each connection as soon as it is not in use. Callers in the
  /// backlog are served too, unless another process may share the listener. In the last tenth of
  /// `grace`, one that has been sent anything meanwhile gets no more input, so that the requests
  /// under way can be answered. Whatever is unfinished after `grace` is reset. `done` runs after
  /// the last `on_close`. Calling it again may shorten the time, and each `done` runs. An inert
  /// server has no loop to run `done` on, and drops it. Throws `std::bad_alloc`.
  void shutdown(AnyDuration grace, Task done = {});

 private:
  friend co::detail::RefuseOwnSession;

  detail::ImplPtr impl_;
};

}  // namespace tickloop
