// A group of loops that is stopped while it is busy loses nothing.
#include <array>
#include <deque>
#include <set>
#include <tickloop/coro.hpp>
#include <tickloop/loop_group.hpp>

#include "support/common.hpp"
#include "support/seeds.hpp"

namespace test {
namespace {

constexpr std::size_t loop_count = 4;

/// What the servers did, added up as they are destroyed.
struct Record {
  std::size_t taken = 0;
  std::set<std::string> applied;
};

/// Stores each line on the loop that its hash chooses, and then sends it back.
class Shard {
 public:
  Shard(Loop& loop, LoopGroup<Shard>& group, const Address& address, bool coroutines,
        Record& record)
      : loop_(loop), group_(group), record_(record) {
    const ServerOptions shared{.reuse_port = true};
    const auto session = [this](co::Socket peer) { return serve(std::move(peer)); };
    const auto on_data = [this](Connection& peer, Input& in) {
      while (const auto line = in.take_line()) forward(peer, std::string(*line));
    };
    server_ = coroutines ? co::serve(loop, address, session, {}, shared)
                         : Server(loop, address, {.on_data = on_data}, {}, shared);
  }
  ~Shard() {
    record_.taken += taken_;
    record_.applied.merge(keys_);
  }

  void shutdown(Duration grace, Task done) { server_.shutdown(grace, std::move(done)); }

 private:
  /// Counts a write, and says which loop it is for.
  std::size_t route(const std::string& key) {
    ++taken_;
    return std::hash<std::string>()(key) % loop_count;
  }

  std::string put(const std::string& key) { return *keys_.insert(key).first + "\n"; }

  void forward(Connection& peer, const std::string& key) {
    group_.call(
        loop_, route(key), [key](Shard& shard) { return shard.put(key); },
        [reply = peer.hold()](std::future<std::string> line) {
          if (reply) reply.get()->send(line.get());
        });
  }

  co::Async<> serve(co::Socket peer) {
    while (const auto key = co_await peer.read_line()) {
      const std::string line = co_await co::call(group_, route(*key), &Shard::put, *key);
      co_await peer.write(line);
    }
  }

