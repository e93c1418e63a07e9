// What the simulated network does to packets: delays, loss, cuts, names and addresses.
#include <fmt/ranges.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <set>

#include "sim/fixture.hpp"
#include "support/peer.hpp"

namespace test {
namespace {

class SimLinks : public SimTest {
 protected:
  /// Sends that many numbered datagrams over the link, a millisecond apart.
  std::vector<std::string> datagrams_over(const sim::Link& link, int count) {
    auto from = net.add_host("from", mailslot_on("from:1"));
    auto to = net.add_host("to", mailslot_on("to:1"));
    net.set_link(from, to, link);
    for (int i = 0; i < count; ++i) {
      EXPECT_FALSE(from->socket.send_to(fmt::format("{:04}", i), to.address(1)));
      net.run_for(1ms);
    }
    net.run_for(10s);
    return to->received;
  }
};

TEST_F(SimLinks, EachDirectionTakesItsOwnLatency) {
  auto hub = net.add_host("hub", echo_on("hub:7"));
  auto node = connect("node", "hub:7");
  net.set_link(hub, node, {.latency = 3s});
  const Duration began = net.elapsed();
  node->send("x");
  ASSERT_TRUE(net.run_until([&] { return node->received == "x"; }, 1min));
  EXPECT_EQ(net.elapsed() - began, 3010ms);
}

TEST_F(SimLinks, LoseTheirShareOfDatagrams) {
  const auto received = datagrams_over({.loss = 0.2}, 2000);
  EXPECT_NEAR(static_cast<double>(received.size()), 1600, 80);
  EXPECT_TRUE(std::ranges::is_sorted(received));
}

TEST_F(SimLinks, DuplicateTheirShareOfDatagrams) {
  const auto received = datagrams_over({.duplication = 0.2}, 2000);
  EXPECT_NEAR(static_cast<double>(received.size()), 2400, 80);
  EXPECT_EQ(std::set(received.begin(), received.end()).size(), 2000U);
}

TEST_F(SimLinks, ReorderDatagramsByJitter) {
  const auto received = datagrams_over({.jitter = 20ms}, 100);
  EXPECT_EQ(received.size(), 100U);
  EXPECT_FALSE(std::ranges::is_sorted(received));
}

TEST_F(SimLinks, DropTheDatagramsThatASlowLinkCannotCarry) {
  // Each takes 44 bytes, so it carries 100 a second, and queues for a second.
  EXPECT_NEAR(static_cast<double>(datagrams_over({.bytes_per_second = 4400}, 2000).size()), 300, 3);
}

TEST_F(SimLinks, CarryAStreamAtAboutTheirBandwidth) {
  for (const std::uint64_t rate : {1000U, 100'000U, 2'000'000U}) {
    sim::Network slow(1, {.latency = 20ms, .bytes_per_second = rate});
    const std::string bytes = pattern(rate * 10);
    slow.add_host("hub", [&](Loop& loop) {
      return Server(loop, "*:7", {.on_open = [&](Connection& peer) { peer.send(bytes); }});
    });
    auto node = slow.add_host("node", caller_of("hub:7"));
    ASSERT_TRUE(slow.run_until([&] { return node->received.size() == bytes.size(); }, 1min));
    EXPECT_GT(slow.elapsed(), 10s);
    EXPECT_LT(slow.elapsed(), 14s) << rate;
  }
}

TEST(SimStreams, ArriveWholeAndInOrderWhateverTheLinkDoes) {
  const std::string bytes = pattern(600'000);
  for (const std::uint64_t rate : {0U, 500'000U}) {
    const sim::Link link{5ms, 30ms, 0.1, 0.1, rate};
    sim::explore(10, link, [&](sim::Network& net) {
      net.add_host("hub", echo_on("hub:7", {.send_timeout = 0s, .keepalive = 0s}));
      auto node = net.add_host(
          "node", caller_of("hub:7", {.send_timeout = 0s, .keepalive = 0s}, {.reconnect = true}));
      ASSERT_TRUE(net.run_until([&] { return node->connected(); }, 10min));
      node->send(bytes);
      node->client.connection()->shutdown();
      ASSERT_TRUE(net.run_until([&] { return !node->ending.empty(); }, 1h));
      EXPECT_EQ(node->ending, "closed");
      EXPECT_TRUE(node->received == bytes);
    });
  }
}

TEST_F(SimLinks, SplitSomeReadsSoThatAFramingFaultShows) {
  std::set<std::size_t> sizes;
  net.add_host("hub", [&](Loop& loop) {
    return Server(loop, "*:7",
                  {.on_data = [&](Connection&, Input& in) { sizes.insert(in.take_all().size()); }});
  });
  auto node = connect("node", "hub:7");
  for (int i = 0; i < 300; ++i) {
    node->send("four");
    net.run_for(1s);
  }
  EXPECT_EQ(sizes, (std::set<std::size_t>{1, 2, 3, 4}));
}

TEST_F(SimLinks, ACutIsOneWayAndTakesWhatIsInFlight) {
  auto a = net.add_host("a", mailslot_on("*:1"));
  auto b = net.add_host("b", mailslot_on("*:1"));
  const auto exchange = [&](std::string_view word) {
    a->socket.send_to(word, b.address(1));
    b->socket.send_to(word, a.address(1));
    net.run_for(5ms);
  };
  exchange("in flight");
  net.cut(a, b);
  exchange("cut");
  net.run_for(1s);
  net.partition(a, b);
  exchange("partitioned");
  net.heal(b, a);
  exchange("healed");
  net.run_for(1s);
  EXPECT_EQ(a->received, (std::vector<std::string>{"in flight", "cut", "healed"}));
  EXPECT_EQ(b->received, std::vector<std::string>{"healed"});
}

TEST_F(SimLinks, GroupsArePartitionedAndAllIsHealedInOneCall) {
  std::vector<sim::HostOf<Mailslot>> hosts;
  for (const char* name : {"a", "b", "c", "d"})
    hosts.push_back(net.add_host(name, mailslot_on("*:1")));
  const auto heard_by_a = [&] {
    for (const auto& host : hosts) host->socket.send_to(host.name(), hosts[0].address(1));
    net.run_for(1s);
    return fmt::format("{}", fmt::join(std::exchange(hosts[0]->received, {}), ""));
  };
  EXPECT_THROW(net.partition({hosts[0], hosts[1]}, {hosts[2], hosts[1]}), std::invalid_argument);
  EXPECT_EQ(heard_by_a(), "abcd");
  net.partition({hosts[0], hosts[1]}, {hosts[2], hosts[3]});
  EXPECT_EQ(heard_by_a(), "ab");
  net.partition(std::span(hosts).subspan(1), {hosts[0]});
  EXPECT_EQ(heard_by_a(), "a");
  net.heal();
  EXPECT_EQ(heard_by_a(), "abcd");
}

TEST_F(SimLinks, ANameGivesBothFamiliesAndAClientFindsTheOneThatListens) {
  auto hub = net.add_host(
      " Hub ", [](Loop& loop) { return Server(loop, "[::]:7", {}, {}, {.ipv6_only = true}); });
  EXPECT_EQ(hub.name(), "hub");
  EXPECT_EQ(to_string(hub.address(7)), "127.1.0.1:7");
  auto node = connect("node", "HUB.:7");
  EXPECT_EQ(node->client.connection()->peer(), hub.ipv6_address(7));
  hub->for_each([&](Connection& peer) { log += peer.peer().host(); });
  EXPECT_EQ(log, node.ipv6_address(0).host());
}

TEST_F(SimLinks, NamesResolveInEveryWayAndOnlyToHosts) {
  const sim::Host hub = add_idle_host("hub");
  std::vector<Address> found;
  std::error_code error;
  net.add_host("node", [&](Loop& loop) {
    EXPECT_EQ(Address("hub:7").resolve().front(), hub.address(7));
    EXPECT_TRUE(contains(message_of<std::system_error>([] { return Address("later:7").resolve(); }),
                         "no such host"));
    return std::pair(
        Lookup(loop, "later:7", [&](auto addresses, auto) { found = std::move(addresses); }),
        Lookup(loop, "nobody.invalid:7", [&](auto, auto code) { error = code; }));
  });
  const sim::Host later = add_idle_host("later");
  net.run_for(1s);
  EXPECT_EQ(found, (std::vector{later.address(7), later.ipv6_address(7)}));
  EXPECT_STREQ(error.category().name(), "getaddrinfo");
}

TEST_F(SimLinks, EachHostHasALoopbackOfItsOwn) {
  auto hub = net.add_host("hub", echo_on("7"));
  auto far = net.add_host("far", caller_of("hub:7"));
  auto own = net.add_host("own", caller_of("7"));
  const Caller near(hub.loop(), "localhost:7");
  net.run_for(1s);
  EXPECT_TRUE(contains(far->error, "refused"));
  EXPECT_TRUE(contains(own->error, "refused"));
  EXPECT_TRUE(near.connected());
  EXPECT_THROW(std::ignore = Server(far.loop(), "hub:8", {}), std::system_error);
}

TEST_F(SimLinks, AnAddressThatIsNobodysIsSilentOrUnreachable) {
  auto silent = net.add_host("silent", caller_of("127.9.9.9:7"));
  auto outside = net.add_host("outside", caller_of("192.0.2.1:7"));
  net.run_for(9s);
  EXPECT_TRUE(contains(outside->error, "unreachable"));
  EXPECT_EQ(silent->error, "");
  net.run_for(1s);
  EXPECT_TRUE(contains(silent->error, "timed out"));
}

TEST_F(SimLinks, AWildcardSocketKnowsWhereADatagramWasSent) {
  auto hub = net.add_host("hub", mailslot_on("[::]:1"));
  auto node = net.add_host("node", mailslot_on("[::]:2"));
  for (const bool ipv6 : {false, true}) {
    const auto address = ipv6 ? &sim::Host::ipv6_address : &sim::Host::address;
    EXPECT_FALSE(node->socket.send_to("x", (hub.*address)(1)));
    net.run_for(1s);
    EXPECT_EQ(hub->destination.unmapped(), (hub.*address)(1));
    EXPECT_FALSE(hub->socket.send_from(hub->destination, "y", hub->sender));
    net.run_for(1s);
    EXPECT_EQ(node->sender.unmapped(), (hub.*address)(1));
  }
}

TEST_F(SimLinks, OneCallSetsAnOptionOnARealSocketOrASimulatedOne) {
  auto hub = net.add_host("hub", echo_on("*:7"));
  auto node = connect("node", "hub:7");
  const int fd = node->client.connection()->fd();
  EXPECT_TRUE(contains(
      message_of<std::system_error>([&] { set_socket_option(fd, IPPROTO_TCP, TCP_CORK, 1); }),
      "not simulated"));
  hub->for_each([](Connection& peer) {
    set_socket_option(peer.fd(), SOL_SOCKET, SO_LINGER, linger{1, 0});
  });
  hub.kill();
  net.run_for(1s);
  EXPECT_TRUE(contains(node->ending, "reset"));

  const Port real;
  set_socket_option(real.fd(), IPPROTO_TCP, TCP_CORK, 1);
  int value = 0;
  socklen_t size = sizeof(value);
  ::getsockopt(real.fd(), IPPROTO_TCP, TCP_CORK, &value, &size);
  EXPECT_EQ(value, 1);
  EXPECT_THROW(set_socket_option(-1, SOL_SOCKET, SO_KEEPALIVE, 1), std::system_error);
}

TEST_F(SimLinks, BadArgumentsAreRefused) {
  const sim::Host a = add_idle_host("a");
  const sim::Host b = add_idle_host("b");
  for (const sim::Link& link :
       {sim::Link{.latency = 0s}, {.jitter = -1s}, {.loss = 5}, {.duplication = std::nan("")}}) {
    EXPECT_THROW(sim::Network(1, link), std::invalid_argument);
    EXPECT_THROW(net.set_link(a, b, link), std::invalid_argument);
  }
  for (const char* name : {"A", "", "a b", "localhost", "127.0.0.1", "*", "a:7"})
    EXPECT_THROW(add_idle_host(name), std::invalid_argument) << name;
  sim::Network other(1);
  EXPECT_THROW(other.partition(a, b), std::invalid_argument);
  EXPECT_THROW(net.partition(a, a), std::invalid_argument);
  EXPECT_THROW(static_cast<void>(net.random(0)), std::invalid_argument);
  EXPECT_THROW(static_cast<void>(net.random(-1s)), std::invalid_argument);
}

TEST_F(SimLinks, ExtremeValuesMeanNever) {
  constexpr auto ever = std::chrono::hours::max();
  auto hub = net.add_host("hub", echo_on("*:7"));
  auto node = connect("node", "hub:7");
  net.set_link(node, hub, {ever, ever, 0, 1, UINT64_MAX});
  node->send("x");
  hub.stall(ever);
  net.run_for(ever);
  net.run_for(ever);
  EXPECT_EQ(node->received, "");
  EXPECT_TRUE(contains(node->ending, "timed out"));
}

}  // namespace
}  // namespace test
