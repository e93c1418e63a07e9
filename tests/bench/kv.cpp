// kv_server against redis-server, under redis-benchmark's SET and GET from 50 clients. The client
// is often the slower side, so the figure is requests for each second of the server's own CPU time.
#include <fmt/format.h>

#include "child.hpp"
#include "sockets.hpp"

namespace bench {
namespace {

struct KvLoad {
  const char* name;
  int pipeline;
  int requests;  // This many of each command are sent.
};

Figures measure_requests(const Child& server, std::uint16_t port, const KvLoad& load) {
  const double before = server.cpu_seconds();
  // Its standard error is read too, which hides a warning that kv_server has no CONFIG command.
  Child client("redis-benchmark",
               fmt::format("-h 127.0.0.1 -p {} -t set,get -c 50 -n {} -P {} --csv 2>&1", port,
                           load.requests, load.pipeline));
  // It stops at the first error reply, so these lines show that every request was served.
  client.line("\"SET\",");
  client.line("\"GET\",");
  return {{"requests a CPU second", 2 * load.requests / (server.cpu_seconds() - before)}};
}

Figures measure_kv_server(const KvLoad& load) {
  Child server(example_path("kv_server"), "--listen 0 --idle-timeout 60s");
  return measure_requests(server, server.port(), load);
}

Figures measure_redis(const KvLoad& load) {
  const std::uint16_t port = Listener().port();
  // Installing the redis-server package would start a service. redis-tools has the same binary as
  // redis-check-rdb, and it picks its role from the name that it is run under.
  Child server("redis-check-rdb",
               fmt::format("--bind 127.0.0.1 --port {} --save '' --appendonly no --dir '{}'", port,
                           TICKLOOP_EXAMPLES),
               "redis-server");
  server.line("Ready to accept connections");
  return measure_requests(server, port, load);
}

}  // namespace

void add_kv() {
  for (const KvLoad& load : {KvLoad{"plain", 1, 40'000}, KvLoad{"-P 16", 16, 400'000}}) {
    const std::string group = fmt::format("connections/kv {}/", load.name);
    add(group + "kv_server", 5, [load] { return measure_kv_server(load); });
    add(group + "redis-server", 5, [load] { return measure_redis(load); });
  }
}

}  // namespace bench
