// The other end of a connection, as a plain socket that shares no code with the library's.
#pragma once

#include "support/layer.hpp"

namespace test {

class Peer {
 public:
  Peer() = default;
  /// Connects to a loopback IPv4 address, and is non-blocking from then on.
  explicit Peer(const Address& address, int receive_buffer = 0);
  explicit Peer(Fd socket) : socket_(std::move(socket)) {}

  /// Speaks the suite's protocol from now on, if it has one. It runs `loop` until our half of the
  /// handshake is done. In TLS 1.2 the server's `on_open` has run by then, and what that threw is
  /// kept for a later turn.
  void shake_hands(Loop& loop);
  [[nodiscard]] const Layer* layer() const { return layer_.get(); }

  /// Writes what fits, and returns how much that was.
  std::size_t write(std::string_view bytes) const;
  /// Adds what has arrived to `received`, and returns how much that was.
  std::size_t read(std::size_t most = std::string::npos);
  /// Blocks until `done` or the end of the stream. False if it is not done.
  bool read_until(const std::function<bool()>& done);
  bool read_until(std::string_view suffix);
  void half_close() const;
  void close() {
    layer_.reset();
    socket_.close();
  }
  void reset();
  /// Drops every packet that arrives from now on, so that nothing is acknowledged. TCP only.
  void vanish() const;
  [[nodiscard]] int fd() const { return socket_; }

  std::string received;
  bool ended = false;
  int error = 0;  // how it ended, unless cleanly

 private:
  Fd socket_;
  std::unique_ptr<Layer> layer_;
};

/// A loopback socket that is bound, and listens only when told to: until then it refuses.
class Port {
 public:
  Port();

  void listen(int backlog) const;
  /// Listens with a full backlog, so that further connects hang.
  void jam();
  [[nodiscard]] const Address& address() const { return address_; }
  [[nodiscard]] int fd() const { return socket_; }

 private:
  Fd socket_;
  Address address_;
  Peer filler_;
};

constexpr std::size_t megabyte = 1 << 20;

/// Bytes in which any loss, repeat or swap shows.
std::string pattern(std::size_t size, std::size_t offset = 0);

/// A file with no name, at position zero.
Fd file_with(std::string_view content);

/// Whether the process exists, and is no zombie.
bool is_running(int pid);

/// A blocking pipe, as a shell makes it.
struct Pipe {
  Pipe();

  Fd out;  // What is written to `in` comes out here.
  Fd in;
};

/// A server on the manual clock whose handlers keep a record.
class ServerTest : public OnManualClock {
 protected:
  struct Closed {
    CloseReason reason;
    std::error_code error;
    Duration at;
    std::size_t queued;
  };

  void start(Handlers handlers = {}, const ConnectionOptions& options = {},
             const ServerOptions& server_options = {});
  /// Connects a peer, and waits for `on_open`.
  Peer connect(int receive_buffer = 0);
  /// Writes it all, and waits until the loop has seen it, unless it is not reading.
  void say(Peer& peer, std::string_view bytes);
  /// Runs the loop and reads until the stream ends.
  void read_to_end(Peer& peer);
  /// Waits for the first `on_close`.
  CloseReason reason();
  /// Lets the kernel deliver what is in flight, and the loop deal with it.
  void settle();
  Connection& connection() { return *opened.back().get(); }

  static void echo(Connection& peer, Input& in) { peer.send(in.take_all()); }
  /// Sends each whole line back, without its line end.
  static void echo_lines(Connection& peer, Input& in) {
    while (const auto line = in.take_line()) peer.send(*line);
  }

  std::vector<ConnectionRef> opened;
  std::vector<Closed> closed;
  Server server;
};

}  // namespace test
