// Signals, files, wall timers, worker pools and coroutines on a simulated host.
#include <set>
#include <tickloop/coro.hpp>

#include "sim/fixture.hpp"
#include "support/peer.hpp"

namespace test {
namespace {

class SimServices : public SimTest {};

TEST_F(SimServices, ASignalReachesItsWatchersOrHasItsDefaultAction) {
  struct sigaction before {};
  ::sigaction(SIGTERM, nullptr, &before);
  auto hub = net.add_host("hub", [&](Loop& loop) {
    return std::pair(Signal(loop, SIGTERM, [&] { log += "x"; }),
                     Signal(loop, SIGTERM, [&] { log += "x"; }));
  });
  const sim::Host other = add_idle_host("other");
  struct sigaction after {};
  ::sigaction(SIGTERM, nullptr, &after);
  EXPECT_EQ(after.sa_handler, before.sa_handler);
  for (const int number : {SIGTERM, SIGCHLD, SIGTERM}) {
    hub.signal(number);
    net.run_for(1s);
  }
  EXPECT_EQ(log, "xxxx");
  EXPECT_THROW(hub.signal(SIGSTOP), std::invalid_argument);
  EXPECT_THROW(hub.signal(0), std::invalid_argument);
  EXPECT_THROW(std::ignore = Signal(hub.loop(), SIGKILL, [] {}), std::system_error);
  *hub = {};
  hub.signal(SIGTERM);
  EXPECT_FALSE(hub.running());
  EXPECT_TRUE(other.running());
}

TEST_F(SimServices, AHostSendsARealFileThroughAPartition) {
  const Fd file = file_with(pattern(megabyte));
  const auto send = [&](Connection& peer) {
    peer.send_file(file, 0, megabyte);
    peer.close();
  };
  auto hub =
      net.add_host("hub", [&](Loop& loop) { return Server(loop, "*:80", {.on_open = send}); });
  auto node = net.add_host("node", caller_of("hub:80"));
  ASSERT_TRUE(net.run_until([&] { return !node->received.empty(); }, 1min));
  net.partition(hub, node);
  net.run_for(3s);
  net.heal();
  net.run_for(1min);
  EXPECT_TRUE(node->received == pattern(megabyte));
  EXPECT_EQ(node->ending, "closed by the peer");
}

TEST_F(SimServices, EachHasAWallClockOfItsOwnWhichItsTimersFollow) {
  using namespace std::chrono;
  const auto hourly = [&](const char* name) {
    return net.add_host(name, [this, name](Loop& loop) {
      WallTimer timer(loop, [this, name] { note(name); });
      timer.start_every(1h);
      return timer;
    });
  };
  auto ahead = hourly("ahead");
  auto behind = hourly("behind");
  const auto start = sys_days(January / 1 / 2030);
  EXPECT_EQ(ahead.loop().wall_now(), start);
  ahead.set_wall_clock(start + 59min);
  behind.set_wall_clock(start - 2min);
  net.run_for(3min);
  EXPECT_EQ(log, "ahead@60000 behind@120000 ");
  ahead.power_off();
  ahead.restart();
  EXPECT_EQ(ahead.loop().wall_now(), start + 62min);

  BootTimer lease(ahead.loop(), [&] { log = "lease"; });
  lease.start(5s);
  EXPECT_EQ(lease.deadline(), 5s);
  net.run_for(5s);
  EXPECT_EQ(log, "lease");
}

TEST(SimPool, BeginsWorkInOrderOnThisThreadAndFinishesItInASeededOrder) {
  std::set<std::string> orders;
  const std::size_t before = threads();
  for (const std::size_t count : {1U, 4U}) {
    sim::explore(20, {}, [&](sim::Network& net) {
      std::string begun;
      std::string done;
      WorkerPool pool({.threads = count});
      net.add_host("host", [&](Loop& loop) {
        std::vector<Work> work;
        for (const char letter : {'a', 'b', 'c', 'd'}) {
          work.push_back(pool.submit(
              loop, [&begun, letter] { return (begun += letter).back(); },
              [&](std::future<char> result) { done += result.get(); }));
        }
        work[1].cancel();
        return work;
      });
      net.run_for(1s);
      EXPECT_EQ(begun, "acd");
      EXPECT_EQ(threads(), before);
      orders.insert(done);
    });
    EXPECT_EQ(orders.size() > 1, count > 1);
  }
}

TEST_F(SimServices, WorkDiesWithItsHostAndMayOutliveItsPool) {
  WorkerPool shared;
  const auto submit = [&](WorkerPool& pool, const sim::Host& host) {
    return pool.submit(
        host.loop(), [this, host] { log += host.name(); }, [&](auto) { log += " done"; });
  };
  const sim::Host dies = add_idle_host("dies");
  const sim::Host lives = add_idle_host("lives");
  const Work lost = submit(shared, dies);
  const Work kept = submit(shared, lives);
  const Work orphan = submit(*std::make_unique<WorkerPool>(), lives);
  dies.restart();
  net.run_for(1s);
  EXPECT_EQ(log, "lives done");
}

TEST_F(SimServices, WorkThatDiesWithItsHostFreesItsPlaceThoughItsHandleIsKept) {
  WorkerPool pool({.threads = 1, .max_waiting = 1});
  std::vector<Work> kept;
  const sim::Host host = net.add_host("host", [&](Loop& loop) {
    kept.push_back(pool.submit(
        loop, [] { return 'x'; }, [&](std::future<char> result) { log += result.get(); }));
  });
  for (int i = 0; i < 5; ++i) host.restart();
  net.run_for(1s);
  EXPECT_EQ(log, "x");
}

co::Async<> ask_for_a_square(WorkerPool& pool, std::string& log) {
  co::Socket server = co_await co::connect("hub:7");
  const int square = co_await co::offload(
      pool, [](int n) { return n * n; }, 12);
  co_await server.write(fmt::format("{}\n", square));
  log += *co_await server.read_line();
  try {
    co_await co::timeout(1h, server.read_line());
  } catch (const co::TimedOut&) {
    log += " timed out";
  }
}

TEST_F(SimServices, CoroutinesConnectOffloadAndTimeOut) {
  WorkerPool pool;
  net.add_host("hub", echo_on("*:7"));
  auto node = net.add_host("node", [&](Loop& loop) {
    return co::spawn(loop, ask_for_a_square, std::ref(pool), std::ref(log));
  });
  net.run_for(1h);
  EXPECT_EQ(log, "144");
  ASSERT_TRUE(net.run_until([&] { return !node->active(); }, 1s));
  EXPECT_EQ(log, "144 timed out");
}

TEST_F(SimServices, CoroutinesWaitForSignalsTicksAndDatagrams) {
  const auto answer = [&](Loop& loop) -> co::Async<> {
    co::Signals signals(loop, SIGHUP, SIGTERM);
    co::UdpSocket socket(loop, "*:53");
    while (true) {
      const auto first = co_await co::race(socket.receive(), signals.wait());
      if (first.index() == 1) co_return note(std::get<1>(first) == SIGTERM ? "term" : "hup");
      socket.reply(std::get<0>(first), "pong");
    }
  };
  const auto ask = [&](Loop& loop) -> co::Async<> {
    co::Ticker ticker(loop, 1s);
    co::UdpSocket socket(loop, "*:0");
    const Address hub = Address("hub:53").resolve().front();
    while (true) {
      co_await ticker.wait();
      co_await co::writable(socket.fd());
      socket.send_to("ping", hub);
      co_await co::readable(socket.fd());
      const co::Datagram reply = co_await socket.receive();
      note(reply.bytes);
    }
  };
  auto hub =
      net.add_host("hub", [&](Loop& loop) { return co::spawn(loop, answer, std::ref(loop)); });
  net.add_host("node", [&](Loop& loop) { return co::spawn(loop, ask, std::ref(loop)); });
  net.run_for(2500ms);
  hub.signal(SIGTERM);
  net.run_for(2s);
  EXPECT_EQ(log, "pong@1020 pong@2020 term@2500 ");
}

}  // namespace
}  // namespace test
