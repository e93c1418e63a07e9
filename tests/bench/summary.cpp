// The medians as tables, and then each target beside its figure.
#include <fmt/format.h>

#include <cmath>
#include <tickloop/timer.hpp>

#include "bench.hpp"

namespace bench {
namespace {

constexpr std::array operation_names{"start", "push back", "stop", "expire"};

std::string number(double value) {
  const bool whole = value >= 100 || value == std::floor(value);
  return fmt::format("{:.{}f}", value, whole ? 0 : value >= 10 ? 1 : 2);
}

/// A table for each group of benchmarks whose names differ only after the last slash.
void print_tables(const Results& results) {
  std::string current;
  for (const auto& [name, figures] : results) {
    const std::string group = name.substr(0, name.rfind('/'));
    if (std::exchange(current, group) != group) {
      fmt::print("\n{:<30}", group);
      for (const auto& item : figures) fmt::print("  {:>9}", item.first);
      fmt::print("\n");
    }
    fmt::print("  {:<28}", name.substr(group.size() + 1));
    for (const auto& [key, value] : figures)
      fmt::print("  {:>{}}", number(value), std::max<std::size_t>(key.size(), 9));
    fmt::print("\n");
  }
}

class Targets {
 public:
  explicit Targets(const Results& results) : results_(results) {}

  void print() const {
    fmt::print("\n{:<66}{:>9}  target\n", "ratios and limits", "measured");
    speed();
    lateness();
    echo();
    datagrams();
    heartbeats();
    publishing();
    kv_server();
    short_connections();
    connections();
    service();
    scaling();
    tls();
    coroutines();
    proxy();
    over("files/download/ms a GB", "send_file", "nginx", 1);
    simulation();
  }

 private:
  static void row(const std::string& what, double value, std::string_view relation, double target) {
    if (std::isnan(value)) return;
    const bool met = relation == ">=" ? value >= target : value <= target;
    fmt::print("  {:<64}{:>9}  {} {:<5} {}\n", what,
               value < 10 ? fmt::format("{:.3g}", value) : number(value), relation, target,
               met ? "met" : "MISSED");
  }

  [[nodiscard]] double ratio(const std::string& group, const std::string& a, const std::string& b,
                             const std::string& name) const {
    return figure(results_, group + "/" + a, name) / figure(results_, group + "/" + b, name);
  }

  void faster(const std::string& size, const std::string& peer,
              std::array<double, 4> targets) const {
    for (std::size_t i = 0; i < targets.size(); ++i) {
      row(fmt::format("{}, {} timers: times faster than {}", operation_names[i], size, peer),
          ratio("operations/" + size, peer, "Timer", operation_names[i]), ">=", targets[i]);
    }
  }

  void speed() const {
    faster("1000000", "libev", {1.5, 4, 4, 5});
    for (const char* peer : {"libuv", "libevent", "Asio"}) faster("1000000", peer, {4, 4, 4, 4});
    for (const char* size : {"1000", "10000", "100000", "10000000", "shared"}) {
      faster(size, "libev", {1, 1, 1, 1});
    }
    row("requests: times faster than libev", ratio("workloads/requests", "libev", "Timer", "ns"),
        ">=", 1.5);
    row("a lone timer: ours over libuv", ratio("workloads/far apart", "Timer", "libuv", "ns"),
        "<=", 1.1);
    for (const char* name : operation_names) {
      row(fmt::format("{}: 10 million timers over 1 million", name),
          ratio("operations", "10000000/Timer", "1000000/Timer", name), "<=", 2);
    }
    row("longest step in a silence: plain wheel over ours",
        ratio("workloads/silence", "plain-wheel", "Timer", "longest step, us"), ">=", 100);
    row("sizeof(Timer)", sizeof(tickloop::Timer), "<=", 80);
    row("resident bytes for a running timer", figure(results_, "operations/1000000/Timer", "bytes"),
        "<=", 96);
  }

  /// A row for two servers that were timed within one benchmark.
  void over(const std::string& name, const std::string& a, const std::string& b,
            double target) const {
    row(fmt::format("{}: {} over {}", name, a, b),
        figure(results_, name, a) / figure(results_, name, b), "<=", target);
  }

  void echo() const {
    for (const char* peer : {"epoll", "libev", "libuv", "Asio"})
      over("echo/64 at once", "gather", peer, 1);
    over("echo/1 at once", "gather", "epoll", 1.05);
    over("echo/64 at once", "plain", "epoll", 1.03);
    over("echo/1 at once", "plain", "epoll", 1.08);
    for (const char* name : {"echo/1 at once", "echo/64 at once"}) {
      for (const char* peer : {"libuv", "Asio"}) over(name, "plain", peer, 1);
    }
    over("echo/pipelined/16 a packet", "gather", "epoll", 1.1);
    over("echo/pipelined/16 a packet", "plain", "epoll", 1.15);
    over("echo/pipelined/16 a packet", "gather", "libevent", 0.7);
    for (const std::string mode : {"gather", "plain"}) {
      over("echo/bulk/64 KiB", mode, "epoll", 1.05);
      over("connections/stream/64 KiB", mode, "epoll", 1.05);
      row("allocations in steady echo: " + mode,
          figure(results_, "echo/allocations/in 64000 echoes", mode), "<=", 0);
    }
  }