  Loop& loop_;
  LoopGroup<Shard>& group_;
  Record& record_;
  std::size_t taken_ = 0;
  std::set<std::string> keys_;
  Server server_;
};

class ShardedServer : public testing::TestWithParam<bool> {};

TEST_P(ShardedServer, AcknowledgesEveryWriteThatItAppliedWhenStoppedUnderLoad) {
  for_each_seed(100, [](Random& random) {
    Record record;
    std::set<std::string> acknowledged;
    // No other test binds to these hosts, so none can take the port before the servers do.
    const Address address = unused_address(GetParam() ? "127.0.4.1:0" : "127.0.4.2:0");
    LoopGroup<Shard> shards(loop_count, [&](Loop& loop, LoopGroup<Shard>& group, std::size_t) {
      return Shard(loop, group, address, GetParam(), record);
    });

    // Each client keeps three writes in flight, until its connection ends or it has long been
    // clear that the stop was asked for.
    const std::size_t stop_after = 1 + random.below(30U);
    std::size_t sent = 0;
    std::size_t ended = 0;
    const auto write = [&](Connection& peer) {
      if (sent < stop_after + 60) peer.send(fmt::format("key {}\n", ++sent));
    };
    const auto on_open = [&](Connection& peer) {
      for (int i = 0; i < 3; ++i) write(peer);
    };
    const auto on_data = [&](Connection& peer, Input& in) {
      while (const auto line = in.take_line()) {
        acknowledged.emplace(*line);
        if (acknowledged.size() == stop_after) shards.stop();
        write(peer);
      }
    };
    const auto on_end = [&](auto&&...) { ++ended; };
    Loop loop;
    std::vector<Client> clients;
    while (clients.size() < 8) {
      clients.emplace_back(
          loop, address,
          Handlers{.on_open = on_open, .on_data = on_data, .on_close = on_end, .on_error = on_end});
      clients.back().connect();
    }
    ASSERT_TRUE(run_until(loop, [&] { return ended == clients.size(); }));
    shards.wait();
    ASSERT_GE(acknowledged.size(), stop_after);
    ASSERT_EQ(acknowledged, record.applied);
    ASSERT_EQ(record.applied.size(), record.taken);
  });
}

TEST_P(ShardedServer, DoesSoTooIfItsClientsNeverLetUp) {
  Record record;
  std::size_t acknowledged = 0;
  const Address address = unused_address(GetParam() ? "127.0.4.3:0" : "127.0.4.4:0");
  const auto make = [&](Loop& loop, LoopGroup<Shard>& group, std::size_t) {
    return Shard(loop, group, address, GetParam(), record);
  };
  LoopGroup<Shard> shards(loop_count, make, {.grace = 3s});
  std::size_t sent = 0;
  std::size_t ended = 0;
  const auto write = [&](Connection& peer) { peer.send(fmt::format("key {}\n", ++sent)); };
  const auto on_open = [&](Connection& peer) {
    for (int i = 0; i < 64; ++i) write(peer);
  };
  const auto on_data = [&](Connection& peer, Input& in) {
    for (; in.take_line(); write(peer)) {
      if (++acknowledged == 1000) shards.stop();
    }
  };
  Loop loop;
  std::vector<Client> clients;
  while (clients.size() < 4) {
    clients.emplace_back(
        loop, address,
        Handlers{.on_open = on_open, .on_data = on_data, .on_close = [&](auto&&...) { ++ended; }});
    clients.back().connect();
  }
  ASSERT_TRUE(run_until(loop, [&] { return ended == clients.size(); }));
  shards.wait();
  EXPECT_EQ(acknowledged, record.applied.size());
}

INSTANTIATE_TEST_SUITE_P(, ShardedServer, testing::Bool(),
                         [](auto& is) { return is.param ? "Coroutines" : "Callbacks"; });

/// What became of one call. The target writes `runs`, and the caller the rest.
struct Fate {
  enum class Heard : std::uint8_t { nothing, value, exception, refusal };

  std::size_t sender;
  std::size_t serial;
  bool throws;
  bool may_be_cancelled = false;
  int runs = 0;
  Heard heard = Heard::nothing;
};

/// Makes random calls. The last of them is the test's own thread, which runs no loop.
struct Sender {
  Fate& next(std::size_t index) {
    return fates.emplace_back(Fate{index, fates.size() + 1, random.one_in(5)});
  }

  Random random;
  std::deque<Fate> fates{};
};

class Player {
 public:
  Player(Loop& loop, LoopGroup<Player>& group, std::size_t index, Sender& sender)
      : loop_(loop), group_(group), index_(index), sender_(sender) {
    play();
  }

  /// It finishes at once, later, never, or by throwing.
  void shutdown(Duration /*grace*/, Task done) {
    EXPECT_FALSE(std::exchange(shut_down_, true));
    play();
    const int way = sender_.random.below(20);
    if (way == 0) throw std::domain_error("shutdown");
    if (way < 10) done();
    if (way > 10) loop_.after(sender_.random.below(500) * 1us, std::move(done));
  }

  std::size_t answer(Fate* fate) {
    ++fate->runs;
    EXPECT_LT(std::exchange(last_serial_.at(fate->sender), fate->serial), fate->serial);
    if (sender_.random.one_in(4)) play();
    if (fate->throws) throw std::range_error("call");
    return fate->serial;
  }

  template <class Get>
  static void hear(Fate& fate, Get get) {
    EXPECT_EQ(fate.heard, Fate::Heard::nothing);
    try {
      EXPECT_EQ(get(), fate.serial);
      fate.heard = Fate::Heard::value;
    } catch (const std::range_error&) {
      fate.heard = Fate::Heard::exception;
    } catch (const LoopGroupStopped&) {
      fate.heard = Fate::Heard::refusal;
    }
  }

