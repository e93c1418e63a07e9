// A random tree of coroutines adds up numbers that reach it in every way. It is played once in
// peace, and again with a stall, with budgets that run out anywhere, behind a crowd of other work,
// or in an outer loop. None of those may change the sum.
#include <poll.h>

#include <csignal>

#include "coro/fixture.hpp"
#include "support/seeds.hpp"

namespace test {
namespace {

enum class Kind : std::uint8_t {
  // Leaves, which give their number within 5 ms.
  sleep,
  channel,
  pending,
  descriptor,
  pulse,
  readable,
  datagram,
  tick,
  signal,
  // The rest give the sum of their children.
  call,
  all,
  race,
  group,
  local_group,
  timeout,
  race_with_sleep,
  after_a_timeout
};

struct Node {
  Kind kind;
  int number;
  std::vector<Node> children{};
};

/// A timeout that must expire takes time, so it is drawn only where no other one is running.
Node draw_tree(Random& random, int depth, bool timed) {
  const int choices = static_cast<int>(depth == 0 ? Kind::call : Kind::after_a_timeout) +
                      (depth > 0 && !timed ? 1 : 0);
  Node node{static_cast<Kind>(random.below(choices)), 1 + random.below(1000)};
  if (node.kind < Kind::call) return node;
  timed = timed || node.kind == Kind::timeout || node.kind == Kind::race_with_sleep;
  const bool forks =
      node.kind == Kind::all || node.kind == Kind::group || node.kind == Kind::local_group;
  for (int count = forks ? 2 : 1; count > 0; --count)
    node.children.push_back(draw_tree(random, depth - 1, timed));
  return node;
}

int sum_of(const Node& node) {
  int sum = node.children.empty() ? node.number : 0;
  for (const Node& child : node.children) sum += sum_of(child);
  return sum;
}

struct Troubles {
  bool stall = false;
  bool budgets = false;
  bool crowd = false;
  bool embedded = false;
};

class Play {
 public:
  Play(Random& random, Troubles troubles) : random_(random), troubles_(troubles) {}

  std::optional<int> result_of(const Node& tree) {
    std::optional<int> result;
    const co::Job job = co::spawn(loop_, [&]() -> Async<> { result = co_await evaluate(tree); });
    loop_.after(random_.below(5) * 1ms, [this] { disturb(true); });
    if (!troubles_.embedded) loop_.advance(1h);
    while (troubles_.embedded && job.active() && wait_as_an_outer_loop()) loop_.poll();
    return result;
  }

 private:
  /// False if the loop has nothing more to ask for.
  bool wait_as_an_outer_loop() {
    if (pollfd entry{loop_.fd(), POLLIN, 0}; ::poll(&entry, 1, 0) == 1) return true;
    const auto deadline = loop_.next_deadline();
    if (deadline) loop_.stall(std::max(*deadline - loop_.now(), Duration::zero()));
    return deadline.has_value();
  }

  void disturb(bool surely) {
    if (!surely && !random_.one_in(8)) return;
    if (std::exchange(troubles_.crowd, false)) {
      for (int i = 0; i < 2500; ++i) {
        loop_.post([] {});
        crowd_.push_back(co::spawn(loop_, []() -> Async<> { co_await co::yield(); }));
      }
    }
    if (std::exchange(troubles_.stall, false)) loop_.stall(random_.one_in(2) ? 11ms : 1min);
  }

  static Async<int> never() {
    co::Event event;
    co_await event.wait();
    co_return -1;
  }

