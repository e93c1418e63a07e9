// The coroutines that are measured. tickloop and Asio each implement these in their own file.
#pragma once

#include "subjects/subjects.hpp"

namespace bench {

/// Does one operation `count` times, on a loop of its own. It runs `warm_up` more first, and calls
/// `mark` just before and just after those that count.
using Repeat = void (*)(int count, const std::function<void()>& mark);
/// This spans several turns of our loop, whose heap of timers allocates once, on its first use.
constexpr int warm_up = 10'000;
/// This many coroutines are spawned before the loop runs them.
constexpr int spawn_batch = 100;

struct CoroutineLibrary {
  /// Awaits a coroutine that returns at once.
  Repeat call;
  /// Sends a number over one channel, and gets it back from a second coroutine over another.
  Repeat round_trip;
  /// The same, with a timeout on the wait for the reply.
  Repeat timed_round_trip;
  /// Starts a coroutine that returns at once, and runs the loop until it has.
  Repeat spawn;
  /// Each session reads into a buffer of `session_buffer` bytes, with a timeout on every read.
  std::unique_ptr<SocketServer> (*echo)();
};

constexpr std::size_t session_buffer = 1024;
constexpr Duration read_timeout = 60s;

extern const CoroutineLibrary our_coroutines, asio_coroutines;

// Asio has several ways to write a timeout. `asio_coroutines` has the fastest: a parallel group for
// the channel, and a watchdog coroutine for the echo. These two use the operator `||`.
void asio_round_trip_with_operator(int count, const std::function<void()>& mark);
std::unique_ptr<SocketServer> asio_echo_with_operator();

}  // namespace bench
