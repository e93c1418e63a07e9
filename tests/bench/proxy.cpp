// The real tcp_proxy against nginx's stream proxy. This thread is both the clients and the target,
// the proxies take turns, and each is charged its own process's CPU time.
//
// TICKLOOP_NGINX names nginx's program, and TICKLOOP_NGINX_STREAM its stream module. Without them
// only tcp_proxy is measured.
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>

#include <cstdlib>
#include <optional>

#include "child.hpp"
#include "contest.hpp"
#include "nginx.hpp"

namespace bench {
namespace {

/// A client, and the socket at which the target has accepted it. A read waits for at most 10 s.
struct Tunnel {
  Tunnel(std::uint16_t proxy_port, const Listener& target)
      : client(proxy_port), far_end(target.accept()) {
    ::fcntl(far_end, F_SETFL, 0);
    const timeval limit{10, 0};
    for (const int fd : {client.fd(), far_end}) {
      ::setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
    }
  }
  Tunnel(const Tunnel&) = delete;
  Tunnel& operator=(const Tunnel&) = delete;
  ~Tunnel() { ::close(far_end); }

  /// Sends as much towards the client as fits, and returns how much that was.
  [[nodiscard]] std::size_t offer(std::size_t most) const {
    static const std::string bytes(1U << 20U, 'x');
    const ssize_t count =
        ::send(far_end, bytes.data(), std::min(most, bytes.size()), MSG_DONTWAIT | MSG_NOSIGNAL);
    return static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }

  Socket client;
  int far_end;
};

/// A running proxy, and tunnels through it.
class ProxyUnderLoad {
 public:
  /// It is nginx with this `proxy_buffer_size`, or tcp_proxy if that is empty.
  explicit ProxyUnderLoad(const std::string& nginx_buffer) {
    if (!nginx_buffer.empty()) {
      start_theirs(nginx_buffer);
      return;
    }
    process_.emplace(example_path("tcp_proxy"), fmt::format("--listen 0 --to {}", target_.port()));
    port_ = process_->port();
  }

  void open(std::size_t count) {
    while (tunnels_.size() < count) tunnels_.emplace_back(port_, target_);
  }

  /// Nanoseconds of CPU for each request of 64 bytes with its reply.
  [[nodiscard]] double requests() const {
    const std::string request(request_size, 'x');
    const double before = process_->cpu_seconds();
    std::size_t count = 0;
    for (; count < 256; count += tunnels_.size()) {
      for (const Tunnel& tunnel : tunnels_) tunnel.client.send(request);
      for (const Tunnel& tunnel : tunnels_) {
        const ssize_t got = ::recv(tunnel.far_end, nullptr, request_size, MSG_WAITALL | MSG_TRUNC);
        require(got > 0 && tunnel.offer(request_size) == request_size, "a proxy lost a request");
      }
      for (const Tunnel& tunnel : tunnels_) {
        require(tunnel.client.receive(request_size, MSG_WAITALL) > 0, "a proxy lost a reply");
      }
    }
    return (process_->cpu_seconds() - before) * 1e9 / static_cast<double>(count);
  }

  /// Milliseconds of CPU for each gigabyte of a download.
  [[nodiscard]] double download() const {
    constexpr std::size_t size = 16'000'000;
    const Tunnel& tunnel = tunnels_.front();
    const double before = process_->cpu_seconds();
    for (std::size_t sent = 0, got = 0; got < size;) {
      sent += tunnel.offer(size - sent);
      const ssize_t count = tunnel.client.receive(size, 0);
      require(count > 0, "a proxy lost part of a download");
      got += static_cast<std::size_t>(count);
    }
    return (process_->cpu_seconds() - before) * 1e12 / size;
  }

  /// The megabytes that the proxy grows by for one tunnel whose client reads nothing.
  [[nodiscard]] double stall() {
    const std::string pid = std::to_string(process_->pid());
    const double before = resident_bytes(pid);
    open(1);
    pollfd writable{tunnels_.front().far_end, POLLOUT, 0};
    for (std::size_t sent = 0; sent < 100'000'000 && ::poll(&writable, 1, 500) == 1;) {
      require(writable.revents == POLLOUT, "a proxy dropped a stalled tunnel");
      sent += tunnels_.front().offer(piece_size);
    }
    return (resident_bytes(pid) - before) / 1e6;
  }

 private:
  void start_theirs(const std::string& buffer) {
    port_ = Listener().port();  // nginx refuses port 0, so it gets one that was free just now.
    start_nginx(
        process_, folder_,
        fmt::format("load_module {};\n"
                    "stream {{ server {{ listen 127.0.0.1:{}; proxy_pass 127.0.0.1:{};\n"
                    "  proxy_half_close on; proxy_timeout 60s; proxy_buffer_size {}; }} }}\n",
                    std::getenv("TICKLOOP_NGINX_STREAM"), port_, target_.port(), buffer));
    const Tunnel first(port_, target_);  // It has finished starting once it serves one.
  }

  Folder folder_;
  Listener target_;
  std::optional<Child> process_;
  std::uint16_t port_ = 0;
  std::deque<Tunnel> tunnels_;
};

/// Each proxy's name, and the argument that starts it. nginx's default buffer is 16 KiB, and
/// tcp_proxy reads 60 KiB at a time.
std::map<std::string, std::string> proxies() {
  if (!has_nginx() || std::getenv("TICKLOOP_NGINX_STREAM") == nullptr) {
    return {{"tcp_proxy", ""}};
  }
  return {{"tcp_proxy", ""}, {"nginx", "16k"}, {"nginx, 60k", "60k"}, {"nginx, 64k", "64k"}};
}

void add_proxy_load(const std::string& name, std::size_t tunnels, int runs,
                    double (ProxyUnderLoad::*load)() const) {
  add("proxy/" + name, runs, [=] {
    std::deque<ProxyUnderLoad> running;
    Rounds rounds;
    for (const auto& [proxy_name, buffer] : proxies()) {
      ProxyUnderLoad& proxy = running.emplace_back(buffer);
      proxy.open(tunnels);
      rounds.emplace_back(proxy_name, [&proxy, load] { return (proxy.*load)(); });
    }
    std::shuffle(rounds.begin(), rounds.end(), std::random_device());
    return take_turns(rounds);
  });
}

}  // namespace

void add_proxy() {
  add_proxy_load("request/1 at once", 1, 9, &ProxyUnderLoad::requests);
  add_proxy_load("request/64 at once", 64, 9, &ProxyUnderLoad::requests);
  // A connection's window settles by chance, and that moves a download's figure by a fifth.
  add_proxy_load("download/ms a GB", 1, 31, &ProxyUnderLoad::download);
  add("proxy/stalled/MB", 3, [] {
    Figures figures;
    for (const auto& [name, buffer] : proxies()) figures[name] = ProxyUnderLoad(buffer).stall();
    return figures;
  });
}

}  // namespace bench
