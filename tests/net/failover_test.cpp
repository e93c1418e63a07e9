// One bad address never keeps a client from a good one, at whatever stage it fails.
#include "support/peer.hpp"

namespace test {
namespace {

class Failover : public ServerTest {
 protected:
  /// Starts a good server, and a client that has a server with these handlers as its first address.
  void connect_past(Handlers bad_handlers, const ConnectionOptions& options,
                    const ClientOptions& client_options) {
    start({.on_open = [](Connection& peer) { peer.send("good"); }});
    bad = Server(loop, "0", std::move(bad_handlers), for_server());
    client = Client(
        loop, bad.address(),
        {.on_open =
             [this](Connection& peer) { log += peer.peer() == bad.address() ? "bad " : "good "; }},
        for_client(options), client_options);
    client.add_address(server.address());
    client.connect();
  }
  void pass(Duration time) {
    for (; time > 0s; time -= 100ms) settle(), loop.advance(100ms);
  }

  Server bad;
  Client client;
};

TEST_F(Failover, FromOneThatClosesAtOnce) {
  connect_past({.on_open = [](Connection& peer) { peer.close(); }}, {}, {.reconnect = true});
  pass(1s);
  EXPECT_EQ(log, "bad good ");
}

TEST_F(Failover, FromOneThatSaysItIsBusyAndResets) {
  connect_past({.on_open = [](Connection& peer) { peer.send("busy"), peer.abort(); }}, {},
               {.reconnect = true});
  pass(1s);
  EXPECT_TRUE(log.ends_with("good ")) << log;
}

TEST_F(Failover, FromOneThatStaysSilentForLongerThanResetAfter) {
  connect_past({}, {.idle_timeout = 2s}, {.reconnect = true, .reset_after = 1s});
  pass(3s);
  EXPECT_EQ(log, "bad good ");
}

TEST_F(Failover, FromOneThatLeavesWithoutAWordAfterResetAfter) {
  connect_past({}, {}, {.reconnect = true, .reset_after = 1s});
  pass(2s);
  bad.for_each([](Connection& peer) { peer.abort(); });
  pass(1s);
  EXPECT_EQ(log, "bad good ");
}

TEST_F(Failover, AlsoIfTheProgramReconnectsByItself) {
  connect_past({.on_open = [](Connection& peer) { peer.close(); }}, {}, {});
  pass(200ms);
  client.connect();
  pass(200ms);
  EXPECT_EQ(log, "bad good ");
}

TEST_F(Failover, ButNotFromOneThatAnswersAndCloses) {
  connect_past({.on_open = [](Connection& peer) { peer.send("answer"), peer.close(); }}, {}, {});
  pass(200ms);
  client.connect();
  pass(200ms);
  EXPECT_EQ(log, "bad bad ");
}

TEST_F(Failover, AndTheFirstIsPreferredAgainAfterAConnectionHasLasted) {
  connect_past({.on_open = [](Connection& peer) { peer.close(); }}, {},
               {.reconnect = true, .reset_after = 1s});
  pass(2s);
  connection().close();
  pass(1s);
  EXPECT_EQ(log, "bad good bad good ");
}

}  // namespace
}  // namespace test
