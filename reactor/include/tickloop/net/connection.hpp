// One open stream of bytes, over TCP, a Unix socket or pipes, and the two ways to find it again
// later.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tickloop/net/address.hpp>
#include <tickloop/time.hpp>
#include <type_traits>
#include <typeinfo>
#include <utility>

namespace tickloop {

class Connection;
class Loop;
namespace detail {
struct Anchor;
class Stream;
class Usage;

/// How much a hold asks for. The program's own holds ask for all. A coroutine's hold changes with
/// what the coroutine waits for.
enum class Grip : std::uint8_t {
  none,
  reply,  // The connection is in use.
  all,    // Its idle timeout is stopped too, and what is sent counts as a reply.
};
}  // namespace detail

/// A weak reference, from `Connection::ref`. Any thread may copy, compare, hash and destroy it;
/// only the loop's thread may follow it. One that is taken in its connection's `on_data` or
/// `on_end` promises a reply: the connection is in use until it or a copy is followed with `get`,
/// or all are destroyed. Never throws.
class ConnectionRef {
 public:
  /// Refers to nothing.
  ConnectionRef() noexcept = default;

  /// The connection, or null once its `on_close` has returned or its owner is destroyed.
  /// Loop thread only.
  [[nodiscard]] Connection* get() const noexcept;
  /// Whether `get` would give a connection. Loop thread only.
  explicit operator bool() const noexcept;

  /// References are equal if they came from one connection, even after it has closed.
  friend bool operator==(const ConnectionRef& a, const ConnectionRef& b) noexcept {
    return a.anchor_ == b.anchor_;
  }
  /// An order for maps. For one loop's connections, it and the hash are the same in every run.
  friend std::strong_ordering operator<=>(const ConnectionRef& a, const ConnectionRef& b) noexcept;

 private:
  friend detail::Usage;
  friend std::hash<ConnectionRef>;

  std::shared_ptr<detail::Anchor> anchor_;
};

/// While one exists, a reply is owed: neither the peer's finishing nor `Server::shutdown` closes
/// the connection, and its idle timeout is stopped. It does not prevent `close`, `abort`, a failure
/// or the end of a grace. Get one from `Connection::hold`, and destroy it once the reply is sent.
/// It moves and does not copy. Loop thread only. Never throws.
///
///     loop.after(2s, [reply = peer.hold()] { if (reply) reply.get()->send("done\n"); });
class Hold {
 public:
  /// Holds nothing, as after a move.
  Hold() noexcept = default;
  Hold(Hold&& other) noexcept = default;
  /// Takes over the other hold, and lets go of the one that it had.
  Hold& operator=(Hold&& other) noexcept {
    Hold taken(std::move(other));
    std::swap(ref_, taken.ref_);
    std::swap(grip_, taken.grip_);
    return *this;
  }
  ~Hold();

  /// The connection, or null once its `on_close` has returned or its owner is destroyed.
  [[nodiscard]] Connection* get() const noexcept { return ref_.get(); }
  /// Whether `get` would give a connection.
  explicit operator bool() const noexcept { return static_cast<bool>(ref_); }

 private:
  friend detail::Usage;

  ConnectionRef ref_;
  detail::Grip grip_ = detail::Grip::none;
};

/// Its `Server` or `Client` owns it, and it is valid until its `on_close` returns. To find it from
/// a later callback, keep a `hold` or its `ref`. No method runs a handler, so a broadcast loop is
/// safe, and a failure arrives later through `on_close`. Loop thread only.
class Connection {
 public:
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// Writes what the kernel will take now, and queues a copy of the rest. The write may wait to be
  /// joined by others; see the option `gather`. False, once the connection is shut down,
  /// closing or broken. A byte that it accepts reaches the kernel, or else `on_close` says why not.
  virtual bool send(std::string_view bytes) noexcept = 0;
  /// The same, but what must wait is held by reference, so any number of connections can share one
  /// copy. The string must not change while they hold it, and its deleter must not call the
  /// library. Null counts as no bytes.
  virtual bool send_shared(std::shared_ptr<const std::string> bytes) noexcept = 0;
  /// The same for `length` bytes of a file, from `offset`, which count in `queued`, but take no
  /// memory unless eight parts are waiting already. It neither moves `fd`'s position nor needs `fd`
  /// afterwards, and the bytes must not change until the peer has them. If they cannot all be read,
  /// the connection fails.
  virtual bool send_file(int fd, std::uint64_t offset, std::size_t length) noexcept = 0;
  /// Half closes: flushes, sends FIN, and keeps reading. It closes once the peer finishes too.
  virtual void shutdown() noexcept = 0;
  /// Flushes, sends FIN, and discards input until the peer finishes. It gives up when the peer has
  /// taken nothing for `linger`, or has acknowledged everything and then been silent for a second.
  /// Like `abort`, it empties the `Input` of a running `on_data`, so no
  /// later message is acted on.
  virtual void close() noexcept = 0;
  /// Drops what is queued, and resets the connection. A Unix socket or a pipe has no reset: its
  /// peer may see an ordinary end.
  virtual void abort() noexcept = 0;

