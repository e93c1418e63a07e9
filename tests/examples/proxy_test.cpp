// The real tcp_proxy, between two plain sockets.
#include <fcntl.h>
#include <poll.h>

#include "examples/process.hpp"

namespace test {
namespace {

class TcpProxy : public testing::Test {
 protected:
  TcpProxy() { target_port.listen(8); }

  /// The fixture's own target comes after any that `flags` names.
  void start(std::vector<std::string> flags = {}) {
    flags.insert(flags.begin(), {"tcp_proxy", "--listen", "0"});
    flags.insert(flags.end(), {"--to", to_string(target_port.address())});
    address = proxy.emplace(flags).address();
  }

  /// Opens a tunnel, and waits until it has carried a byte.
  void open() {
    client = Peer(address);
    client.write("x");
    pollfd entry{target_port.fd(), POLLIN, 0};
    ASSERT_EQ(::poll(&entry, 1, 30'000), 1);
    target = Peer(Fd(::accept4(target_port.fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)));
    ASSERT_TRUE(target.read_until("x"));
    target.received.clear();
  }

  /// Writes the pattern until the tunnel takes no more, and returns how much it took.
  static std::size_t fill(const Peer& sender) {
    constexpr std::size_t most = 100'000'000;
    std::size_t sent = 0;
    pollfd entry{sender.fd(), POLLOUT, 0};
    while (sent < most && ::poll(&entry, 1, 200) == 1 && entry.revents == POLLOUT) {
      sent += sender.write(pattern(65536, sent));
    }
    EXPECT_LT(sent, most);
    return sent;
  }

  static bool ends_cleanly(Peer& peer) {
    return peer.read_until([&] { return peer.ended; }) && peer.error == 0;
  }

  /// It reads nothing, so a pump that is blocked stays so. It waits for far less than `linger`.
  static bool is_reset(const Peer& peer) {
    pollfd entry{peer.fd(), 0, 0};
    for (const TimePoint end = real_time() + 5s; real_time() < end;) {
      if (::poll(&entry, 1, 0) == 1 && (entry.revents & POLLERR) != 0) return true;
      std::this_thread::sleep_for(1ms);
    }
    return false;
  }

  Port target_port;
  std::optional<Process> proxy;
  Address address;
  Peer client;
  Peer target;
};

/// Each of these runs in both directions.
class TcpProxyEitherWay : public TcpProxy, public testing::WithParamInterface<bool> {
 protected:
  Peer& near = GetParam() ? client : target;
  Peer& far = GetParam() ? target : client;
};

INSTANTIATE_TEST_SUITE_P(From, TcpProxyEitherWay, testing::Bool(),
                         [](const auto& item) { return item.param ? "Client" : "Target"; });

TEST_P(TcpProxyEitherWay, AHalfCloseLeavesTheOtherDirectionOpen) {
  start();
  open();
  near.write("question");
  near.half_close();
  EXPECT_TRUE(ends_cleanly(far));
  EXPECT_EQ(far.received, "question");
  far.write("answer");
  far.close();
  EXPECT_TRUE(ends_cleanly(near));
  EXPECT_EQ(near.received, "answer");
  EXPECT_EQ(proxy->finish(SIGTERM), 0);
  EXPECT_TRUE(contains(proxy->out.received, "served 1 connections, 15 bytes"));
  EXPECT_EQ(proxy->err.received, "");
}

TEST_P(TcpProxyEitherWay, AReaderThatStallsHoldsTheSenderBackAndLosesNothing) {
  start();
  open();
  far.half_close();  // The sender's connection can then end while its bytes are still on their way.
  const std::size_t sent = fill(near);
  near.half_close();
  EXPECT_TRUE(ends_cleanly(far));
  EXPECT_EQ(far.received.size(), sent);
  EXPECT_TRUE(far.received == pattern(sent));
}

TEST_P(TcpProxyEitherWay, AResetArrivesAsAReset) {
  start();
  open();
  near.reset();
  EXPECT_FALSE(ends_cleanly(far));
  EXPECT_EQ(far.error, ECONNRESET);
}

TEST_P(TcpProxyEitherWay, AResetArrivesAfterAHalfCloseByEitherSide) {
  start();
  for (const bool by_near : {true, false}) {
    open();
    (by_near ? near : far).half_close();
    ASSERT_TRUE(ends_cleanly(by_near ? far : near));
    near.reset();
    EXPECT_TRUE(is_reset(far)) << by_near;
  }
}

TEST_P(TcpProxyEitherWay, AResetArrivesWhileEitherPumpIsBlocked) {
  start();
  for (const Peer* sender : {&near, &far}) {
    open();
    fill(*sender);
    near.reset();
    EXPECT_TRUE(is_reset(far)) << (sender == &near);
  }
}

TEST_P(TcpProxyEitherWay, AOneWayStreamIsNotIdleAndASilentTunnelIsReset) {
  start({"--idle-timeout", "500ms"});
  open();
  for (std::size_t count = 1; count <= 30; ++count) {
    std::this_thread::sleep_for(50ms);
    near.write("y");
    ASSERT_TRUE(far.read_until([&] { return far.received.size() == count; }));
  }
  EXPECT_TRUE(is_reset(near));
  EXPECT_TRUE(is_reset(far));
}

TEST_P(TcpProxyEitherWay, ATunnelThatIsStalledTimesOut) {
  start({"--idle-timeout", "1s"});
  open();
  fill(near);
  EXPECT_TRUE(is_reset(far));
}

TEST_F(TcpProxy, FallsBackPastATargetThatRefusesAndOneThatIsSilent) {
  const Port refusing;
  Port silent;
  silent.jam();
  start({"--to", to_string(refusing.address()), "--to", to_string(silent.address())});
  const TimePoint began = real_time();
  open();
  EXPECT_GE(real_time() - began, 250ms);
  EXPECT_LT(real_time() - began, 3s);
  EXPECT_EQ(proxy->finish(SIGTERM), 0);
}

TEST_F(TcpProxy, ResetsTheClientIfNoTargetAnswersAndGoesOn) {
  const Port late;
  address = proxy
                .emplace(std::vector<std::string>{"tcp_proxy", "--listen", "0", "--to",
                                                  to_string(late.address())})
                .address();
  EXPECT_TRUE(is_reset(Peer(address)));
  late.listen(1);
  client = Peer(address);
  pollfd entry{late.fd(), POLLIN, 0};
  EXPECT_EQ(::poll(&entry, 1, 30'000), 1);
  EXPECT_TRUE(proxy->err.read_until([&] { return !!contains(proxy->err.received, "refused"); }));
}

TEST_F(TcpProxy, ASignalResetsBothEndsOfATunnelThatDoesNotFinish) {
  for (const int signal : {SIGINT, SIGTERM}) {
    start();
    open();
    EXPECT_EQ(proxy->finish(signal), 0);
    for (Peer* peer : {&client, &target}) {
      EXPECT_FALSE(ends_cleanly(*peer));
      EXPECT_EQ(peer->error, ECONNRESET);
    }
  }
}

TEST_F(TcpProxy, ATunnelMayFinishAfterASignal) {
  start();
  open();
  client.half_close();
  const std::jthread late_answer([this] {
    std::this_thread::sleep_for(200ms);
    target.write("answer");
    target.close();
  });
  EXPECT_EQ(proxy->finish(SIGTERM), 0);
  EXPECT_TRUE(ends_cleanly(client));
  EXPECT_EQ(client.received, "answer");
}

TEST_F(TcpProxy, ServesAnInheritedListener) {
  const Port port;
  port.listen(8);
  const Fd listener(::fcntl(port.fd(), F_DUPFD, 3));
  proxy.emplace(std::vector<std::string>{"tcp_proxy", "--listen-fd", std::to_string(listener),
                                         "--to", to_string(target_port.address())});
  address = proxy->address();
  EXPECT_EQ(address, port.address());
  open();
}

}  // namespace
}  // namespace test
