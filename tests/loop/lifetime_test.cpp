// Any order of destruction, and being a good guest in the process.
#include <fcntl.h>

#include "support/common.hpp"

namespace test {
namespace {

TEST(Lifetime, HandlesThatOutliveTheirLoopAreInert) {
  const Pair pair;
  const std::size_t before = open_descriptors();
  auto loop = std::make_unique<Loop>(LoopOptions{.wake = Wake::timerfd});
  Timer timer(*loop, [] {});
  timer.start(1s);
  Watcher watcher(*loop, pair.near, Io::read, [](Io) {});
  const Signal signal(*loop, SIGUSR1, [] {});
  const BeforeWait hook(*loop, [] {});
  const Mailbox mailbox = loop->mailbox();
  EXPECT_EQ(timer.loop(), loop.get());
  EXPECT_EQ(watcher.fd(), pair.near);
  loop.reset();

  EXPECT_EQ(open_descriptors(), before);
  Timer moved = std::move(timer);
  moved.start(1s);
  moved.start_every(1s);
  EXPECT_FALSE(moved.active());
  EXPECT_FALSE(moved.stop());
  EXPECT_EQ(moved.deadline(), TimePoint());
  EXPECT_EQ(moved.missed(), 0U);
  watcher.set(Io::write);
  EXPECT_EQ(watcher.interest(), Io::none);
  EXPECT_EQ(watcher.fd(), -1);
  EXPECT_FALSE(mailbox.post([] {}));
  EXPECT_FALSE(Mailbox().post([] {}));
}

TEST(Lifetime, AnyCallbackMayDestroyTheLoopAndNoOtherRunsAfter) {
  for (int culprit = 0; culprit < 10; ++culprit) {
    auto loop = std::make_unique<Loop>();
    int calls = 0;
    const auto callback = [&, text = std::string(100, 'x')](auto&&...) {
      if (calls++ == culprit) loop.reset();
      EXPECT_EQ(text.size(), 100U);
    };
    const std::array<Pair, 2> pairs;
    std::vector<BeforeWait> hooks;
    std::vector<Watcher> watchers;
    std::vector<Timer> timers;
    for (const Pair& pair : pairs) {
      hooks.emplace_back(*loop, callback);
      watchers.emplace_back(*loop, pair.near, Io::write, callback);
      timers.emplace_back(*loop, callback).start_every_at(loop->now(), 1h);
      loop->every(1ns, callback);
      loop->post(callback);
    }
    loop->run();
    EXPECT_EQ(calls, culprit + 1);
  }
}

TEST(Lifetime, CapturesMayCallTheLoopWhileItIsDestroyed) {
  const Pair pair;
  int destroyed = 0;
  Watcher watcher;
  {
    Loop loop;
    TimerId id;
    const auto capture = [&] {
      return [hold = on_destruction([&destroyed, &loop, &pair, id] {
                ++destroyed;
                loop.post([] {});
                loop.stop();
                EXPECT_FALSE(loop.cancel(id));
                EXPECT_FALSE(loop.after(1s, [] {}));
                EXPECT_EQ(Watcher(loop, pair.far, Io::read, [](Io) {}).loop(), nullptr);
              })](auto&&...) {};
    };
    id = loop.after(1s, [] {});
    loop.after(1s, capture());
    loop.post(capture());
    watcher = Watcher(loop, pair.near, Io::read, capture());
  }
  EXPECT_EQ(destroyed, 3);
}

TEST(Lifetime, ACaptureMayOwnTheHandleThatHoldsIt) {
  Loop loop({.manual_clock = true});
  const Pair pair;
  auto watcher = std::make_shared<Watcher>();
  const std::weak_ptr<Watcher> weak = watcher;
  *watcher = Watcher(loop, pair.near, Io::write, [watcher](Io) { *watcher = {}; });
  watcher.reset();
  loop.poll();
  EXPECT_TRUE(weak.expired());
}

TEST(Lifetime, ACaptureThatIsBeingDestroyedFindsItsHandleInert) {
  Loop loop({.manual_clock = true});
  const Pair pair;
  {
    Timer timer(loop, [hold = on_destruction([&] { timer.start(1s); })] {});
    Watcher watcher(loop, pair.near, Io::read,
                    [hold = on_destruction([&] { watcher.set(Io::write); })](Io) {});
  }
  EXPECT_FALSE(loop.next_deadline());
  loop.advance(1h);
  EXPECT_EQ(loop.stats().events, 0U);
}

TEST(Guest, AForkedChildMayTakeTheLoopOverAsADaemonDoes) {
  Loop loop({.manual_clock = true});
  const Pair pair;
  Watcher watcher(loop, pair.near, Io::write, [&](Io) { watcher = {}; });
  EXPECT_TRUE(passes_in_child([&] { EXPECT_NO_THROW(loop.advance(1s)) << "it spins"; }));
}

TEST(Guest, EveryDescriptorClosesOnExec) {
  const auto inherited = [] {
    int count = 0;
    for (int fd = 0; fd < 100; ++fd) count += ::fcntl(fd, F_GETFD) == 0 ? 1 : 0;
    return count;
  };
  const int before = inherited();
  Loop loop({.wake = Wake::timerfd});
  const Signal signal(loop, SIGUSR1, [] {});
  const UdpSocket udp(loop, "0", {});
  const Server server(loop, "0", {});
  Client client(loop, server.address(), {});
  client.connect();
  ASSERT_TRUE(run_until(loop, [&] { return server.size() == 1; }));
  EXPECT_EQ(inherited(), before);
}

TEST(Guest, AForkedChildThatDestroysItsCopyLeavesTheParentAlone) {
  struct World {
    Loop loop{{.wake = Wake::timerfd}};
    std::string heard;
    std::string path = testing::TempDir() + fmt::format("tickloop-fork-{}", ::getpid());
    Signal signal{loop, SIGUSR1, [this] { heard += "signal"; }};
    Server server{loop, "unix:" + path, {.on_data = [this](Connection&, Input& in) {
                    heard += in.take_all();
                  }}};
    Client client{loop, server.address(), {}};
  };
  auto world = std::make_unique<World>();
  world->client.connect();
  ASSERT_TRUE(run_until(world->loop,
                        [&] { return world->client.connection() && world->server.size() == 1; }));
  EXPECT_TRUE(passes_in_child([&] { world.reset(); }));

  world->client.connection()->send("hello");
  EXPECT_TRUE(run_until(world->loop, [&] { return !world->heard.empty(); }));
  EXPECT_EQ(world->heard, "hello");
  EXPECT_TRUE(std::filesystem::exists(world->path));
}

TEST(LoopDestruction, ATimerThatACaptureStartsMeanwhileStaysOutOfTheWheel) {
  std::optional<Loop> loop(std::in_place);
  Timer other(*loop, [] {});
  auto timer = std::make_unique<Timer>(*loop, [] {});
  other.start(1h);
  timer->start(1h);
  loop->post([capture = on_destruction([&] {
                timer.reset();
                other.start_at(TimePoint::max());  // This would file the timer that has been freed.
                EXPECT_FALSE(other.active());
              })] {});
  loop.reset();
  EXPECT_EQ(timer, nullptr);
}

}  // namespace
}  // namespace test