  /// Stops reading, and with it the idle timeout. A reset still closes the connection: at once, or
  /// if there is unread input, after `resume` or `linger`, whichever is first.
  virtual void pause() noexcept = 0;
  /// Reads again, after giving `on_data` any input that it left.
  virtual void resume() noexcept = 0;

  /// The bytes that `send` accepted and the kernel has not.
  [[nodiscard]] virtual std::size_t queued() const noexcept = 0;
  /// Whether to stop sending, so that `while (!full()) send(chunk)` always ends. It is true once
  /// the queue has passed `high_water`, or a turn's writes have passed that by 4 MiB; `on_drain`
  /// then follows, unless the connection closes first. It is also true once a `send` has been
  /// refused.
  [[nodiscard]] virtual bool full() const noexcept = 0;
  /// Whether it has been closed or aborted, or has failed: only `on_close` is left to wait for.
  [[nodiscard]] virtual bool closing() const noexcept = 0;
  /// The other end. For a pipe, a terminal or a file, this and the next are no address.
  [[nodiscard]] virtual const Address& peer() const noexcept = 0;
  /// Our end. It asks the kernel, so it throws `std::system_error` and `std::bad_alloc`.
  [[nodiscard]] virtual Address local() const = 0;
  /// The connection's loop, or null if that has been destroyed.
  [[nodiscard]] virtual Loop* loop() const noexcept = 0;
  /// The socket, for setting options. Do not read, write or close it.
  [[nodiscard]] virtual int fd() const noexcept = 0;
  /// A weak reference. Throws `std::bad_alloc`.
  [[nodiscard]] virtual ConnectionRef ref() = 0;
  /// Keeps the connection open for a reply that is not ready yet. Throws `std::bad_alloc`.
  [[nodiscard("destroying the Hold lets the connection go")]] virtual Hold hold() = 0;

  /// Overrides the option for this connection, counting from now. Zero is off.
  /// Throws `std::invalid_argument` if it is negative.
  virtual void set_idle_timeout(AnyDuration timeout) = 0;
  /// Overrides the option for this connection. Zero is off.
  /// Throws `std::invalid_argument` if it is negative.
  virtual void set_heartbeat(AnyDuration interval) = 0;
  /// Overrides the option for this connection.
  virtual void set_idle_counts_sends(bool counts) noexcept = 0;

  /// Gives the connection a `T` of yours, in place of any that it had. It lives until `on_close`
  /// returns. Throws `std::bad_alloc`, and what the constructor throws.
  template <class T, class... Args>
  T& emplace_state(Args&&... args) {
    auto fresh = std::make_unique<StateOf<T>>(std::in_place, std::forward<Args>(args)...);
    T& value = fresh->value;
    user_state_ = std::move(fresh);
    return value;
  }

  /// The connection's `T`, default-constructed on first use. Throws `std::logic_error` if its state
  /// is of another type, or if it has none and `T` cannot be default-constructed.
  template <class T>
  [[nodiscard]] T& state() {
    if (State* state = user_state_.get()) {
      if (typeid(*state) == typeid(StateOf<T>)) return static_cast<StateOf<T>*>(state)->value;
      throw std::logic_error("the connection's state is of another type");
    }
    if constexpr (std::is_default_constructible_v<T>) return emplace_state<T>();
    throw std::logic_error("the connection has no state: call emplace_state first");
  }

 private:
  friend detail::Stream;

  struct State {
    virtual ~State() = default;
  };

  template <class T>
  struct StateOf final : State {
    template <class... Args>
    explicit StateOf(std::in_place_t /*tag*/, Args&&... args)
        : value(make(std::forward<Args>(args)...)) {}

    template <class... Args>
    static T make(Args&&... args) {
      if constexpr (std::is_aggregate_v<T>) {
        return T{std::forward<Args>(args)...};
      } else {
        return T(std::forward<Args>(args)...);
      }
    }

    T value;
  };

  Connection() = default;
  virtual ~Connection() = default;

  std::unique_ptr<State> user_state_;
};

}  // namespace tickloop

template <>
struct std::hash<tickloop::ConnectionRef> {
  std::size_t operator()(const tickloop::ConnectionRef& ref) const noexcept;
};
