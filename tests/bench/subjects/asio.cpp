// Asio: no locks, a concrete executor, absolute deadlines, and a synchronous write.
#include <array>
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/posix/basic_stream_descriptor.hpp>
#include <asio/steady_timer.hpp>
#include <deque>

#include "subjects/subjects.hpp"

namespace bench {
namespace {

using Executor = asio::io_context::executor_type;
using AsioTimer = asio::steady_timer::rebind_executor<Executor>::other;
using AsioSocket = asio::ip::tcp::socket::rebind_executor<Executor>::other;

class AsioTimers final : public Timers {
 public:
  explicit AsioTimers(std::size_t count) {
    timers_.reserve(count);
    while (timers_.size() < count) timers_.emplace_back(context_);
  }

  void start(std::span<const Op> ops) override {
    const TimePoint now = steady_now();
    each(ops, [&](AsioTimer& timer, const Op& op) {
      const std::size_t cancelled = timer.expires_at(now + op.delay());
      timer.async_wait([this](std::error_code error) { fired += error ? 0U : 1U; });
      return cancelled;
    });
  }
  void stop(std::span<const Op> ops) override {
    each(ops, [](AsioTimer& timer, const Op&) { return timer.cancel(); });
  }
  /// Asio looks at its timers only when its timerfd rings, which a skipped clock does not cause.
  bool step() override {
    bool rung = false;
    bell_.expires_at(TimePoint());
    bell_.async_wait([&](std::error_code) { rung = true; });
    while (!rung) context_.poll();
    return false;
  }

 private:
  /// A cancelled wait still calls its handler. Running those while they are in the cache is
  /// fastest.
  template <class Action>
  void each(std::span<const Op> ops, Action action) {
    std::size_t cancelled = 0;
    for (const Op& op : ops) {
      if ((cancelled += action(timers_[op.timer], op)) < 256) continue;
      context_.poll();
      cancelled = 0;
    }
    if (cancelled > 0) context_.poll();
  }

  asio::io_context context_{ASIO_CONCURRENCY_HINT_UNSAFE};
  asio::executor_work_guard<Executor> work_{context_.get_executor()};
  AsioTimer bell_{context_};
  std::vector<AsioTimer> timers_;
};

class AsioLoop final : public EventLoop {
 public:
  ~AsioLoop() override {
    for (auto& descriptor : descriptors_) descriptor.release();
  }

  void wait(Duration delay, const std::function<void()>& fired) override {
    timer_.expires_after(delay);
    timer_.async_wait([&](std::error_code) {
      fired();
      context_.stop();
    });
    context_.restart();
    context_.run();
  }
  void watch(int fd, std::function<void()>& readable) override {
    await(descriptors_.emplace_back(context_, fd), readable);
  }

  void repeat(TimePoint first, Duration period, Duration /*slack*/) override {
    run_every(background_.emplace_back(context_), first, period);
  }

 private:
  void run_every(AsioTimer& timer, TimePoint next, Duration period) {
    timer.expires_at(next);
    timer.async_wait([this, &timer, period](std::error_code error) {
      if (error) return;
      ++repeats;
      run_every(timer, timer.expiry() + period, period);
    });
  }

  using Descriptor = asio::posix::basic_stream_descriptor<Executor>;

  static void await(Descriptor& descriptor, std::function<void()>& readable) {
    descriptor.async_wait(Descriptor::wait_read, [&](std::error_code) {
      readable();
      await(descriptor, readable);
    });
  }

  asio::io_context context_{ASIO_CONCURRENCY_HINT_UNSAFE};
  AsioTimer timer_{context_};
  std::deque<Descriptor> descriptors_;
  std::deque<AsioTimer> background_;
};

class AsioEcho final : public SocketServer {
 public:
  void adopt(int fd) override {
    read(sessions_.emplace_back(Session{{context_, asio::ip::tcp::v4(), fd}}));
  }
  void poll() override { context_.poll(); }

 private:
  struct Session {
    AsioSocket socket;
    std::array<char, 1024> buffer{};
  };

  static void read(Session& session) {
    session.socket.async_read_some(asio::buffer(session.buffer),
                                   [&](std::error_code error, std::size_t count) {
                                     if (error) return;
                                     session.socket.write_some(asio::buffer(session.buffer, count));
                                     read(session);
                                   });
  }

  asio::io_context context_{ASIO_CONCURRENCY_HINT_UNSAFE};
  std::deque<Session> sessions_;
};

class AsioShortServer final : public ShortServer {
 public:
  explicit AsioShortServer(Closer closer) : closer_(closer) {
    // Accepted sockets inherit TCP_NODELAY, which saves a call for each.
    acceptor_.set_option(asio::ip::tcp::no_delay(true));
    accept();
  }

  [[nodiscard]] std::uint16_t port() const override { return acceptor_.local_endpoint().port(); }
  void poll() override { context_.poll(); }
  [[nodiscard]] std::size_t size() const override { return size_; }

 private:
  struct Session {
    explicit Session(AsioSocket accepted) : socket(std::move(accepted)) {}

    AsioSocket socket;
    std::array<char, request_size> buffer{};
  };

  void accept() {
    acceptor_.async_accept([this](std::error_code error, AsioSocket socket) {
      if (error) return;
      ++size_;
      read(std::make_unique<Session>(std::move(socket)));
      accept();
    });
  }
  /// The pending handler owns the session, so the socket is closed when no further read is started.
  void read(std::unique_ptr<Session> owner) {
    Session& session = *owner;
    session.socket.async_read_some(
        asio::buffer(session.buffer),
        [this, owner = std::move(owner)](std::error_code error, std::size_t count) mutable {
          if (!error) owner->socket.write_some(asio::buffer(owner->buffer, count));
          if (!error && closer_ == Closer::client) return read(std::move(owner));
          --size_;
        });
  }

  Closer closer_;
  std::size_t size_ = 0;
  asio::io_context context_{ASIO_CONCURRENCY_HINT_UNSAFE};
  asio::basic_socket_acceptor<asio::ip::tcp, Executor> acceptor_{
      context_, {asio::ip::address_v4::loopback(), 0}};
};

}  // namespace

std::unique_ptr<ShortServer> asio_short_server(Closer closer) {
  return std::make_unique<AsioShortServer>(closer);
}

const Library asio_library{make<Timers, AsioTimers>, make<EventLoop, AsioLoop>,
                           make<SocketServer, AsioEcho>};

}  // namespace bench
