// heartbeat_server on Asio, with no locks and a concrete executor. It runs until it is killed.
#include <array>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/steady_timer.hpp>
#include <cstdio>

#include "heartbeats/protocol.hpp"

namespace {

using Executor = asio::io_context::executor_type;
using Socket = asio::ip::tcp::socket::rebind_executor<Executor>::other;
using Acceptor = asio::basic_socket_acceptor<asio::ip::tcp, Executor>;
using Clock = std::chrono::steady_clock;

/// Its pending operations own it.
class Client : public std::enable_shared_from_this<Client> {
 public:
  explicit Client(Socket socket) : socket_(std::move(socket)), timer_(socket_.get_executor()) {}

  void start() {
    socket_.non_blocking(true);
    await_input();
    await_beat(heard_at_);
  }

 private:
  /// Waiting and then reading would need no buffer, but costs an `epoll_ctl` for each message.
  void await_input() {
    socket_.async_read_some(asio::buffer(buffer_),
                            [self = shared_from_this()](std::error_code error, std::size_t count) {
                              error ? self->drop() : self->on_input(count);
                            });
  }

  void on_input(std::size_t count) {
    std::string reply;
    if (!protocol::answer(unfinished_, {buffer_.data(), count}, reply)) return drop();
    heard_at_ = Clock::now();
    await_input();
    if (!reply.empty()) send(reply);
  }

  void await_beat(Clock::time_point now) {
    // Whole milliseconds let the clients share wake-ups, as they do in the other two.
    timer_.expires_at(std::chrono::ceil<std::chrono::milliseconds>(now + protocol::interval));
    timer_.async_wait([self = shared_from_this()](std::error_code error) {
      if (!error) self->beat();
    });
  }

  void beat() {
    if (timer_.expiry() - heard_at_ >= protocol::timeout) return drop();
    await_beat(timer_.expiry());
    send("PING\n");
  }

  void send(std::string_view bytes) {
    if (unsent_) return static_cast<void>(unsent_->append(bytes));
    std::error_code error;
    bytes.remove_prefix(socket_.write_some(asio::buffer(bytes), error));
    if (error && error != asio::error::would_block) return drop();
    if (bytes.empty()) return;
    unsent_ = std::make_unique<std::string>(bytes);
    socket_.async_wait(Socket::wait_write, [self = shared_from_this()](std::error_code failed) {
      if (!failed) self->send(*std::exchange(self->unsent_, nullptr));
    });
  }

  void drop() {
    socket_.close();
    timer_.cancel();
  }

  Socket socket_;
  asio::steady_timer::rebind_executor<Executor>::other timer_;
  Clock::time_point heard_at_ = Clock::now();
  std::unique_ptr<std::string> unfinished_;
  std::unique_ptr<std::string> unsent_;
  std::array<char, 32> buffer_{};
};

void accept(Acceptor& acceptor) {
  acceptor.async_accept([&acceptor](std::error_code error, Socket socket) {
    if (!error) std::make_shared<Client>(std::move(socket))->start();
    accept(acceptor);
  });
}

}  // namespace

int main() try {
  asio::io_context context(ASIO_CONCURRENCY_HINT_UNSAFE);
  Acceptor acceptor(context, {asio::ip::address_v4::loopback(), 0});
  acceptor.set_option(asio::ip::tcp::no_delay(true));  // Accepted sockets inherit it.
  accept(acceptor);
  std::printf("listening on 127.0.0.1:%d\n", acceptor.local_endpoint().port());
  std::fflush(stdout);
  context.run();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
