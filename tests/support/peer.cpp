#include "support/peer.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/mman.h>

#include <fstream>

namespace test {
namespace {

sockaddr_in loopback(std::uint16_t port) {
  return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
}

Fd tcp_socket() { return Fd(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

}  // namespace

Peer::Peer(const Address& address, int receive_buffer) : socket_(tcp_socket()) {
  const int on = 1;
  ::setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  if (receive_buffer > 0) {
    ::setsockopt(socket_, SOL_SOCKET, SO_RCVBUF, &receive_buffer, sizeof(receive_buffer));
  }
  const sockaddr_in target = loopback(address.port());
  EXPECT_EQ(::connect(socket_, reinterpret_cast<const sockaddr*>(&target), sizeof(target)), 0);
  ::fcntl(socket_, F_SETFL, O_NONBLOCK);
}

void Peer::shake_hands(Loop& loop) {
  if (suite_protocol.make_layer == nullptr) return;
  layer_ = suite_protocol.make_layer(socket_);
  for (const TimePoint end = real_time() + patience; !layer_->handshake();) {
    ASSERT_LT(real_time(), end) << "the handshake never ends";
    try {
      loop.advance(0s);
    } catch (...) {
      loop.post([thrown = std::current_exception()] { std::rethrow_exception(thrown); });
    }
  }
}

// These two use sendto and read, which the fault tests leave alone.

std::size_t Peer::write(std::string_view bytes) const {
  if (layer_) return layer_->write(bytes);
  const ssize_t count = ::sendto(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL, nullptr, 0);
  return count < 0 ? 0 : static_cast<std::size_t>(count);
}

std::size_t Peer::read(std::size_t most) {
  const std::size_t before = received.size();
  std::array<char, 65536> chunk{};
  while (!ended && received.size() - before < most) {
    const std::size_t wanted = std::min(chunk.size(), most - (received.size() - before));
    const ssize_t count =
        layer_ ? layer_->read(chunk.data(), wanted) : ::read(socket_, chunk.data(), wanted);
    if (count < 0 && errno == EAGAIN) break;
    ended = count <= 0;
    error = count < 0 ? errno : 0;
    if (!ended) received.append(chunk.data(), static_cast<std::size_t>(count));
  }
  return received.size() - before;
}

bool Peer::read_until(const std::function<bool()>& done) {
  for (const TimePoint end = real_time() + patience; !done() && !ended && real_time() < end;
       read()) {
    pollfd entry{socket_, POLLIN, 0};
    ::poll(&entry, 1, 10);
  }
  return done();
}

bool Peer::read_until(std::string_view suffix) {
  return read_until([&] { return received.ends_with(suffix); });
}

void Peer::half_close() const {
  if (layer_) return layer_->finish();
  ::shutdown(socket_, SHUT_WR);
}

void Peer::reset() {
  if (layer_) layer_->abandon();
  const linger at_once{1, 0};
  ::setsockopt(socket_, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
  close();
}

void Peer::vanish() const {
  if (layer_) layer_->abandon();
  sock_filter drop{BPF_RET | BPF_K, 0, 0, 0};
  const sock_fprog program{1, &drop};
  EXPECT_EQ(::setsockopt(socket_, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)), 0);
}

Port::Port() : socket_(tcp_socket()) {
  sockaddr_in local = loopback(0);
  socklen_t size = sizeof(local);
  EXPECT_EQ(::bind(socket_, reinterpret_cast<sockaddr*>(&local), size), 0);
  ::getsockname(socket_, reinterpret_cast<sockaddr*>(&local), &size);
  address_ = std::to_string(ntohs(local.sin_port));
}

void Port::listen(int backlog) const { EXPECT_EQ(::listen(socket_, backlog), 0); }

void Port::jam() {
  listen(0);
  filler_ = Peer(address_);
  pollfd entry{socket_, POLLIN, 0};
  EXPECT_EQ(::poll(&entry, 1, 30'000), 1);
}

std::string pattern(std::size_t size, std::size_t offset) {
  static const std::string cycle = [] {
    std::string bytes(100'003, 0);  // a prime, so that no buffer's size lines up with it
    std::uint32_t state = 1;
    for (char& byte : bytes)
      byte = static_cast<char>((state = state * 1664525 + 1013904223) >> 24U);
    return bytes;
  }();
  std::string bytes;
  bytes.reserve(size);
  while (bytes.size() < size)
    bytes.append(cycle, (offset + bytes.size()) % cycle.size(), size - bytes.size());
  return bytes;
}

Fd file_with(std::string_view content) {
  Fd file(::memfd_create("test", MFD_CLOEXEC));
  EXPECT_EQ(::pwrite(file, content.data(), content.size(), 0), std::ssize(content));
  return file;
}

bool is_running(int pid) {
  std::string status;
  std::ifstream file(fmt::format("/proc/{}/stat", pid));
  std::getline(file, status);
  return !status.empty() && status.at(status.rfind(')') + 2) != 'Z';
}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  EXPECT_EQ(::pipe2(ends.data(), O_CLOEXEC), 0);
  out = Fd(ends[0]);
  in = Fd(ends[1]);
}

void ServerTest::start(Handlers handlers, const ConnectionOptions& options,
                       const ServerOptions& server_options) {
  handlers.on_open = [this, next = std::move(handlers.on_open)](Connection& peer) {
    opened.push_back(peer.ref());
    if (next) next(peer);
  };
  handlers.on_close = [this, next = std::move(handlers.on_close)](Connection& peer, CloseReason why,
                                                                  std::error_code error) {
    closed.push_back({why, error, elapsed(), peer.queued()});
    if (next) next(peer, why, error);
  };
  server = Server(loop, "127.0.0.1:0", std::move(handlers), for_server(options), server_options);
}

Peer ServerTest::connect(int receive_buffer) {
  const std::size_t before = opened.size();
  Peer peer(server.address(), receive_buffer);
  peer.shake_hands(loop);
  EXPECT_TRUE(run_until(loop, [&] { return opened.size() > before; }));
  return peer;
}

void ServerTest::say(Peer& peer, std::string_view bytes) {
  EXPECT_TRUE(run_until(loop, [&] {
    bytes.remove_prefix(peer.write(bytes));
    return bytes.empty();
  }));
  settle();
}

void ServerTest::read_to_end(Peer& peer) {
  EXPECT_TRUE(run_until(loop, [&] {
    peer.read();
    return peer.ended;
  }));
}

CloseReason ServerTest::reason() {
  EXPECT_TRUE(run_until(loop, [&] { return !closed.empty(); }));
  return closed.at(0).reason;
}

void ServerTest::settle() {
  loop.advance(0s);
  std::this_thread::sleep_for(1ms);
  loop.advance(0s);
}

}  // namespace test
