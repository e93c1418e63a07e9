// The loop, its timers and watchers, and its sockets. Coroutines, TLS, `WorkerPool`, `Lookup`,
// `WallTimer` and `BootTimer` have headers of their own.
#pragma once

#include <tickloop/before_wait.hpp>
#include <tickloop/loop.hpp>
#include <tickloop/net/client.hpp>
#include <tickloop/net/server.hpp>
#include <tickloop/net/udp_socket.hpp>
#include <tickloop/signal.hpp>
#include <tickloop/timer.hpp>
#include <tickloop/timer_thread.hpp>
#include <tickloop/version.hpp>
#include <tickloop/watcher.hpp>
