// TLS echo servers beside Asio's ssl::stream. The clients offer one group and one cipher, so both
// servers do the same cryptography. They share the servers' thread, and every time here is the CPU
// time that the thread spends inside a server.
#include "subjects/tls.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/ssl.h>
#include <sys/mman.h>

#include <array>
#include <optional>
#include <utility>

#include "child.hpp"
#include "contest.hpp"
#include "counters.hpp"
#include "system_calls.hpp"

namespace bench {
namespace {

using MakeTlsEcho = decltype(&our_tls_echo);

/// A P-256 key and its certificate, in a file that exists only in memory.
const std::string& bench_identity() {
  static const std::string path = [] {
    const int fd = ::memfd_create("identity", 0);
    std::string name = fmt::format("/proc/self/fd/{}", fd);
    Child("openssl", fmt::format("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc "
                                 "-subj /CN=localhost -keyout - 2>/dev/null "
                                 "> >(cat >&{}; echo written)",
                                 fd))
        .line("written");
    return name;
  }();
  return path;
}

class TlsCaller {
 public:
  explicit TlsCaller(std::uint16_t port) : socket_(port) {
    ::fcntl(socket_.fd(), F_SETFL, O_NONBLOCK);
    SSL_set_fd(ssl_.get(), socket_.fd());
    SSL_set_connect_state(ssl_.get());
  }

  /// True once our half of the handshake is done.
  bool handshake() { return SSL_do_handshake(ssl_.get()) == 1; }
  void send(std::size_t size) {
    static const std::string bytes(piece_size, 'x');
    require(SSL_write(ssl_.get(), bytes.data(), static_cast<int>(size)) > 0, "cannot send");
    awaited_ += size;
  }
  /// Reads what has arrived. True if all that was sent has come back.
  bool has_echo() {
    static std::array<char, 16384> buffer;
    for (std::size_t count = 0;
         awaited_ > 0 && SSL_read_ex(ssl_.get(), buffer.data(), buffer.size(), &count) == 1;)
      awaited_ -= count;
    return awaited_ == 0;
  }

 private:
  static SSL_CTX* context() {
    static SSL_CTX* const shared = [] {
      SSL_CTX* made = SSL_CTX_new(TLS_client_method());
      require(SSL_CTX_set_min_proto_version(made, TLS1_3_VERSION) == 1 &&
                  SSL_CTX_set1_groups_list(made, "X25519") == 1 &&
                  SSL_CTX_set_ciphersuites(made, "TLS_AES_128_GCM_SHA256") == 1,
              "OpenSSL lacks the group or the cipher");
      return made;
    }();
    return shared;
  }

  Socket socket_;
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_{SSL_new(context()), SSL_free};
  std::size_t awaited_ = 0;
};

/// A server and its clients. `spent` adds up what `gauge` gains while the server runs.
class TlsRig {
 public:
  explicit TlsRig(MakeTlsEcho make, double (*gauge)() = thread_cpu_ns,
                  std::function<void()> tick = {})
      : server_(make(bench_identity(), std::move(tick))), gauge_(gauge) {}

  /// Connects clients, each of which sends its ClientHello.
  void dial(std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      callers.emplace_back(listener_.port()).handshake();
      in_server([this, fd = listener_.accept()] { server_->adopt(fd); });
    }
  }
  /// Runs the server until every client is `done`.
  void run_until(const std::function<bool(TlsCaller&)>& done, std::size_t first = 0) {
    const TimePoint end = steady_now() + 60s;
    for (bool all = false; !all;) {
      require(steady_now() < end, "a TLS server does not answer");
      turn();
      all = true;
      for (std::size_t i = first; i < callers.size(); ++i) all = done(callers[i]) && all;
    }
  }
  /// Ends with an echo of one byte, which shows that the server has finished each handshake too.
  void open(std::size_t count) {
    const std::size_t first = callers.size();
    dial(count);
    run_until(&TlsCaller::handshake, first);
    echo(1, first);
  }
  void echo(std::size_t size, std::size_t first = 0) {
    for (std::size_t i = first; i < callers.size(); ++i) callers[i].send(size);
    run_until(&TlsCaller::has_echo, first);
  }
  void turn() {
    in_server(
        [this] { count_calls ? counted_turn([this] { server_->poll(); }) : server_->poll(); });
    if (after_turn) after_turn();
  }
  /// `spent`, with the turn that is running. Call it only from within the server.
  [[nodiscard]] double spent_so_far() const { return spent + gauge_() - began_; }

  std::deque<TlsCaller> callers;
  double spent = 0;
  bool count_calls = false;
  std::function<void()> after_turn;

 private:
  template <class Action>
  void in_server(Action action) {
    began_ = gauge_();
    action();
    spent = spent_so_far();
  }

