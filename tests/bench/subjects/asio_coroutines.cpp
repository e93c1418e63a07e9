// Asio's coroutines: no locks, concrete executor types throughout, and a synchronous write.
#include <array>
#include <asio/co_spawn.hpp>
#include <asio/detached.hpp>
#include <asio/experimental/awaitable_operators.hpp>
#include <asio/experimental/channel.hpp>
#include <asio/experimental/deferred.hpp>
#include <asio/experimental/parallel_group.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/steady_timer.hpp>

#include "subjects/coroutines.hpp"

namespace bench {
namespace {
namespace with_asio {

using namespace asio::experimental::awaitable_operators;
using asio::experimental::deferred;
using Mark = std::function<void()>;
using Concrete = asio::io_context::executor_type;
template <class T = void>
using Awaitable = asio::awaitable<T, Concrete>;
using SteadyTimer = asio::steady_timer::rebind_executor<Concrete>::other;
using TcpSocket = asio::ip::tcp::socket::rebind_executor<Concrete>::other;
using Channel = asio::experimental::basic_channel<Concrete, asio::experimental::channel_traits<>,
                                                  void(std::error_code, int)>;
constexpr asio::use_awaitable_t<Concrete> awaited;

[[gnu::noinline]] Awaitable<int> successor(int number) { co_return number + 1; }

Awaitable<> calls(asio::io_context& /*context*/, int count, const Mark& mark) {
  for (int i = -warm_up; i < count;) {
    if (i == 0) mark();
    i = co_await successor(i);
  }
  mark();
}

// `try_send` saves a trip through the scheduler, and here there is always room.
Awaitable<> answer(Channel& requests, Channel& replies, int count) {
  for (int number = -warm_up; number < count;) {
    number = 1 + co_await requests.async_receive(awaited);
    replies.try_send(std::error_code(), number);
  }
}

enum class Limit { none, parallel_group, with_operator };

template <Limit Kind>
Awaitable<> ask(asio::io_context& context, int count, const Mark& mark) {
  Channel requests(context, 1);
  Channel replies(context, 1);
  SteadyTimer timer(context);
  asio::co_spawn(context.get_executor(), answer(requests, replies, count), asio::detached);
  for (int i = -warm_up; i < count;) {
    if (i == 0) mark();
    requests.try_send(std::error_code(), i);
    if constexpr (Kind == Limit::none) {
      i = co_await replies.async_receive(awaited);
    } else if constexpr (Kind == Limit::parallel_group) {
      timer.expires_after(read_timeout);
      auto group = asio::experimental::make_parallel_group(replies.async_receive(deferred),
                                                           timer.async_wait(deferred));
      i = std::get<2>(co_await group.async_wait(asio::experimental::wait_for_one(), awaited));
    } else {
      timer.expires_after(read_timeout);
      i = std::get<0>(co_await (replies.async_receive(awaited) || timer.async_wait(awaited)));
    }
  }
  mark();
}

template <auto Coroutine>
void run(int count, const Mark& mark) {
  asio::io_context context(ASIO_CONCURRENCY_HINT_UNSAFE);
  asio::co_spawn(context.get_executor(), Coroutine(context, count, mark), asio::detached);
  context.run();
}

Awaitable<> increment(int& number) {
  ++number;
  co_return;
}

void spawns(int count, const Mark& mark) {
  asio::io_context context(ASIO_CONCURRENCY_HINT_UNSAFE);
  for (int done = -warm_up; done < count;) {
    if (done == 0) mark();
    for (int i = 0; i < spawn_batch; ++i) {
      asio::co_spawn(context.get_executor(), increment(done), asio::detached);
    }
    context.restart();
    context.run();
  }
  mark();
}

/// With a watchdog, as in Asio's own example of timeouts, a read only has to move a deadline.
Awaitable<> echo_until(TcpSocket& socket, TimePoint& deadline) {
  std::array<char, session_buffer> buffer{};
  while (true) {
    deadline = steady_now() + read_timeout;
    const std::size_t count = co_await socket.async_read_some(asio::buffer(buffer), awaited);
    socket.write_some(asio::buffer(buffer, count));
  }
}

Awaitable<> watchdog(Concrete executor, const TimePoint& deadline) {
  SteadyTimer timer(executor);
  while (deadline > steady_now()) {
    timer.expires_at(deadline);
    co_await timer.async_wait(awaited);
  }
}

Awaitable<> session_with_watchdog(TcpSocket socket) {
  TimePoint deadline = steady_now() + read_timeout;
  co_await (echo_until(socket, deadline) || watchdog(socket.get_executor(), deadline));
}

Awaitable<> session_with_operator(TcpSocket socket) {
  std::array<char, session_buffer> buffer{};
  SteadyTimer timer(socket.get_executor());
  while (true) {
    timer.expires_after(read_timeout);
    const auto result = co_await (socket.async_read_some(asio::buffer(buffer), awaited) ||
                                  timer.async_wait(awaited));
    if (result.index() != 0) co_return;
    socket.write_some(asio::buffer(buffer, std::get<0>(result)));
  }
}

template <auto Session>
class Echo final : public SocketServer {
 public:
  void adopt(int fd) override {
    asio::co_spawn(context_.get_executor(), Session(TcpSocket(context_, asio::ip::tcp::v4(), fd)),
                   asio::detached);
  }
  void poll() override { context_.poll(); }

 private:
  asio::io_context context_{ASIO_CONCURRENCY_HINT_UNSAFE};
};

}  // namespace with_asio
}  // namespace

const CoroutineLibrary asio_coroutines{
    with_asio::run<with_asio::calls>, with_asio::run<with_asio::ask<with_asio::Limit::none>>,
    with_asio::run<with_asio::ask<with_asio::Limit::parallel_group>>, with_asio::spawns,
    make<SocketServer, with_asio::Echo<with_asio::session_with_watchdog>>};

void asio_round_trip_with_operator(int count, const std::function<void()>& mark) {
  with_asio::run<with_asio::ask<with_asio::Limit::with_operator>>(count, mark);
}

std::unique_ptr<SocketServer> asio_echo_with_operator() {
  return make<SocketServer, with_asio::Echo<with_asio::session_with_operator>>();
}

}  // namespace bench
