// The things measured. Each library implements these in its own file, the fastest way it documents.
#pragma once

#include <memory>
#include <span>

#include "bench.hpp"

namespace bench {

struct Op {
  std::uint32_t timer;
  std::uint32_t microseconds;  // from the time of the batch

  [[nodiscard]] Duration delay() const { return std::chrono::microseconds(microseconds); }
};

/// An array of timers. Calls take batches, so that the virtual call is not measured.
class Timers {
 public:
  virtual ~Timers() = default;

  virtual void start(std::span<const Op> ops) = 0;
  /// For timers that are running.
  virtual void push_back(std::span<const Op> ops) { start(ops); }
  virtual void stop(std::span<const Op> ops) = 0;
  /// One turn or step, without waiting. True if another is needed before it may sleep.
  virtual bool step() = 0;
  /// Says that every delay from now on is this one, which libevent can make use of.
  virtual void expect_only(Duration /*delay*/) {}

  std::size_t fired = 0;
};

/// A real loop with one timer, and descriptors to watch.
class EventLoop {
 public:
  virtual ~EventLoop() = default;

  /// Runs the loop until a timer of `delay` has called `fired`.
  virtual void wait(Duration delay, const std::function<void()>& fired) = 0;
  virtual void watch(int fd, std::function<void()>& readable) = 0;
  /// Adds a timer that counts its runs in `repeats`, and may be `slack` late if the library can
  /// make use of that. Only the loops that are measured among other timers implement it.
  virtual void repeat(TimePoint /*first*/, Duration /*period*/, Duration /*slack*/) {
    require(false, "this loop has no background timers");
  }

  std::size_t repeats = 0;
};

/// Serves the connected sockets that it is given, and closes them.
class SocketServer {
 public:
  virtual ~SocketServer() = default;

  virtual void adopt(int fd) = 0;
  /// One turn, without waiting.
  virtual void poll() = 0;
};

/// A server that sends the same messages to all its sockets.
class Publisher : public SocketServer {
 public:
  /// Runs one turn, in which a callback publishes `message` to every socket, `count` times over.
  virtual void publish(const std::shared_ptr<const std::string>& message, int count) = 0;
  /// The bytes that have been published and that the kernel has not taken, over all the sockets.
  [[nodiscard]] virtual std::size_t queued() = 0;
};

/// Which end of a short connection closes first, once the reply has been sent.
enum class Closer { server, client };

/// Listens on loopback, with TCP_NODELAY, and echoes one request on each connection.
class ShortServer {
 public:
  virtual ~ShortServer() = default;

  [[nodiscard]] virtual std::uint16_t port() const = 0;
  /// One turn, without waiting.
  virtual void poll() = 0;
  /// The connections that it has accepted and not yet released.
  [[nodiscard]] virtual std::size_t size() const = 0;
};

/// Whether a datagram server sends each datagram back.
enum class Replies { none, each };

/// Receives datagrams on loopback.
class DatagramServer {
 public:
  virtual ~DatagramServer() = default;

  [[nodiscard]] virtual std::uint16_t port() const = 0;
  /// One turn, without waiting.
  virtual void poll() = 0;

  std::size_t received = 0;
};

/// The size of one request to an echo server, and of one piece of a bulk stream.
constexpr std::size_t request_size = 64;
constexpr std::size_t piece_size = 65536;
/// The datagrams in a burst.
constexpr std::size_t burst_size = 32;

struct Library {
  std::unique_ptr<Timers> (*timers)(std::size_t count);
  std::unique_ptr<EventLoop> (*loop)();
  std::unique_ptr<SocketServer> (*echo)();
};

template <class Base, class Kind, class... Args>
std::unique_ptr<Base> make(Args... args) {
  return std::make_unique<Kind>(args...);
}

extern const Library ours, libev, libuv, libevent, asio_library;

// An `echo` returns whatever it has read with one send. A `responder` makes a send for each
// request. A `source` sends pieces without end, as fast as its sockets take them.
std::unique_ptr<SocketServer> epoll_echo();
std::unique_ptr<SocketServer> epoll_source();
std::unique_ptr<SocketServer> libevent_responder();
std::unique_ptr<Publisher> libevent_publisher();
std::unique_ptr<ShortServer> libuv_short_server(Closer closer);
std::unique_ptr<ShortServer> asio_short_server(Closer closer);
std::unique_ptr<DatagramServer> epoll_datagram_server(Replies replies);
std::unique_ptr<DatagramServer> libuv_datagram_server(Replies replies);
/// This one replies with `uv_udp_send`, which queues and uses sendmmsg, and not `uv_udp_try_send`.
std::unique_ptr<DatagramServer> libuv_queueing_datagram_server(Replies replies);

// These are ours.
/// With `unset` a server has no option set at all. With `on` it also keeps an idle timeout.
enum class Gather { unset, on };
enum class Sending { copies, shared };
std::unique_ptr<SocketServer> our_echo(Gather gather);
std::unique_ptr<SocketServer> our_responder(Gather gather);
std::unique_ptr<SocketServer> our_source(Gather gather);
std::unique_ptr<Publisher> our_publisher(Gather gather, Sending sending);
std::unique_ptr<ShortServer> our_short_server(Gather gather, Closer closer);
std::unique_ptr<DatagramServer> our_datagram_server(Gather gather, Replies replies);

struct TimerSubject {
  std::string name;
  std::unique_ptr<Timers> (*create)(std::size_t count);
};

/// tickloop::Timer, the peers, and then the bare queues.
const std::vector<TimerSubject>& timer_subjects();

}  // namespace bench
