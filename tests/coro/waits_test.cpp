// Waiting for descriptors, signals, ticks and datagrams.
#include <fcntl.h>
#include <netinet/in.h>

#include <csignal>

#include "coro/fixture.hpp"
#include "support/own_network.hpp"

namespace test {
namespace {

class Waits : public Coroutines {
 protected:
  ~Waits() override { jobs.clear(); }

  /// Starts a job that logs `text` when the descriptor is readable.
  void await_input(int fd, const char* text) {
    start([this, fd, text]() -> Async<> {
      co_await co::readable(fd);
      log += text;
    });
  }
  /// Starts a job that logs each datagram.
  void log_datagrams(co::UdpSocket& socket) {
    start([this, &socket]() -> Async<> {
      while (true) {
        const co::Datagram datagram = co_await socket.receive();
        log += datagram.bytes;
      }
    });
  }

  Pair pair;
};

TEST_F(Waits, ReadersAndWritersShareADescriptorAndOneThatIsCancelledLeavesTheRest) {
  std::array<char, 4096> bytes{};
  while (::write(pair.near, bytes.data(), bytes.size()) > 0) continue;
  for (const char* name : {"cancelled ", "a ", "b "}) await_input(pair.near, name);
  start([&]() -> Async<> {
    co_await co::writable(pair.near);
    log += "room";
  });
  jobs.pop_front();
  pair.poke();
  loop.advance(1s);
  EXPECT_EQ(log, "a b ");
  while (::read(pair.far, bytes.data(), bytes.size()) > 0) continue;
  loop.advance(1s);
  EXPECT_EQ(log, "a b room");
}

TEST_F(Waits, AReaderDoesNotResumeForInputThatAnotherHasTaken) {
  start([&]() -> Async<> {
    co_await co::readable(pair.near);
    await_byte(pair.near);
  });
  await_input(pair.near, "second");
  pair.poke();
  loop.advance(1s);
  EXPECT_EQ(log, "");
  pair.far.close();
  loop.advance(1s);
  EXPECT_EQ(log, "second");
}

TEST_F(Waits, ADescriptorMayBeReopenedBetweenWaitsAndAnotherWaiterFollows) {
  const Pair next;
  const Fd copy(::dup(pair.near));
  await_input(pair.near, "old ");
  ASSERT_EQ(::dup3(next.near, pair.near, O_CLOEXEC), pair.near);
  await_input(pair.near, "new ");
  pair.poke();
  loop.advance(1s);
  EXPECT_EQ(log, "");
  next.poke();
  loop.advance(1s);
  EXPECT_EQ(log, "new old ");
}

TEST_F(Waits, ARegularFileIsAlwaysReadyAndAClosedDescriptorThrows) {
  co::run(loop, [&]() -> Async<> {
    for (const char* path : {"/proc/self/exe", "/dev/null"}) {
      const Fd file(::open(path, O_RDONLY | O_CLOEXEC));
      co_await co::timeout(0s, co::all(co::readable(file), co::writable(file)));
    }
    for (const int closed : {-1, 900})
      EXPECT_THROW(co_await co::readable(closed), std::system_error);
  });
}

TEST_F(Waits, OneWhoseNumberHasGoneToAServerThrows) {
  const int number = pair.near;
  await_input(number, "ready");
  pair.near.close();
  const Server server(loop, "0", {});
  ASSERT_EQ(server.listener_fd(), number);
  EXPECT_THROW(loop.advance(0s), std::system_error);
}

TEST_F(Waits, OneThatIsAlwaysReadyLetsTheLoopTakeItsTurns) {
  int count = 0;
  co::UdpSocket socket(loop, "0");
  jobs.push_back(co::spawn(loop, [&]() -> Async<> {
    for (; count < 5000; ++count) co_await co::writable(pair.near);
  }));
  jobs.push_back(co::spawn(loop, [&]() -> Async<> {
    for (; count < 5000 && !socket.send_to("x", socket.address()); ++count)
      co_await socket.receive();
  }));
  loop.poll();
  EXPECT_LT(count, 600);
}

TEST_F(Waits, SignalsAreKeptBetweenWaitsAndWhenAWaitIsCancelled) {
  {
    co::Signals signals(loop, SIGUSR1, SIGUSR2, SIGUSR1);
    start([&]() -> Async<> { co_await signals.wait(); });
    const Signal canceller(loop, SIGUSR2, [&] { jobs.clear(); });
    for (const int number : {SIGUSR2, SIGUSR2, SIGUSR1}) {
      std::raise(number);
      loop.advance(1s);
    }
    std::vector<int> numbers;
    co::run(loop, [&]() -> Async<> {
      while (const auto number = co_await co::within(1s, signals.wait()))
        numbers.push_back(*number);
    });
    EXPECT_EQ(numbers, (std::vector{SIGUSR2, SIGUSR1, SIGUSR2}));
    start([&]() -> Async<> { co_await signals.wait(); });
  }
  struct sigaction action {};
  ::sigaction(SIGUSR1, nullptr, &action);
  EXPECT_EQ(action.sa_handler, SIG_DFL) << "a waiter must not keep the handler installed";
  EXPECT_THROW(std::ignore = co::Signals(loop, SIGUSR1, SIGKILL), std::system_error);
}

TEST_F(Waits, TicksDoNotDriftAndMissedSaysWhatALateOneDoes) {
  for (const auto& [missed, expected] : {std::pair(Missed::skip, "10+0 20+0 55+2 60+0 70+0 "),
                                         {Missed::burst, "10+0 20+0 55+0 58+0 61+0 "},
                                         {Missed::delay, "10+0 20+0 55+2 65+0 75+0 "}}) {
    log.clear();
    const TimePoint began = loop.now();
    co::Ticker ticker(loop, 10ms, missed);
    co::run(loop, [&]() -> Async<> {
      co_await co::within(9ms, ticker.wait());
      for (const Duration work : {3ms, 35ms, 3ms, 3ms, 3ms}) {
        const std::uint64_t skipped = co_await ticker.wait();
        log += fmt::format("{}+{} ", (loop.now() - began) / 1ms, skipped);
        co_await co::sleep(work);
      }
    });
    EXPECT_EQ(log, expected);
  }
  EXPECT_THROW(std::ignore = co::Ticker(loop, 0s), std::invalid_argument);
}

TEST_F(Waits, ADatagramStaysInTheKernelUntilAReceiveTakesEffect) {
  co::UdpSocket socket(loop, "0");
  log_datagrams(socket);
  const Watcher canceller(loop, socket.fd(), Io::read, [&](Io) { jobs.clear(); });
  ASSERT_FALSE(socket.send_to("kept", socket.address()));
  loop.poll();
  std::array<char, 8> bytes{};
  EXPECT_EQ(::recv(socket.fd(), bytes.data(), bytes.size(), MSG_DONTWAIT), 4);
  EXPECT_EQ(log, "");
}

TEST_F(Waits, AnOversizeDatagramOrAnIcmpErrorIsReportedAndTheWaitGoesOn) {
  const Address closed = UdpSocket(loop, "0", {}).address();
  loop.on_error([&](const std::system_error& error) { log += error.code().message() + " "; });
  co::UdpSocket socket(loop, "0", {.max_datagram = 4});
  log_datagrams(socket);
  for (const char* bytes : {"12345", "", "fits"}) socket.send_to(bytes, socket.address());
  loop.advance(1s);
  EXPECT_EQ(log, "Message too long fits");

  jobs.clear();
  log.clear();
  const int on = 1;
  ASSERT_EQ(::setsockopt(socket.fd(), IPPROTO_IP, IP_RECVERR, &on, sizeof(on)), 0);
  socket.send_to("x", closed);
  socket.send_to("x", closed);
  loop.advance(1s);  // This throws if the loop spins.
  log_datagrams(socket);
  socket.send_to("next", socket.address());
  loop.advance(1s);
  EXPECT_EQ(log, "Connection refused next");
}

TEST_F(Waits, AReceiveThrowsOnceItsSocketIsDestroyedEvenByTheErrorHandler) {
  co::UdpSocket socket(loop, "0", {.max_datagram = 1});
  loop.on_error([&](const std::system_error&) { socket = {}; });
  log_datagrams(socket);
  socket.send_to("long", socket.address());
  EXPECT_THROW(loop.advance(0s), std::system_error);
  EXPECT_THROW(log_datagrams(socket), std::system_error);
  EXPECT_EQ(socket.send_to("x", "127.0.0.1:1"), std::errc::bad_file_descriptor);
}

TEST(WildcardWaits, ARequestIsAnsweredFromTheAddressThatWasAskedNowOrLater) {
  in_own_network([] {
    Loop loop({.manual_clock = true});
    co::run(loop, [&]() -> Async<> {
      co::UdpSocket server(loop, "*:0");
      co::UdpSocket client(loop, "0");
      const Address first("127.0.0.2", server.address().port());
      const Address second("127.0.0.3", server.address().port());
      for (const Address& asked : {first, second}) client.send_to("question", asked);
      const co::Datagram earlier = co_await server.receive();
      const co::Datagram latest = co_await server.receive();
      EXPECT_EQ(earlier.to, first);
      server.send_to("now", latest.from);
      server.reply(earlier, "later");
      for (const Address& asked : {second, first}) {
        const co::Datagram answer = co_await client.receive();
        EXPECT_EQ(answer.from, asked);
      }
    });
  });
}

TEST_F(Waits, ASessionRestsBesideATickOrASignalButNotBesideADescriptorOrADatagram) {
  co::Signals signals(loop, SIGUSR1);
  co::Ticker ticker(loop, 1h);
  co::UdpSocket socket(loop, "0");
  for (const std::string_view wait : {"tick", "signal", "descriptor", "datagram"}) {
    Server server = co::serve(loop, "0", [&](co::Socket peer) -> Async<> {
      if (wait == "tick") co_await co::race(peer.read_line(), ticker.wait());
      if (wait == "signal") co_await co::race(peer.read_line(), signals.wait());
      if (wait == "descriptor") co_await co::race(peer.read_line(), co::readable(pair.near));
      if (wait == "datagram") co_await co::race(peer.read_line(), socket.receive());
    });
    Peer peer(server.address());
    ASSERT_TRUE(run_until(loop, [&] { return server.size() == 1; }));
    loop.advance(1s);
    server.shutdown(1min);
    loop.advance(1s);
    peer.read();
    EXPECT_EQ(peer.ended, wait == "tick" || wait == "signal") << wait;
  }
}

TEST(WaitsAndLoops, EachMayOutliveTheLoop) {
  auto loop = std::make_unique<Loop>();
  const Pair pair;
  const co::Job job = co::spawn(*loop, [&]() -> Async<> {
    co::Signals signals(*loop, SIGUSR1);
    co::Ticker ticker(*loop, 1h);
    co::UdpSocket socket(*loop, "0");
    co::Group group = co_await co::open_group();
    group.spawn([&]() -> Async<> {
      loop.reset();
      co_return;
    });
    co_await co::race(signals.wait(), ticker.wait(), socket.receive(), co::readable(pair.near));
  });
  loop->run();
  EXPECT_FALSE(job.active());
}

}  // namespace
}  // namespace test
