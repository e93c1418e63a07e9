// tickloop's coroutines, written as the manual teaches.
#include <array>
#include <tickloop/coro.hpp>

#include "subjects/coroutines.hpp"

namespace bench {
namespace {
namespace with_tickloop {

namespace co = tickloop::co;
using Mark = std::function<void()>;

[[gnu::noinline]] co::Async<int> successor(int number) { co_return number + 1; }

co::Async<> calls(int count, const Mark& mark) {
  for (int i = -warm_up; i < count;) {
    if (i == 0) mark();
    i = co_await successor(i);
  }
  mark();
}

co::Async<> answer(co::Channel<int>& requests, co::Channel<int>& replies) {
  while (const auto number = co_await requests.receive()) co_await replies.send(*number + 1);
}

template <bool Timed>
co::Async<> ask(int count, const Mark& mark) {
  co::Channel<int> requests(1);
  co::Channel<int> replies(1);
  tickloop::Loop& loop = co_await co::this_loop();
  const co::Job partner = co::spawn(loop, answer, std::ref(requests), std::ref(replies));
  for (int i = -warm_up; i < count;) {
    if (i == 0) mark();
    co_await requests.send(i);
    if constexpr (Timed) {
      i = *co_await co::timeout(read_timeout, replies.receive());
    } else {
      i = *co_await replies.receive();
    }
  }
  mark();
}

template <auto Coroutine>
void run(int count, const Mark& mark) {
  tickloop::Loop loop;
  co::run(loop, Coroutine, count, std::cref(mark));
}

co::Async<> increment(int& number) {
  ++number;
  co_return;
}

void spawns(int count, const Mark& mark) {
  tickloop::Loop loop;
  std::array<co::Job, spawn_batch> batch;
  for (int done = -warm_up; done < count;) {
    if (done == 0) mark();
    for (co::Job& job : batch) job = co::spawn(loop, increment, std::ref(done));
    while (batch.back().active()) loop.poll();
  }
  mark();
}

co::Async<> session(co::Socket peer) {
  std::array<char, session_buffer> buffer{};
  while (const std::size_t count = co_await co::timeout(read_timeout, peer.read_into(buffer))) {
    co_await peer.write({buffer.data(), count});
  }
}

class Echo final : public SocketServer {
 public:
  void adopt(int fd) override { server_.adopt(fd); }
  void poll() override { loop_.poll(); }

 private:
  tickloop::Loop loop_;
  tickloop::Server server_ = co::serve(loop_, "127.0.0.1:0", session);
};

}  // namespace with_tickloop
}  // namespace

const CoroutineLibrary our_coroutines{
    with_tickloop::run<with_tickloop::calls>, with_tickloop::run<with_tickloop::ask<false>>,
    with_tickloop::run<with_tickloop::ask<true>>, with_tickloop::spawns,
    make<SocketServer, with_tickloop::Echo>};

}  // namespace bench
