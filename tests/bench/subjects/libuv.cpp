// libuv: cached time, whole milliseconds, and uv_try_write into a fixed buffer.
#include <uv.h>

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "subjects/subjects.hpp"

namespace bench {
namespace {

/// Declare it after the handles, since it closes them.
struct UvHandle : uv_loop_t {
  UvHandle() : uv_loop_t{} { uv_loop_init(this); }
  UvHandle(const UvHandle&) = delete;
  UvHandle& operator=(const UvHandle&) = delete;
  ~UvHandle() {
    uv_walk(
        this, [](uv_handle_t* handle, void* /*argument*/) { uv_close(handle, nullptr); }, nullptr);
    uv_run(this, UV_RUN_NOWAIT);
    uv_loop_close(this);
  }
};

std::uint64_t whole_milliseconds(Duration delay) {
  return static_cast<std::uint64_t>(std::chrono::ceil<std::chrono::milliseconds>(delay).count());
}

class UvTimers final : public Timers {
 public:
  explicit UvTimers(std::size_t count) : timers_(count) {
    for (uv_timer_t& timer : timers_) {
      uv_timer_init(&loop_, &timer);
      timer.data = this;
    }
  }

  void start(std::span<const Op> ops) override {
    uv_update_time(&loop_);
    const auto on_timer = [](uv_timer_t* timer) { ++static_cast<UvTimers*>(timer->data)->fired; };
    for (const Op& op : ops)
      uv_timer_start(&timers_[op.timer], on_timer, whole_milliseconds(op.delay()), 0);
  }
  void stop(std::span<const Op> ops) override {
    for (const Op& op : ops) uv_timer_stop(&timers_[op.timer]);
  }
  bool step() override {
    uv_run(&loop_, UV_RUN_NOWAIT);
    return false;
  }

 private:
  std::vector<uv_timer_t> timers_;
  UvHandle loop_;
};

class UvLoop final : public EventLoop {
 public:
  UvLoop() { uv_timer_init(&loop_, &timer_); }

  void wait(Duration delay, const std::function<void()>& fired) override {
    uv_update_time(&loop_);
    timer_.data = const_cast<std::function<void()>*>(&fired);
    const auto on_timer = [](uv_timer_t* timer) {
      (*static_cast<std::function<void()>*>(timer->data))();
      uv_stop(timer->loop);
    };
    uv_timer_start(&timer_, on_timer, whole_milliseconds(delay), 0);
    uv_run(&loop_, UV_RUN_DEFAULT);
  }
  void watch(int fd, std::function<void()>& readable) override {
    uv_poll_t& watcher = watchers_.emplace_back();
    uv_poll_init(&loop_, &watcher, fd);
    watcher.data = &readable;
    uv_poll_start(&watcher, UV_READABLE, [](uv_poll_t* ready, int /*status*/, int /*events*/) {
      (*static_cast<std::function<void()>*>(ready->data))();
    });
  }

 private:
  uv_timer_t timer_{};
  std::deque<uv_poll_t> watchers_;
  UvHandle loop_;
};

void lend_buffer(uv_handle_t* /*socket*/, std::size_t /*suggested*/, uv_buf_t* buffer) {
  static std::array<char, 65536> bytes;
  *buffer = {bytes.data(), bytes.size()};
}

class UvEcho final : public SocketServer {
 public:
  void adopt(int fd) override {
    uv_tcp_t& socket = sockets_.emplace_back();
    uv_tcp_init(&loop_, &socket);
    uv_tcp_open(&socket, fd);
    uv_read_start(reinterpret_cast<uv_stream_t*>(&socket), lend_buffer, on_read);
  }
  void poll() override { uv_run(&loop_, UV_RUN_NOWAIT); }

 private:
  static void on_read(uv_stream_t* socket, ssize_t count, const uv_buf_t* buffer) {
    const uv_buf_t reply{buffer->base, static_cast<std::size_t>(count)};
    if (count > 0) uv_try_write(socket, &reply, 1);
  }

  std::deque<uv_tcp_t> sockets_;
  UvHandle loop_;
};

class UvShortServer final : public ShortServer {
 public:
  explicit UvShortServer(Closer closer) : closer_(closer) {
    loop_.data = this;
    uv_tcp_init(&loop_, &listener_);
    uv_ip4_addr("127.0.0.1", 0, &local_);
    auto* address = reinterpret_cast<sockaddr*>(&local_);
    int size = sizeof(local_);
    // Accepted sockets inherit TCP_NODELAY, which saves a call for each.
    require(uv_tcp_bind(&listener_, address, 0) == 0 && uv_tcp_nodelay(&listener_, 1) == 0 &&
                uv_listen(reinterpret_cast<uv_stream_t*>(&listener_), SOMAXCONN, on_accept) == 0,
            "libuv cannot listen");
    uv_tcp_getsockname(&listener_, address, &size);
  }

