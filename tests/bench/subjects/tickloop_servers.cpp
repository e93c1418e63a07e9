// tickloop's servers, written as the guide teaches.
#include <tickloop/tickloop.hpp>

#include "subjects/subjects.hpp"

namespace bench {
namespace {

using tickloop::Connection;
using tickloop::Input;

tickloop::ConnectionOptions options_for(Gather gather) {
  if (gather == Gather::unset) return {};
  return {.idle_timeout = 60s, .gather = true};
}

template <class Interface>
class OurServer : public Interface {
 public:
  OurServer(Gather gather, tickloop::Handlers handlers)
      : server(tickloop::Server::without_listener(loop, std::move(handlers), options_for(gather))) {
  }

  void adopt(int fd) override { server.adopt(fd); }
  void poll() override { loop.poll(); }

 protected:
  tickloop::Loop loop;
  tickloop::Server server;
};

class OurPublisher final : public OurServer<Publisher> {
 public:
  OurPublisher(Gather gather, Sending sending) : OurServer(gather, {}), sending_(sending) {}

  void publish(const std::shared_ptr<const std::string>& message, int count) override {
    loop.post([&] {
      for (int i = 0; i < count; ++i) {
        server.for_each([&](Connection& peer) {
          sending_ == Sending::shared ? peer.send_shared(message) : peer.send(*message);
        });
      }
    });
    loop.poll();
  }
  std::size_t queued() override {
    std::size_t bytes = 0;
    server.for_each([&](Connection& peer) { bytes += peer.queued(); });
    return bytes;
  }

 private:
  Sending sending_;
};

class OurShortServer final : public ShortServer {
 public:
  OurShortServer(Gather gather, Closer closer)
      : server_(loop_, "127.0.0.1:0",
                {.on_data =
                     [closer](Connection& peer, Input& in) {
                       peer.send(in.take_all());
                       if (closer == Closer::server) peer.close();
                     }},
                options_for(gather)) {}

  [[nodiscard]] std::uint16_t port() const override { return server_.address().port(); }
  void poll() override { loop_.poll(); }
  [[nodiscard]] std::size_t size() const override { return server_.size(); }

 private:
  tickloop::Loop loop_;
  tickloop::Server server_;
};

class OurDatagramServer final : public DatagramServer {
 public:
  OurDatagramServer(Gather gather, Replies replies)
      : socket_(loop_, "127.0.0.1:0",
                {.on_datagram =
                     [this, replies](std::string_view bytes, const tickloop::Address& from) {
                       ++received;
                       if (replies == Replies::each) socket_.send_to(bytes, from);
                     }},
                {.gather = gather == Gather::on}) {}

  [[nodiscard]] std::uint16_t port() const override { return socket_.address().port(); }
  void poll() override { loop_.poll(); }

 private:
  tickloop::Loop loop_;
  tickloop::UdpSocket socket_;
};

std::unique_ptr<SocketServer> our_server(Gather gather, tickloop::Handlers handlers) {
  return std::make_unique<OurServer<SocketServer>>(gather, std::move(handlers));
}

void send_pieces(Connection& peer) {
  static const std::string piece(piece_size, 'x');
  while (!peer.full() && peer.send(piece)) {
  }
}

}  // namespace

std::unique_ptr<SocketServer> our_echo(Gather gather) {
  const auto echo = [](Connection& peer, Input& in) { peer.send(in.take_all()); };
  return our_server(gather, {.on_data = echo});
}

std::unique_ptr<SocketServer> our_responder(Gather gather) {
  const auto respond = [](Connection& peer, Input& in) {
    while (const auto request = in.take(request_size)) peer.send(*request);
  };
  return our_server(gather, {.on_data = respond});
}

std::unique_ptr<SocketServer> our_source(Gather gather) {
  return our_server(gather, {.on_open = send_pieces, .on_drain = send_pieces});
}

std::unique_ptr<Publisher> our_publisher(Gather gather, Sending sending) {
  return std::make_unique<OurPublisher>(gather, sending);
}

std::unique_ptr<ShortServer> our_short_server(Gather gather, Closer closer) {
  return std::make_unique<OurShortServer>(gather, closer);
}

std::unique_ptr<DatagramServer> our_datagram_server(Gather gather, Replies replies) {
  return std::make_unique<OurDatagramServer>(gather, replies);
}

}  // namespace bench
