// The timeouts and limits of a server's or client's connections.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <tickloop/time.hpp>

namespace tickloop {

namespace detail {
class LayerFactory;
}  // namespace detail

/// What the option `tls` points to, so that this header need not know TLS. Make a `tls::Context`.
class Encryption {
 protected:
  explicit Encryption(std::shared_ptr<detail::LayerFactory> factory) noexcept
      : factory_(std::move(factory)) {}
  // There is no move, so that a context is never empty.
  Encryption(const Encryption&) = default;
  Encryption& operator=(const Encryption&) = default;
  ~Encryption() = default;

 private:
  friend detail::LayerFactory;

  std::shared_ptr<detail::LayerFactory> factory_;
};

/// Fill in what you need with designated initialisers. No duration may be negative.
struct ConnectionOptions {
  /// Closes a peer that has sent nothing for this long; zero is off. It spares one whose bytes are
  /// waiting unread, one that you paused or hold, and one that has taken any of a backlog of output
  /// within three timeouts. Once the peer has finished sending, it counts from your last `send`.
  AnyDuration idle_timeout{};
  /// Runs `on_heartbeat` when either direction has been silent for this long; zero is off.
  AnyDuration heartbeat{};
  /// Closes a peer that has taken nothing from a non-empty queue for this long; zero is off.
  AnyDuration send_timeout = std::chrono::seconds(60);
  /// How long `close` waits for the peer to take more output, and how long a peer that has finished
  /// is kept for a reply that has no `Hold`. It counts afresh from each sign of progress. Zero is
  /// no time at all.
  AnyDuration linger = std::chrono::seconds(30);
  /// The most that `on_data` may leave untaken, and so the longest message. Zero is no limit.
  std::size_t max_input = std::size_t{1} << 20U;
  /// Past this many queued bytes, the connection is `full` until the queue empties.
  std::size_t high_water = std::size_t{256} << 10U;
  /// The most that the queue may hold. Zero is no limit.
  std::size_t max_output = std::size_t{64} << 20U;
  /// Whether to stop reading while `full`. By default a server does and a client does not: if both
  /// ends did, they could deadlock.
  std::optional<bool> pause_when_full{};
  /// Sets TCP_NODELAY.
  bool no_delay = true;
  /// True has all that a connection is sent during one step of the loop go out in one system call,
  /// and false has each `send` write at once. Unset, a `send` waits only while its own `on_data`
  /// still has input to take, and goes when that returns. A `send` of 32 KiB or more, or one made
  /// while the loop is not running, always writes at once.
  std::optional<bool> gather{};
  /// Whether your own sends, heartbeats aside, also put off `idle_timeout`, for as long as the peer
  /// acknowledges them. Set it for downloads, feeds and proxies, where the peer only reads.
  bool idle_counts_sends = false;
  /// Ends a TCP connection with an error once the peer's machine has answered nothing for about
  /// this long, neither probes nor output. A peer that is only silent, or has no room, stays. Zero
  /// is off. It takes up to four minutes for a peer that has long had no room, which the kernel
  /// seldom probes. Before Linux 6.7 it takes a quarter of an hour if only our direction is cut.
  AnyDuration keepalive = std::chrono::minutes(2);
  /// Lets timeouts and heartbeats come up to this much late, so that many share one wake-up.
  AnyDuration timer_slack{};
  /// A `tls::Context`, to encrypt the connections with. The server or client takes its own share,
  /// so the context need only outlive the call.
  const Encryption* tls = nullptr;
};

}  // namespace tickloop
