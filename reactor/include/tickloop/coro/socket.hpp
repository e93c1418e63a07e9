// A connection for a coroutine to read and write.
#pragma once

#include <concepts>
#include <system_error>
#include <tickloop/coro/async.hpp>
#include <tickloop/coro/detail/socket_operations.hpp>
#include <tickloop/net/client.hpp>
#include <vector>

namespace tickloop::co {

/// A connection has failed, or could not be made. A peer that finishes in the middle of a message
/// gives `CloseReason::peer_closed` with `std::errc::bad_message`.
class SocketError : public std::system_error {
 public:
  SocketError(CloseReason reason, const std::system_error& cause) noexcept
      : std::system_error(cause), reason_(reason) {}

  /// Why the connection ended.
  [[nodiscard]] CloseReason reason() const noexcept { return reason_; }

 private:
  CloseReason reason_;
};

/// It is a `Connection` underneath, so the connection's options all apply. A read or a write that
/// is cancelled has had no effect. Reads give what came before a failure, and then throw
/// `SocketError`. It moves and does not copy; an operation on one that has been moved from throws
/// `std::logic_error`.
class Socket {
 public:
  /// An inert socket, as one is after a move.
  Socket() noexcept = default;
  Socket(Socket&&) noexcept = default;
  /// Takes over the other socket, and drops the one that it had.
  Socket& operator=(Socket&& other) noexcept {
    Socket taken(std::move(other));
    std::swap(state_, taken.state_);
    return *this;
  }
  /// Closes gracefully, in the background. If it is destroyed by a cancellation or an exception, it
  /// delivers its output and then resets the connection, so that the peer cannot take a cut stream
  /// for a whole one.
  ~Socket();

  // The next four give a `std::optional<std::string>`, which is empty at a clean end. Only the
  // peer's finishing is one: once this side has closed the connection, a read throws.

  /// All that has arrived, which is at least one byte.
  auto read_some() { return detail::Read<detail::TakeSome>(queues(), {}); }
  /// Exactly `count` bytes, which `max_input` must allow.
  auto read(std::size_t count) { return detail::Read<detail::TakeCount>(queues(), {count}); }
  /// One line, without its LF or CRLF.
  auto read_line() { return detail::Read<detail::TakeLine>(queues(), {}); }
  /// All before the next `delimiter`, which it takes too.
  auto read_until(std::string_view delimiter) {
    return detail::Read<detail::TakeUntil>(queues(), {delimiter});
  }

  /// Copies what has arrived and fits, and gives the count, which is zero at a clean end.
  auto read_into(std::span<char> buffer) { return detail::ReadInto(queues(), buffer); }

  /// Calls `std::optional<T> parser(Input&)` as bytes arrive, until it gives a value. The result is
  /// empty at a clean end. What the parser takes is gone, so one that takes nothing until it has a
  /// whole message is safe to cancel. The value must not point into the input.
  template <class Parser>
  auto read_with(Parser&& parser) {
    detail::refuse_unsafe_temporary<Parser>();
    static_assert(
        !std::is_same_v<detail::Parsed<Parser>, std::optional<std::string_view>>,
        "a view would not outlive the read: have the parser return std::optional<std::string>");
    return detail::Read<Parser>(queues(), std::forward<Parser>(parser));
  }

  /// Waits until the connection is not full, and then queues all of `bytes`. Throws `SocketError`
  /// if they are refused.
  auto write(std::string_view bytes) { return detail::Write(queues(), bytes); }
  /// Waits until the connection is not full. Throws `SocketError` if it takes no more output.
  auto wait_for_room() { return write({}); }
  /// Waits until the peer's machine has acknowledged all output, a Unix socket's peer has read it,
  /// or a pipe or a file has taken it. Throws `SocketError` if the connection fails first.
  auto flush() { return detail::Flush(queues()); }
  /// These three are `Connection`'s. They never wait, so only `max_output` bounds the queue.
  bool send(std::string_view bytes) noexcept {
    return connection() != nullptr && connection()->send(bytes);
  }
  bool send_shared(std::shared_ptr<const std::string> bytes) noexcept {
    return connection() != nullptr && connection()->send_shared(std::move(bytes));
  }
  bool send_file(int fd, std::uint64_t offset, std::size_t length) noexcept {
    return connection() != nullptr && connection()->send_file(fd, offset, length);
  }

