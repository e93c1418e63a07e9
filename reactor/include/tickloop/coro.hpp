// Coroutines, in which any operation can have a timeout.
//
//   co::Async<> session(co::Socket peer) {
//     while (auto line = co_await co::timeout(30s, peer.read_line())) {
//       co_await peer.write(*line + "\n");
//     }
//   }
//   Server server = co::serve(loop, "7000", session);
//
// Cancelling is destroying: a cancelled coroutine's frames are destroyed where they stand, and an
// operation that it was waiting for has had no effect. An *operation* is what the functions here
// return. Await it once, in the expression that makes it. All of this is for the loop's thread.
#pragma once

#include <tickloop/coro/async.hpp>
#include <tickloop/coro/call.hpp>
#include <tickloop/coro/channel.hpp>
#include <tickloop/coro/compose.hpp>
#include <tickloop/coro/group.hpp>
#include <tickloop/coro/job.hpp>
#include <tickloop/coro/pending.hpp>
#include <tickloop/coro/readiness.hpp>
#include <tickloop/coro/serve.hpp>
#include <tickloop/coro/signals.hpp>
#include <tickloop/coro/socket.hpp>
#include <tickloop/coro/sync.hpp>
#include <tickloop/coro/ticker.hpp>
#include <tickloop/coro/timing.hpp>
#include <tickloop/coro/udp_socket.hpp>
