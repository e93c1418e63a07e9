// Random trees of races, timeouts and groups pass messages, and are cancelled at random. No message
// may be lost or doubled, and every frame must be destroyed once.
#include <csignal>
#include <set>

#include "coro/fixture.hpp"
#include "support/seeds.hpp"

namespace test {
namespace {

class Forest {
 public:
  explicit Forest(Random& random) : random_(random) {}

  void play() {
    for (int step = 0; step < 40; ++step) {
      co::Job& job = jobs_[random_.below(jobs_.size())];
      if (!job.active() || random_.one_in(4)) job = co::spawn(loop_, [this] { return tree(4); });
      if (random_.one_in(3)) sent(channel().try_send(next_), next_);
      ++next_;
      if (random_.one_in(3)) feed();
      message_of<std::range_error>(
          [&] { random_.one_in(2) ? loop_.poll() : loop_.advance(delay()); });
    }
    jobs_ = {};
    EXPECT_EQ(frames_, 0);
    co::run(loop_, [this] { return drain(); });
    EXPECT_EQ(in_flight_, std::set<int>());
    EXPECT_EQ(bytes_, 0);
    EXPECT_EQ(signals_owed_, 0);
    EXPECT_EQ(ticks_, static_cast<std::uint64_t>(loop_.now().time_since_epoch() / 1ms));
  }

 private:
  struct Counted {
    explicit Counted(int& counter) : count(++counter) {}
    ~Counted() { --count; }
    int& count;
  };

  co::Channel<int>& channel() { return channels_[random_.below(channels_.size())]; }
  Duration delay() { return random_.below(4) * 1ms; }
  void sent(bool accepted, int message) {
    EXPECT_TRUE(!accepted || in_flight_.insert(message).second);
  }
  void received(std::optional<int> message) {
    EXPECT_EQ(in_flight_.erase(message.value_or(-1)), 1U);
  }

  /// Sends something from outside the coroutines.
  void feed() {
    const int choice = random_.below(3);
    if (choice == 0) {
      sent(!socket_.send_to(std::to_string(next_), socket_.address()), next_);
      ++next_;
    } else if (choice == 1) {
      pair_.poke();
      ++bytes_;
    } else if (signals_owed_ == 0) {  // Two that come together may count as one.
      std::raise(SIGUSR1);
      ++signals_owed_;
    }
  }

  Async<> take_from_outside() {
    const auto first = co_await co::race(socket_.receive(), co::readable(pair_.near),
                                         signals_.wait(), ticker_.wait(), co::sleep(delay()));
    if (first.index() == 0) received(std::stoi(std::get<0>(first).bytes));
    if (char byte = 0; first.index() == 1) {
      EXPECT_EQ(::read(pair_.near, &byte, 1), 1);
      --bytes_;
    }
    if (first.index() == 2) --signals_owed_;
    if (first.index() == 3) ticks_ += 1 + std::get<3>(first);
  }

  Async<> drain() {
    for (int left = 60; left > 0; --left) co_await take_from_outside();
    ticks_ += 1 + co_await ticker_.wait();
    for (co::Channel<int>& each : channels_) {
      each.close();
      while (const auto message = co_await each.receive()) received(message);
    }
    const auto both = co_await co::all(permits_.acquire(), permits_.acquire());  // None is lost.
  }

  /// The message is still in the frame when this returns, so a result that is dropped would lose
  /// it.
  Async<std::optional<int>> fetch() {
    const Counted counted(frames_);
    co_return co_await channel().receive();
  }

  Async<> leaf() {
    const Counted counted(frames_);
    const int choice = random_.below(24);
    const int message = next_++;
    if (random_.one_in(20)) loop_.stall(delay());
    // This spends the budget somewhere within what follows.
    for (int ready = random_.one_in(100) ? 240 + random_.below(16) : 0; ready > 0; --ready)
      co_await co::this_loop();
    if (choice < 6) {
      const auto accepted = co_await co::within(delay(), channel().send(message));
      sent(accepted.has_value(), message);
    } else if (choice < 9) {
      if (const auto result = co_await co::within(delay(), fetch())) received(*result);
    } else if (choice < 14) {
      const auto first = co_await co::race(channel().receive(), co::timeout(1h, fetch()), fetch(),
                                           channel().receive());
      std::visit([this](std::optional<int> result) { received(result); }, first);
    } else if (choice < 16) {
      const auto permit = co_await permits_.acquire();
      const Counted holding(holders_);
      EXPECT_LE(holders_, 2);
      co_await co::sleep(delay());
    } else if (choice < 18) {
      co_await co::yield();
    } else if (choice == 18) {
      jobs_[random_.below(jobs_.size())].cancel();
    } else if (choice < 23) {
      co_await take_from_outside();
    } else {
      throw std::range_error("from a leaf");
    }
  }

  Async<> group_body(co::Group& group, int depth) {
    const Counted counted(frames_);
    for (int children = random_.below(4); children > 0; --children)
      group.spawn([this, depth] { return tree(depth); });
    co_await tree(depth);
    if (random_.one_in(2)) co_await group.join();
  }

  Async<> local_group(int depth) {
    int alive = 0;
    bool failed = false;
    const Counted earlier(alive);
    co::Group group = co_await co::open_group();
    const auto child = [&, depth]() -> Async<> {
      const auto check = on_destruction([&] { EXPECT_EQ(alive, 1); });
      try {
        co_await tree(depth);
      } catch (const std::range_error&) {
        failed = true;
        throw;
      }
    };
    for (int children = random_.below(3); children > 0; --children) group.spawn(child);
    co_await group_body(group, depth);
    EXPECT_FALSE(failed) << "a child's exception was lost";
  }

  Async<> tree(int depth) {
    const Counted counted(frames_);
    for (int steps = 1 + random_.below(2); steps > 0; --steps) {
      const int choice = depth == 0 ? 0 : random_.below(7);
      try {
        if (choice == 0) co_await leaf();
        if (choice == 1) co_await co::race(tree(depth - 1), co::all(tree(depth - 1), leaf()));
        if (choice == 2) co_await co::all(tree(depth - 1), tree(depth - 1));
        if (choice == 3) co_await co::within(delay(), tree(depth - 1));
        if (choice == 4)
          co_await co::with_group([&](co::Group& group) { return group_body(group, depth - 1); });
        if (choice == 5) co_await tree(depth - 1);
        if (choice == 6) co_await local_group(depth - 1);
      } catch (const std::range_error&) {
        if (random_.one_in(2)) throw;
      }
    }
  }

  Random& random_;
  Loop loop_{{.manual_clock = true}};
  std::array<co::Channel<int>, 2> channels_{co::Channel<int>(1), co::Channel<int>(3)};
  co::Semaphore permits_{2};
  co::UdpSocket socket_{loop_, "0"};
  co::Signals signals_{loop_, SIGUSR1};
  co::Ticker ticker_{loop_, 1ms};
  Pair pair_;
  int bytes_ = 0;
  int signals_owed_ = 0;
  std::uint64_t ticks_ = 0;
  std::set<int> in_flight_;
  int next_ = 0;
  int frames_ = 0;
  int holders_ = 0;
  std::array<co::Job, 5> jobs_;
};

TEST(CoroutineModel, LosesAndDoublesNoMessageAndDestroysEveryFrameOnce) {
  for_each_seed(500, [](Random& random) { Forest(random).play(); });
}

}  // namespace
}  // namespace test
