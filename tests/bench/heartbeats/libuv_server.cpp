// heartbeat_server on libuv. It runs until it is killed.
#include <uv.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "heartbeats/protocol.hpp"

namespace {

struct Client {
  uv_tcp_t socket{};
  uv_timer_t timer{};
  std::uint64_t heard_at = 0;
  std::unique_ptr<std::string> unfinished;

  uv_stream_t* stream() { return reinterpret_cast<uv_stream_t*>(&socket); }
};

struct Write {
  uv_write_t request{};
  std::string bytes;
};

/// libuv calls back in the reverse order of the closes, so the socket's callback is the last.
void drop(Client& client) {
  uv_close(reinterpret_cast<uv_handle_t*>(&client.socket),
           [](uv_handle_t* socket) { delete static_cast<Client*>(socket->data); });
  uv_close(reinterpret_cast<uv_handle_t*>(&client.timer), nullptr);
}

void send(Client& client, std::string_view bytes) {
  uv_buf_t buffer{const_cast<char*>(bytes.data()), bytes.size()};
  const int written = uv_try_write(client.stream(), &buffer, 1);
  if (written < 0 && written != UV_EAGAIN) return drop(client);
  bytes.remove_prefix(static_cast<std::size_t>(std::max(written, 0)));
  if (bytes.empty()) return;
  auto* rest = new Write{{}, std::string(bytes)};
  rest->request.data = rest;
  buffer = {rest->bytes.data(), rest->bytes.size()};
  uv_write(&rest->request, client.stream(), &buffer, 1,
           [](uv_write_t* done, int /*status*/) { delete static_cast<Write*>(done->data); });
}

void on_timer(uv_timer_t* timer) {
  Client& client = *static_cast<Client*>(timer->data);
  const std::chrono::milliseconds silence(uv_now(timer->loop) - client.heard_at);
  if (silence >= protocol::timeout) return drop(client);
  send(client, "PING\n");
}

void lend_buffer(uv_handle_t* /*socket*/, std::size_t /*suggested*/, uv_buf_t* buffer) {
  static std::array<char, 65536> bytes;
  *buffer = {bytes.data(), bytes.size()};
}

void on_read(uv_stream_t* socket, ssize_t count, const uv_buf_t* buffer) {
  Client& client = *static_cast<Client*>(socket->data);
  std::string reply;
  if (count < 0 ||
      !protocol::answer(client.unfinished, {buffer->base, static_cast<std::size_t>(count)}, reply))
    return drop(client);
  client.heard_at = uv_now(socket->loop);
  if (!reply.empty()) send(client, reply);
}

void on_accept(uv_stream_t* listener, int status) {
  if (status != 0) return;
  auto* client = new Client;
  uv_tcp_init(listener->loop, &client->socket);
  uv_timer_init(listener->loop, &client->timer);
  client->socket.data = client->timer.data = client;
  client->heard_at = uv_now(listener->loop);
  uv_accept(listener, client->stream());
  uv_read_start(client->stream(), lend_buffer, on_read);
  uv_timer_start(&client->timer, on_timer, protocol::interval.count(), protocol::interval.count());
}

}  // namespace

int main() {
  std::signal(SIGPIPE, SIG_IGN);
  uv_tcp_t listener;
  uv_tcp_init(uv_default_loop(), &listener);
  sockaddr_in local{};
  uv_ip4_addr("127.0.0.1", 0, &local);
  auto* address = reinterpret_cast<sockaddr*>(&local);
  int size = sizeof(local);
  if (uv_tcp_bind(&listener, address, 0) != 0 || uv_tcp_nodelay(&listener, 1) != 0 ||
      uv_listen(reinterpret_cast<uv_stream_t*>(&listener), SOMAXCONN, on_accept) != 0)
    return 1;
  uv_tcp_getsockname(&listener, address, &size);
  std::printf("listening on 127.0.0.1:%d\n", ntohs(local.sin_port));
  std::fflush(stdout);
  return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