  /// Waits until the option `heartbeat` says that one is due. Throws `SocketError` once the
  /// connection is closing, for whatever reason. If it is cancelled, a heartbeat that is due stays
  /// so.
  auto heartbeat() { return detail::Await(queues(), detail::Await::For::heartbeat); }
  /// Waits until the peer has finished sending, and takes none of the input. Throws `SocketError`
  /// if the connection fails or closes first. Past 64 KiB of unread input, the end is not seen.
  auto wait_for_end() { return detail::Await(queues(), detail::Await::For::end_of_input); }
  /// Waits until the connection is over, and does nothing to end it. Throws `SocketError` as soon
  /// as it is known that the end is not clean.
  auto wait_for_close() { return detail::Await(queues(), detail::Await::For::any_close); }

  /// Half closes: flushes, sends FIN, and keeps reading.
  void shutdown() noexcept {
    if (connection() != nullptr) connection()->shutdown();
  }
  /// Closes gracefully, and waits for the end. Throws `SocketError` unless all output has reached
  /// the kernel. If it is cancelled, the close goes on.
  auto close() { return detail::Await(queues(), detail::Await::For::our_close); }
  /// Drops what is queued, and resets the connection.
  void abort() noexcept {
    if (connection() != nullptr) connection()->abort();
  }

  /// The other end, or no address if the socket is inert.
  [[nodiscard]] const Address& peer() const noexcept;
  /// The connection underneath, or null once it has ended. It is never null when a session begins
  /// or `connect` returns.
  [[nodiscard]] Connection* connection() const noexcept;
  /// `Connection::hold`, or an empty `Hold` if the connection has ended.
  [[nodiscard]] Hold hold() const {
    return connection() != nullptr ? connection()->hold() : Hold();
  }

 private:
  friend detail::SocketState;
  explicit Socket(detail::SocketRef state) noexcept : state_(std::move(state)) {}

  [[nodiscard]] detail::SocketQueues& queues() const {
    if (state_.get() == nullptr)
      throw std::logic_error("the socket is inert: it has been moved from");
    return *state_.get();
  }

  detail::SocketRef state_;
  // If there are more than this when the socket is destroyed, an exception is destroying it.
  int exceptions_ = std::uncaught_exceptions();
};

namespace detail {

class Connector;

class [[nodiscard]] Connect final : public Operation<Socket> {
 public:
  Connect(std::span<const Address> addresses, const ConnectionOptions& connection_options,
          const ClientOptions& client_options) noexcept
      : addresses_(addresses),
        connection_options_(connection_options),
        client_options_(client_options) {}
  ~Connect() { stop(); }

  Outcome poll(Fiber& fiber);
  void stop() noexcept;

 private:
  friend Connector;

  std::span<const Address> addresses_;
  const ConnectionOptions& connection_options_;
  const ClientOptions& client_options_;
  Connector* connector_ = nullptr;  // This is set while the attempt is under way.
  Outcome socket_;
  std::optional<std::system_error> error_;
};

class [[nodiscard]] Adopt final : public Operation<Socket> {
 public:
  /// With no `output`, the one descriptor gives the directions.
  Adopt(int fd, std::optional<int> output, const ConnectionOptions& options) noexcept
      : fd_(fd), output_(output), options_(options) {}
  Outcome poll(Fiber& fiber);

 private:
  int fd_;
  std::optional<int> output_;
  ConnectionOptions options_;
};

}  // namespace detail

/// Makes one attempt over all the addresses of `address`, and gives the `Socket` or throws
/// `SocketError`. `gather` is on by default, and `reconnect` is ignored. Cancelling it drops the
/// attempt.
// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine that is spawned must own it.
inline Async<Socket> connect(Address address, ConnectionOptions connection_options = {},
                             ClientOptions client_options = {}) {
  co_return co_await detail::Connect({&address, 1}, connection_options, client_options);
}

/// The same over several addresses or names, as a `Client` tries them: in order, and the next
/// alongside if one is slow. Throws `std::invalid_argument` if there is none.
// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine that is spawned must own them.
inline Async<Socket> connect_any(std::vector<Address> addresses,
                                 ConnectionOptions connection_options = {},
                                 ClientOptions client_options = {}) {
  co_return co_await detail::Connect(addresses, connection_options, client_options);
}

/// These two give a `Socket` on a connected stream socket, a pipe, a terminal or a file, or on a
/// pair of them, as `Server::adopt` takes them, and throw what that does. For TLS, use
/// `tls::start`.
inline auto adopt(int fd, const ConnectionOptions& options = {}) noexcept {
  return detail::Adopt(fd, std::nullopt, options);
}
auto adopt(int input, std::convertible_to<int> auto&& output,
           const ConnectionOptions& options = {}) noexcept {
  return detail::Adopt(input, static_cast<int>(output), options);
}

}  // namespace tickloop::co
