// Makes one outgoing connection, and can keep it up.
//
//   Client client(loop, "example.com:7000", {.on_open = [](Connection& c) { c.send("hello\n"); }},
//                 {}, {.reconnect = true});
//   client.connect();
#pragma once

#include <tickloop/loop.hpp>
#include <tickloop/net/connection_options.hpp>
#include <tickloop/net/handlers.hpp>

namespace tickloop {

/// How a client connects. Fill in what you need with designated initialisers.
struct ClientOptions {
  /// The time allowed for the look-up, and then for each address. Zero is no limit.
  AnyDuration connect_timeout = std::chrono::seconds(10);
  /// Try again after a failed attempt or a lost connection, until `Client::close`.
  bool reconnect = false;
  /// The first delay before trying again. It doubles each time, and each wait is a random 50% to
  /// 100% of it, so that clients dropped together do not return together.
  AnyDuration first_delay = std::chrono::milliseconds(100);
  /// The longest delay.
  AnyDuration max_delay = std::chrono::seconds(30);
  /// A connection that lasts this long resets the delay to the first.
  AnyDuration reset_after = std::chrono::seconds(5);
  /// If no address has answered in this time, the next is tried alongside. A name's IPv6 and IPv4
  /// addresses take turns, and the first to connect wins. Zero tries all at once.
  AnyDuration attempt_delay = std::chrono::milliseconds(250);
};

/// An attempt looks the name up on another thread, and tries every address until one has opened.
/// Those whose last connections ended badly are tried last. It ends in `on_error`, or in `on_open`
/// and later `on_close`. Destroying the client closes its socket at once and runs no handler. It
/// moves and does not copy. Loop thread only.
class Client {
 public:
  /// An inert client, as one is after a move: its methods do nothing.
  Client() noexcept = default;
  /// A client that waits for `connect`. Throws `std::invalid_argument` for a bad address or option.
  [[nodiscard]] Client(Loop& loop, const Address& address, Handlers handlers,
                       const ConnectionOptions& connection_options = {},
                       const ClientOptions& client_options = {});

  /// Adds an address or a name to try after the others, from the next attempt on. Throws
  /// `std::invalid_argument` if it is empty, and `std::bad_alloc`.
  void add_address(const Address& address);
  /// Has `callback` called with each new socket and its target, before it connects, to bind it or
  /// to set options. If it throws `std::system_error`, that address has failed; any other exception
  /// also leaves `run`. It replaces an earlier callback, and may be empty. Throws `std::bad_alloc`.
  void before_connect(Callback<void(int fd, const Address& target)> callback);

  /// Starts an attempt on the next turn, or once a closing connection has closed. It does nothing
  /// while the client is connected, connecting or waiting to try again. Throws `std::bad_alloc`.
  void connect();
  /// Closes the connection gracefully, drops any attempt without a word, and stops reconnecting.
  void close() noexcept;

  /// The connection, from its `on_open` until its `on_close` begins; otherwise null.
  [[nodiscard]] Connection* connection() const noexcept;

 private:
  detail::ImplPtr impl_;
};

}  // namespace tickloop
