// Connecting and reconnecting. Look-ups are in the fault tests, which replace getaddrinfo.
#include <set>

#include "support/peer.hpp"

namespace test {
namespace {

class Clients : public ServerTest {
 protected:
  Client make(const Address& address, const ClientOptions& options) {
    Client client(loop, address,
                  {.on_open = [this](Connection&) { log += "open "; },
                   .on_close = [this](auto&&...) { log += "close "; },
                   .on_error =
                       [this](const std::system_error& error) {
                         errors.emplace_back(error.what());
                         times.push_back(elapsed());
                       }},
                  {}, options);
    client.connect();
    return client;
  }

  bool logs(std::string_view text) {
    return run_until(loop, [&] { return log == text; });
  }

  std::vector<std::string> errors;
  std::vector<Duration> times;
};

TEST_F(Clients, ARefusalIsOneErrorThatNamesTheAddress) {
  const Port port;
  const Client client = make(port.address(), {});
  EXPECT_TRUE(errors.empty());
  EXPECT_TRUE(run_until(loop, [&] { return !errors.empty(); }));
  loop.advance(1h);
  EXPECT_EQ(errors, std::vector{fmt::format("connect {}: Connection refused", port.address())});
}

TEST_F(Clients, AConnectThatHangsTimesOut) {
  Port port;
  port.jam();
  const Client client = make(port.address(), {.connect_timeout = 3s});
  loop.advance(1h);
  EXPECT_EQ(times, std::vector<Duration>{3s});
  EXPECT_TRUE(contains(errors.at(0), "timed out"));
}

TEST_F(Clients, AFullUnixBacklogIsAFailureAndNotAConnection) {
  server = Server(loop, fmt::format("unix:@tickloop-{}", ::getpid()), {}, {},
                  {.backlog = 0, .max_connections = 1});
  const std::array clients{make(server.address(), {}), make(server.address(), {})};
  loop.advance(0s);
  EXPECT_EQ(log, "open ");
  EXPECT_EQ(errors.size(), 1U);
}

TEST_F(Clients, DelaysGrowWithJitterUpToTheLimitAndItConnectsInTheEnd) {
  const Port port;
  const Client client =
      make(port.address(), {.reconnect = true, .first_delay = 1s, .max_delay = 8s});
  loop.advance(1min);
  ASSERT_GT(times.size(), 6U);
  Duration delay = 1s;
  for (std::size_t i = 1; i < times.size(); ++i, delay = std::min<Duration>(2 * delay, 8s)) {
    EXPECT_GE(times[i] - times[i - 1], delay / 2);
    EXPECT_LE(times[i] - times[i - 1], delay);
  }
  port.listen(8);
  loop.advance(8s);
  EXPECT_TRUE(logs("open "));
}

TEST_F(Clients, AServerThatClosesAtOnceDoesNotResetTheDelay) {
  start({.on_open = [](Connection& peer) { peer.close(); }});
  const Client client = make(server.address(), {.reconnect = true});
  loop.advance(1min);
  EXPECT_GE(opened.size(), 5U);
  EXPECT_LE(opened.size(), 13U);
}

TEST_F(Clients, AConnectionThatLastedResetsTheDelay) {
  start({}, {.idle_timeout = 5s});
  const Client client = make(server.address(), {.reconnect = true, .reset_after = 5s});
  loop.advance(51s);
  EXPECT_EQ(closed.size(), 10U);
}

TEST_F(Clients, DroppedTogetherTheyReturnAtDifferentTimes) {
  std::set<Duration> returns;
  start({.on_open = [&](Connection&) { returns.insert(elapsed()); }});
  std::vector<Client> clients(100);
  for (Client& client : clients) client = make(server.address(), {.reconnect = true});
  ASSERT_TRUE(run_until(loop, [&] { return server.size() == 100; }));
  server.for_each([](Connection& peer) { peer.abort(); });
  settle();
  loop.advance(100ms);
  EXPECT_GT(returns.size(), 90U);
}

TEST_F(Clients, CloseStopsReconnectingAndConnectStartsAgain) {
  start();
  Client client = make(server.address(), {.reconnect = true});
  client.connect();
  EXPECT_EQ(client.connection(), nullptr);
  ASSERT_TRUE(logs("open "));
  EXPECT_EQ(client.connection()->peer(), server.address());
  client.close();
  client.connect();
  ASSERT_TRUE(logs("open close open "));
  client.close();
  ASSERT_TRUE(logs("open close open close "));
  client.connect();
  client.close();
  loop.advance(1h);
  EXPECT_EQ(opened.size(), 2U);
}

TEST_F(Clients, BadArgumentsAreRefusedAndAnInertOneDoesNothing) {
  EXPECT_THROW(make({}, {}), std::invalid_argument);
  EXPECT_THROW(make("1", {.first_delay = 0s}), std::invalid_argument);
  Client inert;
  inert.connect();
  inert.close();
  EXPECT_EQ(inert.connection(), nullptr);
}

}  // namespace
}  // namespace test