  void datagrams() const {
    for (const std::string burst : {"32 from one", "32 senders"}) {
      over("datagrams/time/received, " + burst, "plain", "libuv", 1);
      for (const char* peer : {"libuv", "libuv, queued"})
        over("datagrams/time/echoed, " + burst, "gather", peer, 0.8);
    }
  }

  void heartbeats() const {
    for (const std::string name : {"CPU, ", "bytes, "}) {
      for (const char* peer : {"libuv", "Asio"})
        over("heartbeats/15000 clients", name + "tickloop", name + peer, 1);
    }
  }

  void publishing() const {
    row("50 messages to 1,000 subscribers: writes",
        figure(results_, "connections/publish/gather, shared", "writes"), "<=", 1050);
    row("256 KiB to 1,000 stalled subscribers: MB",
        figure(results_, "connections/stalled/gather, shared", "MB held"), "<=", 8);
  }

  void kv_server() const {
    for (const std::string load : {"plain", "-P 16"}) {
      row(fmt::format("kv_server over redis-server, {}: requests a CPU second", load),
          ratio("connections/kv " + load, "kv_server", "redis-server", "requests a CPU second"),
          ">=", 1);
    }
  }

  void short_connections() const {
    for (const auto& [name, figures] : results_) {
      if (!name.starts_with("connections/short")) continue;
      const std::string label = name.substr(name.find('/') + 1);
      for (const char* peer : {"libuv", "Asio"}) {
        row(fmt::format("{}: gather over {}", label, peer), figures.at("gather") / figures.at(peer),
            "<=", 1);
      }
      if (label.starts_with("short time"))
        row(label + ": plain over libuv", figures.at("plain") / figures.at("libuv"), "<=", 1.05);
    }
  }

  void lateness() const {
    const std::string median = "median, us";
    row("lateness: timeout mode over libuv", ratio("lateness/idle", "timeout", "libuv", median),
        "<=", 1.1);
    row("lateness: timerfd mode over Asio", ratio("lateness/idle", "timerfd", "Asio", median),
        "<=", 1.1);
    row("lateness: timeout mode over timerfd mode",
        ratio("lateness/idle", "timeout", "timerfd", median), ">=", 5);
    row("lateness: Asio over a spin of 200 us", ratio("lateness/idle", "Asio", "spin", median),
        ">=", 20);
    row("a spin of 200 us: CPU over a fixed one's",
        ratio("lateness/idle", "spin", "fixed spin", "CPU, %"), "<=", 0.4);
    row("a spin of 200 us: median, us", figure(results_, "lateness/idle/spin", median), "<=", 1.5);
    row("a spin of 200 us: 90th percentile, us", figure(results_, "lateness/idle/spin", "90th, us"),
        "<=", 10);
    const std::string among = "lateness/among 100000";
    row("among 100,000: Asio's lateness over that with slack and a spin",
        ratio(among, "Asio", "slack, spin", median), ">=", 100);
    row("among 100,000: CPU with slack and a spin, %",
        figure(results_, among + "/slack, spin", "CPU, %"), "<=", 5);
    row("among 100,000: wake-ups a second with slack and no spin",
        figure(results_, among + "/slack", "wake-ups/s"), "<=", 600);
    row("flood: libuv's lateness over a time_slice's",
        ratio("lateness/flood", "libuv", "slice", median), ">=", 100);
    row("flood: throughput with a time_slice over without",
        ratio("lateness/flood", "slice", "timerfd", "handlers/s"), ">=", 0.97);
    row("flood: most calls of a descriptor less fewest",
        figure(results_, "lateness/flood/slice", "unevenness"), "<=", 1);
    row("a million timers at once: longest gap in I/O, us",
        figure(results_, "lateness/storm/Timer", "longest gap, us"), "<=", 2000);
  }

  void connections() const {
    for (const std::string server : {"heartbeat_server", "gather", "plain"}) {
      for (const char* name : {"bytes idle", "bytes after data"}) {
        row(fmt::format("a connection, {}: {}", server, name),
            figure(results_, "connections/memory/" + server, name), "<=", 384);
      }
    }
    row("MB for a peer that never reads",
        figure(results_, "connections/memory/heartbeat_server", "MB for a deaf peer"), "<=", 16);
    const auto beats = [this](const char* name) {
      return figure(results_, "connections/heartbeats/heartbeat_server", name);
    };
    row("15,000 heartbeats: live peers dropped", beats("live dropped"), "<=", 0);
    row("15,000 heartbeats: longest silence still open at the end, ms", beats("longest open, ms"),
        "<=", 3010);
    row("15,000 heartbeats: earliest drop after the timeout, ms", beats("least late, ms"), ">=", 0);
    row("15,000 heartbeats: 99th percentile, ms", beats("99th, ms"), "<=", 10);
  }

