// Returns every byte. To use more cores it runs a loop on each thread, and the kernel shares out
// the connections.
#include <future>
#include <list>

#include "common/program.hpp"
#include "common/tls.hpp"

using namespace tickloop;
using namespace std::chrono_literals;

/// One thread's loop and server. Only the TLS context is shared, and that is safe for threads.
struct Worker {
  Worker(example::Listen& listen, Wake wake, const ConnectionOptions& options)
      : loop({.wake = wake}),
        server(listen.serve(loop,
                            {.on_open = [this](Connection&) { ++connections; },
                             .on_data =
                                 [this](Connection& peer, Input& in) {
                                   bytes += in.size();
                                   peer.send(in.take_all());
                                 },
                             .on_error = example::report_failure},
                            options)) {}

  Loop loop;
  Server server;
  example::ShutdownOnSignal shutdown{loop, server};
  std::uint64_t connections = 0;
  std::uint64_t bytes = 0;
};

/// Runs the first worker on this thread and each of the others on its own, until all have stopped.
/// If one fails, or cannot start, it stops the rest and throws.
void run_all(std::list<Worker>& workers) {
  const auto stop_all = [&workers] {
    for (Worker& worker : workers) worker.loop.stop();
  };
  const auto run = [&stop_all](Worker& worker) {
    try {
      worker.loop.run();
    } catch (...) {
      stop_all();
      throw;
    }
  };
  std::vector<std::future<void>> runs;
  runs.reserve(workers.size());
  try {
    for (Worker& worker : workers) {
      const auto launch = runs.empty() ? std::launch::deferred : std::launch::async;
      runs.push_back(std::async(launch, run, std::ref(worker)));
    }
    example::announce(workers.front().server.address());
  } catch (const std::exception& error) {
    // Destroying a future waits for its thread, so the loops must be told to stop first.
    stop_all();
    if (runs.size() == workers.size()) throw;
    throw std::runtime_error(fmt::format("only {} of {} threads could start: {}", runs.size(),
                                         workers.size(), error.what()));
  }
  for (auto& result : runs) result.get();
}

int main(int argc, char** argv) try {
  example::Listen listen("127.0.0.1:7000");
  Wake wake = Wake::timeout;
  Duration idle_timeout = 60s;
  std::size_t threads = 1;
  example::Flags flags("Returns every byte that it receives.");
  flags.add(listen);
  flags.add("--wake", wake, "timeout or timerfd");
  flags.add("--idle-timeout", idle_timeout, "Drop a client that is silent this long; 0 is never");
  flags.add("--threads", threads, 1, 256, "Loops, each on its own thread");
  example::ServerTls tls_flags(flags);
  if (!flags.parse(argc, argv)) return 0;
  example::allow_many_descriptors();

  const ConnectionOptions options{.idle_timeout = idle_timeout, .tls = tls_flags.load()};
  if (threads > 1) listen.share();
  std::list<Worker> workers;
  while (workers.size() < threads) workers.emplace_back(listen, wake, options);
  const auto reload = tls_flags.reload_on_hangup(workers.front().loop);
  run_all(workers);

  for (const Worker& worker : workers) {
    fmt::print("served {} connections, {} bytes\n", worker.connections, worker.bytes);
  }
  example::flush_output();
} catch (const std::exception& error) {
  return example::report_failure(error);
}