  Async<int> leaf(const Node& node) {
    const TimePoint time(node.number % 6 * 1ms);
    co::Channel<int> channel(1);
    co::Pending<int> pending(loop_);
    co::Event event;
    const Pair pair;
    Watcher watcher(loop_, pair.near, Io::read,
                    [&](Io) { watcher = {}, channel.try_send(node.number); });
    co::UdpSocket socket;
    if (node.kind == Kind::datagram) socket = co::UdpSocket(loop_, "0");
    co::Signals signals(loop_, SIGUSR1);
    Timer timer(loop_, [&] {
      if (node.kind == Kind::datagram)
        socket.send_to(std::to_string(node.number), socket.address());
      if (node.kind == Kind::signal) std::raise(SIGUSR1);
      if (node.kind == Kind::channel) channel.try_send(node.number);
      if (node.kind == Kind::descriptor || node.kind == Kind::readable) pair.poke();
      if (node.kind == Kind::pending)
        loop_.post([done = pending.completer(), &node] { done.set(node.number); });
      disturb(false);
    });
    timer.start_at(time);
    for (int ready = padding(); ready > 0; --ready) co_await co::this_loop();

    if (node.kind == Kind::sleep) co_await co::sleep_until(time);
    if (node.kind == Kind::pending) co_return co_await pending.wait();
    if (node.kind == Kind::pulse) {
      loop_.post([&] { event.set(), event.reset(); });
      co_await co::race(never(), event.wait());
    }
    if (node.kind == Kind::readable)
      co_await co::all(co::readable(pair.near), co::writable(pair.near));
    if (node.kind == Kind::tick) co_await ticker_.wait();
    if (node.kind == Kind::signal) co_await signals.wait();
    if (node.kind == Kind::datagram) {
      const co::Datagram datagram = co_await socket.receive();
      co_return std::stoi(datagram.bytes);
    }
    if (node.kind != Kind::channel && node.kind != Kind::descriptor) co_return node.number;
    const auto message = co_await channel.receive();
    co_return message.value_or(-1);
  }

  int padding() { return troubles_.budgets && random_.one_in(2) ? 235 + random_.below(25) : 0; }

  Async<> add_to(int& sum, const Node& node) {
    const int part = co_await evaluate(node);
    sum += part;
  }

  Async<int> in_group(co::Group& group, const Node& node) {
    int sum = 0;
    for (const Node& child : node.children)
      group.spawn([this, &sum, &child] { return add_to(sum, child); });
    co_await group.join();
    co_return sum;
  }

  Async<int> evaluate(const Node& node) {
    disturb(false);
    for (int ready = padding(); ready > 0; --ready) co_await co::this_loop();
    if (node.children.empty()) co_return co_await leaf(node);
    const Node& child = node.children[0];
    if (node.kind == Kind::all) {
      const auto both = co_await co::all(evaluate(child), evaluate(node.children[1]));
      co_return std::get<0>(both) + std::get<1>(both);
    }
    if (node.kind == Kind::race) {
      const auto first = co_await co::race(never(), evaluate(child));
      co_return std::get<1>(first);
    }
    if (node.kind == Kind::group)
      co_return co_await co::with_group([&](co::Group& group) { return in_group(group, node); });
    if (node.kind == Kind::local_group) {
      co::Group group = co_await co::open_group();
      co_return co_await in_group(group, node);
    }
    if (node.kind == Kind::timeout) {
      const auto result = co_await co::within(10ms, evaluate(child));
      co_return result.value_or(-1);
    }
    if (node.kind == Kind::race_with_sleep) {
      const auto first = co_await co::race(co::sleep(10ms), evaluate(child));
      co_return first.index() == 1 ? std::get<1>(first) : -1;
    }
    if (node.kind == Kind::after_a_timeout) co_await co::within(10ms, never());
    co_return co_await evaluate(child);
  }

  Random& random_;
  Troubles troubles_;
  Loop loop_{{.manual_clock = true}};
  co::Ticker ticker_{loop_, 250us, Missed::burst};  // Sixteen leaves get theirs within 5 ms.
  std::vector<co::Job> crowd_;
};

TEST(CoroutineModel, StallsSpentBudgetsAndEmbeddingChangeNoResult) {
  for_each_seed(300, [](Random& random) {
    const Node tree = draw_tree(random, 4, false);
    ASSERT_EQ(Play(random, {}).result_of(tree), sum_of(tree));
    const Troubles troubles{!random.one_in(4), random.one_in(2), random.one_in(8),
                            random.one_in(2)};
    EXPECT_EQ(Play(random, troubles).result_of(tree), sum_of(tree))
        << fmt::format("stall {}, budgets {}, crowd {}, embedded {}", troubles.stall,
                       troubles.budgets, troubles.crowd, troubles.embedded);
  });
}

}  // namespace
}  // namespace test