 private:
  void play() {
    Random& random = sender_.random;
    for (int count = random.below(4); count > 0 && moves_left_ > 0; --count, --moves_left_) {
      const int move = random.below(200);
      if (move < 90) {
        call_back();
      } else if (move < 150) {
        jobs_.push_back(co::spawn(loop_, &Player::await_call, this));
      } else if (move < 175) {
        loop_.post([this] { cancel_one(); });
      } else if (move < 197) {
        loop_.after(random.below(300) * 1us, [this] { play(); });
      } else if (move == 197) {
        loop_.post([] { throw std::domain_error("task"); });
      } else {
        move == 198 ? group_.stop() : loop_.stop();
      }
    }
  }

  void call_back() {
    Fate& fate = sender_.next(index_);
    const auto ask = [&fate](Player& player) { return player.answer(&fate); };
    group_.call(loop_, sender_.random.below(group_.size()), ask, [this, &fate](auto result) {
      hear(fate, [&] { return result.get(); });
      play();
    });
  }

  co::Async<> await_call() {
    Fate& fate = sender_.next(index_);
    const std::size_t target = sender_.random.below(group_.size());
    const auto note_a_cancel = on_destruction([&] { fate.may_be_cancelled = cancelling_; });
    std::size_t value = 0;
    std::exception_ptr failure;
    try {
      value = co_await co::call(group_, target, &Player::answer, &fate);
    } catch (...) {
      failure = std::current_exception();
    }
    hear(fate, [&] { return failure ? (std::rethrow_exception(failure), 0) : value; });
    play();
  }

  void cancel_one() {
    if (jobs_.empty()) return;
    cancelling_ = true;
    jobs_.pop_back();
    cancelling_ = false;
  }

  Loop& loop_;
  LoopGroup<Player>& group_;
  std::size_t index_;
  Sender& sender_;
  std::array<std::size_t, loop_count + 1> last_serial_{};
  int moves_left_ = 90;  // It is fewer than the runs that a group gives to refusals at its end.
  bool shut_down_ = false;
  bool cancelling_ = false;
  std::vector<co::Job> jobs_;
};

TEST(LoopGroupModel, EachCallRunsOnceInOrderAndIsAnsweredOrIsRefusedAndDoesNotRun) {
  for_each_seed(100, [](Random& random) {
    const std::size_t size = 1 + random.below(loop_count);
    std::vector<Sender> senders;
    while (senders.size() <= size) senders.push_back({Random(random.below(1U << 30))});
    const auto make = [&](Loop& loop, LoopGroup<Player>& group, std::size_t index) {
      return Player(loop, group, index, senders[index]);
    };
    LoopGroup<Player> group(size, make,
                            {.grace = random.below(3) * 1ms, .loop = {.wake = Wake::timerfd}});
    for (int left = random.below(40), stop_at = random.below(40); left > 0; --left) {
      Fate& fate = senders[size].next(size);
      Player::hear(fate,
                   [&] { return group.call_and_wait(random.below(size), &Player::answer, &fate); });
      if (left == stop_at) group.stop();
    }
    group.stop();
    const std::string failure = message_of<std::domain_error>([&] { group.wait(); });
    ASSERT_TRUE(failure == "nothing was thrown" || failure == "task" || failure == "shutdown");

    for (const Sender& sender : senders) {
      for (const Fate& fate : sender.fates) {
        SCOPED_TRACE(fmt::format("call {} of sender {}", fate.serial, fate.sender));
        const auto outcome = fate.throws ? Fate::Heard::exception : Fate::Heard::value;
        ASSERT_LE(fate.runs, 1);
        ASSERT_EQ(fate.heard, fate.may_be_cancelled ? Fate::Heard::nothing
                              : fate.runs == 1      ? outcome
                                                    : Fate::Heard::refusal);
      }
    }
  });
}

}  // namespace
}  // namespace test
