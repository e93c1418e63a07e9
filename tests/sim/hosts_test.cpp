// A simulated host's life: its start, its stalls, its end, and what it refuses.
#include <algorithm>
#include <set>
#include <tickloop/coro.hpp>
#include <tickloop/loop_group.hpp>
#include <tickloop/process.hpp>

#include "sim/fixture.hpp"

namespace test {
namespace {

class SimHosts : public SimTest {};

TEST_F(SimHosts, AKilledOnesKernelClosesItsSocketsAndRefusesCallers) {
  auto hub = net.add_host("hub", echo_on("*:7"));
  auto quiet = connect("quiet", "hub:7");
  auto unread = connect("unread", "hub:7");
  hub.stall(1h);
  unread->send("x");
  net.run_for(1s);
  hub.kill();
  auto late = net.add_host("late", caller_of("hub:7"));
  net.run_for(1s);
  EXPECT_EQ(quiet->ending, "closed by the peer");
  EXPECT_TRUE(contains(unread->ending, "reset"));
  EXPECT_TRUE(contains(late->error, "refused"));
  EXPECT_FALSE(hub.running());
  EXPECT_TRUE(
      contains(message_of<std::logic_error>([&] { return hub->size(); }), "\"hub\" is down"));
}

TEST_F(SimHosts, OneWithoutPowerSaysNothingAndHasForgottenAllWhenItIsBack) {
  auto hub = net.add_host("hub", echo_on("*:7"));
  auto node = connect("node", "hub:7");
  hub.power_off();
  node->send("x");
  net.run_for(20s);
  EXPECT_TRUE(node->connected());
  hub.restart();
  net.run_for(20s);
  EXPECT_TRUE(contains(node->ending, "reset"));
  EXPECT_TRUE(connect("next", "hub:7")->connected());
}

TEST_F(SimHosts, NoHandlerRunsAndNoDestructorIsHeardAfterAKill) {
  auto hub = net.add_host("hub", [&](Loop& loop) {
    auto server = std::make_shared<Server>(
        loop, "*:7", Handlers{.on_close = [&](auto&&...) { log += "on_close"; }});
    return on_destruction(
        [server] { server->for_each([](Connection& peer) { peer.send("bye"); }); });
  });
  auto node = connect("node", "hub:7");
  hub.kill();
  net.run_for(1s);
  EXPECT_EQ(node->received + log, "");
}

TEST_F(SimHosts, OneMayCrashOrRestartInItsOwnCallback) {
  for (const auto fault : {&sim::Host::kill, &sim::Host::power_off, &sim::Host::restart}) {
    log.clear();
    std::optional<sim::Host> self;
    sim::Network own(1);
    self = own.add_host("self", [&](Loop& loop) {
      log += "main ";
      loop.after(1s, [&] {
        ((*self).*fault)();
        loop.post([&] { log += "zombie "; });
        log += "returns ";
      });
      loop.after(1s, [&] { log += "zombie "; });
      return on_destruction([&] { log += "destroyed "; });
    });
    own.run_for(1500ms);
    EXPECT_EQ(log, fault == &sim::Host::restart ? "main returns destroyed main "
                                                : "main returns destroyed ");
    EXPECT_EQ(self->running(), fault == &sim::Host::restart);
  }
}

TEST_F(SimHosts, OnesCallbackMayActOnAnother) {
  auto hub = net.add_host("hub", echo_on("*:7"));
  auto node = connect("node", "hub:7");
  net.add_host("chaos", [&](Loop& loop) {
    loop.after(1s, [&] { node->send("x"); });
    loop.after(2s, [&] { hub.restart(); });
    loop.after(3s, [&] { net.add_host("late", caller_of("hub:7")); });
  });
  net.run_for(4s);
  EXPECT_EQ(node->received, "x");
  EXPECT_EQ(node->ending, "closed by the peer");
  EXPECT_EQ(hub->size(), 1U);
}

TEST_F(SimHosts, AStalledOneRunsNothingButItsKernelAcknowledges) {
  auto hub = net.add_host("hub", echo_on("*:7"));
  auto node = connect("node", "hub:7", {.keepalive = 5s});
  hub.loop().after(1s, [&] { log += "timer"; });
  hub.stall(1min);
  hub.stall(1s);
  node->send("x");
  net.run_for(59s);
  EXPECT_EQ(node->received + log, "");
  net.run_for(2s);
  EXPECT_EQ(node->received + log, "xtimer");
  EXPECT_EQ(hub.loop().stats().lateness.max, 59s);
  EXPECT_EQ(hub.loop().stats().longest_turn, 1min);
}

TEST_F(SimHosts, AStallExcusesAPeerThatWasWaitingForItsReply) {
  auto hub = net.add_host("hub", [](Loop& loop) {
    return Server(loop, "*:7", {.on_heartbeat = [](Connection& peer) { peer.send("PING\n"); }},
                  {.idle_timeout = 30s, .heartbeat = 10s});
  });
  connect("node", "hub:7");
  hub.stall(100s);
  net.run_for(119s);
  EXPECT_EQ(hub->size(), 1U);
  net.run_for(2s);
  EXPECT_EQ(hub->size(), 0U);
}

TEST_F(SimHosts, TheTimeBetweenTurnsIsNoStallEvenIfATestSendsThen) {
  auto hub = net.add_host("hub", echo_on("*:7", {.idle_timeout = 30s}));
  connect("node", "hub:7");
  for (int i = 0; i < 3; ++i) {
    net.run_for(9s);
    hub->for_each([](Connection& peer) { peer.send("x"); });
  }
  net.run_for(4s);
  EXPECT_EQ(hub->size(), 0U);
}

TEST_F(SimHosts, OneThatStopsItsLoopExitsAsItsMainWould) {
  struct Service {
    explicit Service(Loop& loop)
        : server(echo_on("*:7")(loop)),
          term(loop, SIGTERM, [this, &loop] { server.shutdown(1s, [&loop] { loop.stop(); }); }) {}
    Server server;
    Signal term;
  };
  auto hub = net.add_host("hub", [](Loop& loop) { return std::make_unique<Service>(loop); });
  auto node = connect("node", "hub:7");
  EXPECT_EQ(hub->server.size(), 1U);
  hub.signal(SIGTERM);
  ASSERT_TRUE(net.run_until([&] { return !hub.running(); }, 2s));
  EXPECT_EQ(node->ending, "closed by the peer");
  hub.restart();
  hub.loop().stop();
  net.run_for(0s);
  EXPECT_FALSE(hub.running());
}

TEST_F(SimHosts, AnExceptionLeavesTheRunAndTheNextLosesNothing) {
  const sim::Host host = add_idle_host("host");
  host.loop().after(1s, [] { throw std::runtime_error("from a timer"); });
  host.loop().after(1s, [&] { note("next"); });
  EXPECT_THROW(net.run_for(1min), std::runtime_error);
  EXPECT_EQ(net.elapsed(), 1s);
  net.run_for(1s);
  EXPECT_EQ(log, "next@1000 ");
}

TEST_F(SimHosts, AnErrorWithNoHandlerNamesTheHostAndTheTime) {
  add_idle_host("hub");
  net.add_host("node", [](Loop& loop) {
    Client client(loop, "127.1.0.1:7", {});
    client.connect();
    return client;
  });
  testing::internal::CaptureStderr();
  net.run_for(1s);
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "tickloop: node at 0.020000 s: connect 127.1.0.1:7: Connection refused\n");
}

TEST_F(SimHosts, OneWhoseFunctionThrowsIsDown) {
  int starts = 0;
  auto host = net.add_host("host", [&](Loop& loop) {
    Server server(loop, "*:7", {});
    if (++starts == 2) throw std::runtime_error("from main");
    return server;
  });
  EXPECT_THROW(host.restart(), std::runtime_error);
  EXPECT_FALSE(host.running());
  host.restart();
  EXPECT_EQ(host->address().port(), 7);
}

TEST_F(SimHosts, WhatCannotWorkOnOneSaysSo) {
  const sim::Host host = add_idle_host("host");
  Loop& loop = host.loop();
  const auto refuses = [](auto action, std::string_view why) {
    EXPECT_TRUE(contains(message_of<std::exception>(action), why));
  };
  refuses([&] { loop.run(); }, "only its Network runs");
  refuses([&] { loop.run_for(1s); }, "only its Network runs");
  refuses([&] { loop.poll(); }, "only its Network runs");
  refuses([&] { return loop.fd(); }, "only its Network runs");
  refuses([&] { co::run(loop, []() -> co::Async<> { co_return; }); }, "co::spawn");
  refuses([&] { loop.advance(1s); }, "not for a simulated host");
  refuses([&] { loop.stall(1s); }, "not for a simulated host");
  refuses([&] { return Server(loop, "unix:@name", {}); }, "Unix sockets are not simulated");
  refuses([&] { TimerThread().after(1s, loop.mailbox(), [] {}); }, "cannot serve a simulated host");
  refuses([&] { net.add_host("two", [](Loop&) { const Loop second; }); }, "cannot make a Loop");
  const auto make = [](Loop& own, auto&...) { return Server::without_listener(own, {}); };
  refuses([&] { net.add_host("many", [&](Loop&) { const LoopGroup<Server> own(2, make); }); },
          "cannot use a LoopGroup");
  LoopGroup<Server> group(1, make);
  refuses([&] { group.call(loop, 0, &Server::size, [](auto) {}); }, "cannot use a LoopGroup");
  refuses([&] { net.add_host("runs", [&](Loop&) { net.run_for(1s); }); },
          "may not run the network");

  const Pair pair;
  refuses([&] { return Watcher(loop, pair.near, Io::read, [](Io) {}); }, "is a real one");
  refuses([&] { Server::without_listener(loop, {}).adopt(pair.near); }, "cannot be handed over");
  refuses([&] { Server::without_listener(loop, {}).adopt(0, 1); }, "cannot be handed over");
  refuses([&] { static_cast<void>(Process(loop, {"true"})); }, "cannot start a process");
  const UdpSocket socket(loop, "0", {});
  refuses([&] { Server::without_listener(loop, {}).adopt(socket.fd()); }, "cannot be handed over");
  Loop real;
  refuses([&] { net.add_host("astray", [&](Loop&) { return Server(real, "0", {}); }); },
          "use the Loop that its function was given");
  refuses([&] { return Watcher(real, socket.fd(), Io::read, [](Io) {}); },
          "belongs to a simulated host");

  std::thread([&] { loop.post([] {}); }).join();
  refuses([&] { net.run_for(1s); }, "another thread");
  Timer spinner(loop, [&] { spinner.start(0s); });
  spinner.start(0s);
  refuses([&] { net.run_for(1s); }, "let no time pass");
}

TEST_F(SimHosts, AForkLeavesTheParentsNetworkAlone) {
  net.add_host("hub", echo_on("*:7"));
  auto node = connect("node", "hub:7");
  EXPECT_TRUE(passes_in_child([&] {
    node->send("child");
    EXPECT_TRUE(contains(message_of<std::logic_error>([&] { net.run_for(1s); }), "fork"));
  }));
  node->send("parent");
  net.run_for(1s);
  EXPECT_EQ(node->received, "parent");
}

TEST(SimHandles, ADestructorCannotReviveANetworkThatIsGoing) {
  int starts = 0;
  {
    sim::Network net(1);
    const sim::Host other = net.add_host("other", [&](Loop&) { ++starts; });
    net.add_host("host", [&](Loop&) {
      return on_destruction([&net, other] {
        other.restart();
        EXPECT_THROW(net.add_host("late", [](Loop&) {}), std::logic_error);
      });
    });
  }
  EXPECT_EQ(starts, 1);
}

TEST_F(SimHosts, TheRefsOfAllHostsAreOrderedByAgeAndHashApart) {
  net.add_host("hub", echo_on("*:7"));
  std::vector<ConnectionRef> refs;
  std::set<std::size_t> hashes;
  for (const char* name : {"a", "b", "c", "d"}) {
    refs.push_back(connect(name, "hub:7")->client.connection()->ref());
    hashes.insert(std::hash<ConnectionRef>()(refs.back()));
  }
  EXPECT_TRUE(std::is_sorted(refs.begin(), refs.end()));
  EXPECT_EQ(hashes.size(), 4U);
}

TEST(SimHandles, MayOutliveTheirHostAndTheirNetwork) {
  auto net = std::make_unique<sim::Network>(1);
  const sim::Host host = net->add_host("host", [](Loop&) {});
  UdpSocket old(host.loop(), "7", {});
  host.restart();
  Mailslot fresh(host.loop(), "7");
  EXPECT_EQ(old.send_to("old", "7"), std::errc::bad_file_descriptor);
  old = {};
  EXPECT_FALSE(fresh.socket.send_to("fresh", "7"));
  net->run_for(1s);
  EXPECT_EQ(fresh.received, std::vector<std::string>{"fresh"});

  const Mailbox mailbox = host.loop().mailbox();
  net.reset();
  EXPECT_TRUE(fresh.socket.send_to("late", "7"));
  EXPECT_FALSE(mailbox.post([] {}));
  EXPECT_FALSE(host.running());
  EXPECT_THROW(host.restart(), std::logic_error);
}

}  // namespace
}  // namespace test
