// tickloop has its defaults. Asio has no locks, a concrete executor, and one buffer for all its
// connections, so that the memory measured is only what ssl::stream itself holds.
#include <array>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/ssl.hpp>
#include <asio/steady_timer.hpp>
#include <asio/write.hpp>
#include <deque>
#include <tickloop/tickloop.hpp>
#include <tickloop/tls.hpp>

#include "subjects/tls.hpp"

namespace bench {
namespace {

class OurTlsEcho final : public SocketServer {
 public:
  OurTlsEcho(const std::string& pem, std::function<void()> tick) {
    const auto identity = tickloop::tls::Context::server({.certificate = pem});
    const auto echo = [](tickloop::Connection& peer, tickloop::Input& in) {
      peer.send(in.take_all());
    };
    server_ = tickloop::Server::without_listener(loop_, {.on_data = echo}, {.tls = &identity});
    if (tick) timer_.emplace(loop_, std::move(tick)).start_every(1ms);
  }

  void adopt(int fd) override { server_.adopt(fd); }
  void poll() override { loop_.poll(); }

 private:
  tickloop::Loop loop_;
  tickloop::Server server_;
  std::optional<tickloop::Timer> timer_;
};

/// The shared buffer is safe only because every byte that the clients send is the same.
class AsioTlsEcho final : public SocketServer {
 public:
  AsioTlsEcho(const std::string& pem, std::function<void()> tick) : tick_(std::move(tick)) {
    identity_.use_certificate_chain_file(pem);
    identity_.use_private_key_file(pem, asio::ssl::context::pem);
    if (tick_) wait();
  }

  void adopt(int fd) override {
    Stream& stream = streams_.emplace_back(context_.get_executor(), identity_);
    stream.next_layer().assign(asio::ip::tcp::v4(), fd);
    stream.async_handshake(Stream::server, [this, &stream](std::error_code error) {
      if (!error) read(stream);
    });
  }
  void poll() override {
    context_.restart();
    context_.poll();
  }

 private:
  using Stream = asio::ssl::stream<
      asio::ip::tcp::socket::rebind_executor<asio::io_context::executor_type>::other>;

  void read(Stream& stream) {
    stream.async_read_some(
        asio::buffer(buffer_), [this, &stream](std::error_code error, std::size_t size) {
          if (error) return;
          asio::async_write(stream, asio::buffer(buffer_, size),
                            [this, &stream](std::error_code failure, std::size_t) {
                              if (!failure) read(stream);
                            });
        });
  }
  void wait() {
    timer_.expires_after(1ms);
    timer_.async_wait([this](std::error_code error) {
      if (error) return;
      tick_();
      wait();
    });
  }

  std::function<void()> tick_;
  asio::ssl::context identity_{asio::ssl::context::tls_server};
  asio::io_context context_{ASIO_CONCURRENCY_HINT_UNSAFE};
  asio::steady_timer timer_{context_};
  std::deque<Stream> streams_;
  std::array<char, 65536> buffer_{};
};

}  // namespace

std::unique_ptr<SocketServer> our_tls_echo(const std::string& pem, std::function<void()> tick) {
  return std::make_unique<OurTlsEcho>(pem, std::move(tick));
}

std::unique_ptr<SocketServer> asio_tls_echo(const std::string& pem, std::function<void()> tick) {
  return std::make_unique<AsioTlsEcho>(pem, std::move(tick));
}

}  // namespace bench