  [[nodiscard]] std::uint16_t port() const override { return ntohs(local_.sin_port); }
  void poll() override { uv_run(&loop_, UV_RUN_NOWAIT); }
  [[nodiscard]] std::size_t size() const override { return size_; }

 private:
  static UvShortServer& owner(uv_loop_t* loop) { return *static_cast<UvShortServer*>(loop->data); }

  static void on_accept(uv_stream_t* listener, int status) {
    if (status != 0) return;
    auto* socket = new uv_tcp_t;
    uv_tcp_init(listener->loop, socket);
    uv_accept(listener, reinterpret_cast<uv_stream_t*>(socket));
    uv_read_start(reinterpret_cast<uv_stream_t*>(socket), lend_buffer, on_read);
    ++owner(listener->loop).size_;
  }
  static void on_read(uv_stream_t* socket, ssize_t count, const uv_buf_t* buffer) {
    const uv_buf_t reply{buffer->base, static_cast<std::size_t>(count)};
    if (count > 0) uv_try_write(socket, &reply, 1);
    if (count < 0 || (count > 0 && owner(socket->loop).closer_ == Closer::server)) {
      uv_close(reinterpret_cast<uv_handle_t*>(socket), on_close);
    }
  }
  static void on_close(uv_handle_t* socket) {
    --owner(socket->loop).size_;
    delete reinterpret_cast<uv_tcp_t*>(socket);
  }

  Closer closer_;
  std::size_t size_ = 0;
  sockaddr_in local_{};
  uv_tcp_t listener_{};
  UvHandle loop_;
};

class UvDatagramServer final : public DatagramServer {
 public:
  UvDatagramServer(Replies replies, bool queues) : replies_(replies), queues_(queues) {
    socket_.data = this;
    uv_ip4_addr("127.0.0.1", 0, &local_);
    auto* address = reinterpret_cast<sockaddr*>(&local_);
    int size = sizeof(local_);
    require(uv_udp_init_ex(&loop_, &socket_, AF_INET | UV_UDP_RECVMMSG) == 0 &&
                uv_udp_bind(&socket_, address, 0) == 0 &&
                uv_udp_recv_start(&socket_, lend_batch, on_datagram) == 0 &&
                uv_udp_using_recvmmsg(&socket_) == 1,
            "libuv cannot receive with recvmmsg");
    uv_udp_getsockname(&socket_, address, &size);
  }

  [[nodiscard]] std::uint16_t port() const override { return ntohs(local_.sin_port); }
  void poll() override {
    do {
      uv_run(&loop_, UV_RUN_NOWAIT);
    } while (uv_udp_get_send_queue_count(&socket_) > 0);
  }

 private:
  struct Reply {
    uv_udp_send_t request;
    std::array<char, request_size> bytes;
  };

  /// libuv fetches one datagram for each 64 KiB of this, and at most 20.
  static void lend_batch(uv_handle_t* /*socket*/, std::size_t /*suggested*/, uv_buf_t* buffer) {
    static std::array<char, 20 * piece_size> bytes;
    *buffer = {bytes.data(), bytes.size()};
  }
  static void on_datagram(uv_udp_t* socket, ssize_t count, const uv_buf_t* buffer,
                          const sockaddr* from, unsigned /*flags*/) {
    if (count < 0 || from == nullptr) return;
    auto& server = *static_cast<UvDatagramServer*>(socket->data);
    ++server.received;
    if (server.replies_ == Replies::none) return;
    uv_buf_t reply{buffer->base, static_cast<std::size_t>(count)};
    if (!server.queues_) return static_cast<void>(uv_udp_try_send(socket, &reply, 1, from));
    Reply& kept = server.queue_[server.received % burst_size];
    std::copy_n(std::exchange(reply.base, kept.bytes.data()), request_size, kept.bytes.data());
    uv_udp_send(&kept.request, socket, &reply, 1, from, nullptr);
  }

  Replies replies_;
  bool queues_;
  std::array<Reply, burst_size> queue_{};
  sockaddr_in local_{};
  uv_udp_t socket_{};
  UvHandle loop_;
};

}  // namespace

std::unique_ptr<DatagramServer> libuv_datagram_server(Replies replies) {
  return std::make_unique<UvDatagramServer>(replies, false);
}

std::unique_ptr<DatagramServer> libuv_queueing_datagram_server(Replies replies) {
  return std::make_unique<UvDatagramServer>(replies, true);
}

std::unique_ptr<ShortServer> libuv_short_server(Closer closer) {
  return std::make_unique<UvShortServer>(closer);
}

const Library libuv{make<Timers, UvTimers>, make<EventLoop, UvLoop>, make<SocketServer, UvEcho>};

}  // namespace bench