  Listener listener_;
  std::unique_ptr<SocketServer> server_;
  double (*gauge_)();
  double began_ = 0;
};

Figures for_both_tls_servers(const std::function<double(MakeTlsEcho)>& measure) {
  return {{"tickloop", measure(our_tls_echo)}, {"Asio", measure(asio_tls_echo)}};
}

double tls_bytes_held(MakeTlsEcho make, std::size_t echoed) {
  constexpr std::size_t count = 200;
  TlsRig rig(make, heap_bytes);
  // The first connection pays for what all of them share.
  for (std::size_t i = 0; i <= count; ++i) {
    rig.open(1);
    rig.echo(echoed, i);
    if (i == 0) rig.spent = 0;
  }
  return rig.spent / count;
}

Figures tls_echo_times(std::size_t connections, std::size_t size) {
  std::deque<TlsRig> rigs;
  Rounds rounds;
  for (const auto& [name, make] : {std::pair("tickloop", &our_tls_echo), {"Asio", asio_tls_echo}}) {
    TlsRig& rig = rigs.emplace_back(make);
    rig.open(connections);
    rounds.emplace_back(name, [&rig, connections, size] {
      rig.spent = 0;
      rig.echo(size);
      return rig.spent / static_cast<double>(connections);
    });
  }
  return take_turns(rounds);
}

double tls_calls_in_echo(MakeTlsEcho make, std::size_t size) {
  constexpr int echoes = 100;
  bench_identity();  // The traced process cannot start a program.
  const std::size_t calls = count_system_calls([=] {
    TlsRig rig(make);
    rig.open(1);
    for (int i = 0; i < 10 + echoes; ++i) {
      rig.count_calls = i >= 10;
      rig.echo(size);
    }
  });
  return static_cast<double>(calls) / echoes;
}

Figures tls_handshake_rates() {
  const auto round = [](TlsRig& rig) {
    rig.spent = 0;
    rig.open(1);
    return 1e9 / rig.spent;
  };
  TlsRig ours(our_tls_echo);
  TlsRig theirs(asio_tls_echo);
  return take_turns(
      {{"tickloop", [&] { return round(ours); }}, {"Asio", [&] { return round(theirs); }}});
}

/// All the ClientHellos are waiting before the server's first turn. One connection that is already
/// open always has an echo outstanding, which counts as answered when its turn ends.
Figures tls_storm(MakeTlsEcho make) {
  double timer_wait = 0;
  double echo_wait = 0;
  std::optional<double> ticked_at;
  std::optional<TlsRig> rig;
  rig.emplace(make, thread_cpu_ns, [&] {
    if (!ticked_at) return;
    const double now = rig->spent_so_far();
    timer_wait = std::max(timer_wait, now - *std::exchange(ticked_at, now));
  });
  rig->open(1);
  rig->dial(1000);
  ticked_at = rig->spent;
  double sent_at = rig->spent;
  rig->callers[0].send(request_size);
  rig->after_turn = [&] {
    if (!rig->callers[0].has_echo()) return;
    echo_wait = std::max(echo_wait, rig->spent - std::exchange(sent_at, rig->spent));
    rig->callers[0].send(request_size);
  };
  // The clients hold their replies back until the server has answered all of them, so that the
  // second halves of the handshakes also come at once.
  for (const double start = rig->spent; rig->spent - start < 1e9;) rig->turn();
  rig->run_until(&TlsCaller::handshake, 1);
  rig->echo(1, 1);
  return {{"timer, ms", timer_wait / 1e6}, {"echo, ms", echo_wait / 1e6}};
}

}  // namespace

void add_tls() {
  for (const auto& [name, size] : {std::pair("idle", 1U), {"after 60 KB", 60'000U}}) {
    add(fmt::format("tls/heap bytes/{}", name), 1, [echoed = size] {
      return for_both_tls_servers([=](MakeTlsEcho make) { return tls_bytes_held(make, echoed); });
    });
  }
  add("tls/echo/64 B, 1 at once", 7, [] { return tls_echo_times(1, request_size); });
  add("tls/echo/64 B, 64 at once", 7, [] { return tls_echo_times(64, request_size); });
  add("tls/echo/60 KB", 7, [] { return tls_echo_times(1, 60'000); });
  for (const auto& [name, size] : {std::pair("64 B", 64U), {"60 KB", 60'000U}}) {
    add(fmt::format("tls/system calls/{}", name), 1, [echoed = size] {
      return for_both_tls_servers(
          [=](MakeTlsEcho make) { return tls_calls_in_echo(make, echoed); });
    });
  }
  add("tls/handshakes/a CPU second", 7, tls_handshake_rates);
  add("tls/1000 handshakes/tickloop", 3, [] { return tls_storm(our_tls_echo); });
  add("tls/1000 handshakes/Asio", 3, [] { return tls_storm(asio_tls_echo); });
}

}  // namespace bench