  void service() const {
    row("a silent first address: ms to open",
        figure(results_, "service/failover/silent first address", "ms to open"), "<=", 300);
    for (const char* mode : {"timeout", "timerfd"})
      over(fmt::format("service/pool/{}", mode), "busy, us", "idle, us", 2);
    row("one byte in flight: idle share in Stats, %",
        figure(results_, "service/stats/one byte in flight", "idle, %"), "<=", 5);
  }

  /// Linear growth gives 1 and quadratic growth 10. The target leaves room for the larger load
  /// falling out of the processor's caches.
  void growth(const std::string& load, int small, int large) const {
    for (const char* name : {"CPU ms", "MB"}) {
      const double times =
          ratio("scaling/" + load, std::to_string(large), std::to_string(small), name);
      row(fmt::format("{}, {} to {}: {} over linear", load, small, large, name),
          times * small / large, "<=", 1.5);
    }
  }

  void scaling() const {
    growth("line, MiB", 1, 10);
    growth("queue, MiB", 6, 63);
    growth("clients", 400, 4000);
    growth("posts", 100'000, 1'000'000);
    growth("after", 100'000, 1'000'000);
  }

  void coroutines() const {
    for (const auto& [name, target] : {std::pair{"nested call", 1}, std::pair{"round trip", 4},
                                       std::pair{"spawn", 4}, std::pair{"under a timeout", 8}}) {
      row(fmt::format("coroutines, {}: times faster than Asio", name),
          ratio(fmt::format("coroutines/{}", name), "Asio", "tickloop", "CPU"), ">=", target);
    }
    for (const std::string name : {"under a timeout", "session"}) {
      row("coroutines, " + name + ": allocations",
          figure(results_, "coroutines/" + name + "/tickloop", "allocations"), "<=", 0);
    }
    for (const char* name : {"coroutines/echo/1 at once", "coroutines/echo/64 at once"}) {
      over(name, "tickloop", "callbacks", 1.05);
      over(name, "tickloop", "Asio", 1);
    }
    for (const std::string peer : {"Asio", "Asio with ||"}) {
      row("an idle session's memory over " + peer,
          ratio("coroutines/session", "tickloop", peer, "bytes idle"), "<=", 1);
    }
  }

  void proxy() const {
    for (const char* name :
         {"proxy/request/1 at once", "proxy/request/64 at once", "proxy/download/ms a GB"}) {
      over(name, "tcp_proxy", "nginx", 1);
    }
    over("proxy/download/ms a GB", "tcp_proxy", "nginx, 64k", 1);
    row("tcp_proxy: MB for a tunnel whose far end does not read",
        figure(results_, "proxy/stalled/MB", "tcp_proxy"), "<=", 1);
  }

  void simulation() const {
    row("100 simulated hosts: times faster than real sockets",
        ratio("simulation", "real sockets/100", "hosts/100", "CPU ms"), ">=", 3);
    for (const std::string fewer : {"10", "100"}) {
      row(fmt::format("{0}0 simulated hosts over {0}: CPU", fewer),
          ratio("simulation/hosts", fewer + "0", fewer, "CPU ms"), "<=", 15);
    }
    row("bytes for a simulated host", figure(results_, "simulation/hosts/1000", "bytes a host"),
        "<=", 32'000);
  }

  void tls() const {
    for (const std::string state : {"idle", "after 60 KB"}) {
      over("tls/heap bytes/" + state, "tickloop", "Asio", 0.25);
      row("tls/heap bytes/" + state, figure(results_, "tls/heap bytes/" + state, "tickloop"),
          "<=", 20'480);
    }
    for (const std::string load : {"64 B, 1 at once", "64 B, 64 at once", "60 KB"})
      over("tls/echo/" + load, "tickloop", "Asio", 1);
    for (const std::string size : {"64 B", "60 KB"}) {
      row(fmt::format("TLS echo of {}: calls, for a wait, a read and a write", size),
          figure(results_, "tls/system calls/" + size, "tickloop"), "<=", 3);
    }
    const std::string rates = "tls/handshakes/a CPU second";
    row("TLS handshakes a CPU second: tickloop over Asio",
        figure(results_, rates, "tickloop") / figure(results_, rates, "Asio"), ">=", 0.95);
    for (const std::string name : {"timer, ms", "echo, ms"}) {
      row("1,000 handshakes at once: longest wait of the " + name,
          figure(results_, "tls/1000 handshakes/tickloop", name), "<=", 10);
    }
  }

  const Results& results_;
};

}  // namespace

void print_summary(const Results& results) {
  fmt::print(
      "\nMedians. Times are nanoseconds for each operation, unless the column says otherwise.\n");
  print_tables(results);
  Targets(results).print();
}

}  // namespace bench
