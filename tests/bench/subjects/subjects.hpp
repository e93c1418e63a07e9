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
};

/// Echoes on the connected sockets that it is given, and closes them.
class EchoServer {
 public:
  virtual ~EchoServer() = default;

  virtual void adopt(int fd) = 0;
  /// One turn, without waiting.
  virtual void poll() = 0;
};

struct Library {
  std::unique_ptr<Timers> (*timers)(std::size_t count);
  std::unique_ptr<EventLoop> (*loop)();
  std::unique_ptr<EchoServer> (*echo)();
};

template <class Base, class Kind, class... Args>
std::unique_ptr<Base> make(Args... args) {
  return std::make_unique<Kind>(args...);
}

extern const Library ours, libev, libuv, libevent, asio_library;

struct TimerSubject {
  std::string name;
  std::unique_ptr<Timers> (*create)(std::size_t count);
};

/// tickloop::Timer, the peers, and then the bare queues.
const std::vector<TimerSubject>& timer_subjects();

}  // namespace bench
