// Datagrams that are received and sent in batches, and how those meet the loop's other features.
#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/un.h>

#include <tickloop/coro.hpp>

#include "support/own_network.hpp"
#include "support/peer.hpp"
#include "support/seeds.hpp"

namespace test {
namespace {

using Texts = std::vector<std::string>;

/// A socket on a loop of its own, which keeps what it is sent.
struct Sink {
  const Texts& look() {
    loop.advance(0s);
    return texts;
  }

  Loop loop{{.manual_clock = true}};
  Texts texts;
  UdpSocket socket{loop, "0", {.on_datagram = [this](std::string_view bytes, const Address&) {
                     texts.emplace_back(bytes);
                   }}};
  Address address = socket.address();
};

using ReceivedBatches = OnManualClock;

TEST_F(ReceivedBatches, WhatAnExceptionLeavesIsHandledNextWhateverOtherSocketsReceive) {
  const auto handlers = [&] {
    return UdpHandlers{.on_datagram = [&](std::string_view bytes, const Address&) {
      log += bytes;
      if (bytes == "b" || bytes == "x" || bytes == "y") throw std::runtime_error("handler");
    }};
  };
  UdpSocket first(loop, "0", handlers());
  const UdpSocket second(loop, "0", handlers(), {.max_datagram = 100});
  for (const char* text : {"a", "b", "c", "d"}) first.send_to(text, first.address());
  for (const char* text : {"x", "y", "z"}) first.send_to(text, second.address());
  for (int i = 0; i < 3; ++i) EXPECT_THROW(loop.advance(0s), std::runtime_error);
  loop.advance(0s);
  std::stable_partition(log.begin(), log.end(), [](char each) { return each < 'x'; });
  EXPECT_EQ(log, "abcdxyz");
}

TEST_F(ReceivedBatches, AHandlerThatKeepsThrowingStarvesNoTimer) {
  int received = 0;
  UdpSocket socket;
  socket = UdpSocket(loop, "0", {.on_datagram = [&](std::string_view bytes, const Address& from) {
                       socket.send_to(bytes, from);
                       if (++received % 10 == 0) throw std::runtime_error("handler");
                     }});
  for (int i = 0; i < 64; ++i) socket.send_to("x", socket.address());
  loop.after(0s, [&] { log = std::to_string(received); });
  while (log.empty()) message_of<std::runtime_error>([&] { loop.poll(); });
  EXPECT_EQ(log, "32");
}

TEST_F(ReceivedBatches, ASocketThatIsDestroyedAfterAnExceptionLeavesNothingForTheNext) {
  UdpSocket socket(loop, "0", {.on_datagram = [](auto&&...) { throw std::runtime_error(""); }});
  for (const char* text : {"a", "b"}) socket.send_to(text, socket.address());
  EXPECT_THROW(loop.advance(0s), std::runtime_error);
  socket = {};
  socket = UdpSocket(loop, "0", {.on_datagram = [&](auto bytes, auto&) { log += bytes; }});
  socket.send_to("c", socket.address());
  loop.advance(0s);
  EXPECT_EQ(log, "c");
}

TEST_F(ReceivedBatches, EachSocketKeepsItsOwnLimitAndATurnStillTakesThirtyTwo) {
  std::vector<UdpSocket> sockets;
  std::vector<int> whole;
  int too_long = 0;
  for (const std::size_t limit : {0U, 9U, 10U, 1U << 20U, 1U << 30U}) {
    const auto count = [&whole, index = whole.size()](std::string_view bytes, const Address&) {
      whole[index] += bytes == "0123456789" ? 1 : 0;
    };
    whole.push_back(0);
    sockets.emplace_back(loop, "0",
                         UdpHandlers{.on_datagram = count, .on_error = [&](auto&) { ++too_long; }},
                         UdpOptions{.max_datagram = limit});
    for (int i = 0; i < 33; ++i) sockets[0].send_to("0123456789", sockets.back().address());
  }
  loop.poll();
  EXPECT_EQ(whole, (std::vector{0, 0, 32, 32, 32}));
  EXPECT_EQ(too_long, 64);
}

TEST_F(ReceivedBatches, AnUnboundUnixSenderIsNotTakenForTheSenderBefore) {
  needs_linux("Unix sockets");
  const std::string name = fmt::format("tickloop-batch-{}", ::getpid());
  UdpSocket socket(loop, "unix:@" + name,
                   {.on_datagram = [&](auto, auto& from) { log += fmt::format("<{}>", from); }});
  socket.send_to("x", socket.address());
  loop.poll();
  sockaddr_un target{AF_UNIX, {}};
  const auto size = static_cast<socklen_t>(3 + name.copy(&target.sun_path[1], name.size()));
  ::sendto(Fd(::socket(AF_UNIX, SOCK_DGRAM, 0)), "x", 1, 0, reinterpret_cast<sockaddr*>(&target),
           size);
  loop.poll();
  EXPECT_EQ(log, "<unix:@" + name + "><>");
}

TEST_F(ReceivedBatches, AfterAForkInAHandlerEachIsHandledAndAnsweredOnce) {
  needs_linux("fork");
  Sink sink;
  pid_t child = -1;
  UdpSocket socket;
  const auto answer = [&](std::string_view bytes, const Address& from) {
    socket.send_to(bytes, from);
    if (bytes == "b") child = ::fork();
  };
  socket = UdpSocket(loop, "0", {.on_datagram = answer}, {.gather = true});
  for (const char* text : {"a", "b", "c"}) sink.socket.send_to(text, socket.address());
  loop.advance(1s);
  if (child == 0) ::_exit(0);
  ::waitpid(child, nullptr, 0);
  EXPECT_EQ(sink.look(), (Texts{"a", "b", "c"}));
}

class GatheredDatagrams : public OnManualClock {
 protected:
  void in_a_step(Task action) {
    loop.post(std::move(action));
    loop.poll();
  }

  Sink sink;
  UdpSocket socket{loop,
                   "0",
                   {.on_error = [this](auto& error) { log += fmt::format("<{}>", error.what()); }},
                   {.gather = true}};
};

TEST_F(GatheredDatagrams, WaitForTheEndOfTheirStepAndOutsideARunGoAtOnce) {
  in_a_step([&] {
    for (const char* text : {"one", "", "two"}) EXPECT_FALSE(socket.send_to(text, sink.address));
    EXPECT_EQ(socket.send_to("x", Address()), std::errc::destination_address_required);
    EXPECT_THROW(socket.send_to("x", "localhost:1"), std::invalid_argument);
    EXPECT_EQ(socket.send_from("[::1]:0", "x", sink.address),
              std::errc::address_family_not_supported);
    EXPECT_EQ(sink.look(), Texts());
  });
  EXPECT_EQ(sink.look(), (Texts{"one", "", "two"}));
  socket.send_to("three", sink.address);
  EXPECT_EQ(sink.look().back(), "three");
}

TEST_F(GatheredDatagrams, KeepTheirBoundsOrderAndDestinationsWhateverTheirSizes) {
  std::array<Sink, 2> sinks;
  for_each_seed(40, [&](Random& random) {
    std::array<Texts, 2> sent;
    in_a_step([&] {
      std::size_t size = 0;
      std::size_t which = 0;
      // The cost is roughly what the receiver's kernel charges, which must have room for all.
      for (std::size_t cost = 0; cost < 140'000; cost += 2 * size + 1024) {
        if (random.one_in(6)) size = static_cast<std::size_t>(random.any_scale(14));
        if (random.one_in(12)) which = 1 - which;
        sent[which].push_back(pattern(size, cost));
        ASSERT_FALSE(socket.send_to(sent[which].back(), sinks[which].address));
      }
    });
    for (std::size_t i = 0; i < sinks.size(); ++i) {
      ASSERT_TRUE(sinks[i].look() == sent[i]);
      sinks[i].texts.clear();
    }
  });
  EXPECT_EQ(log, "");
}

TEST_F(GatheredDatagrams, EachThatFailsIsReportedOrRefusedAndTheRestGoOn) {
  const Address nowhere = sink.address.with_port(0);
  in_a_step([&] {
    for (const Address& to : {sink.address, nowhere, nowhere, sink.address})
      EXPECT_FALSE(socket.send_to("x", to));
  });
  loop.advance(0s);
  const std::string failure = "<sendto 127.0.0.1:0: Invalid argument>";
  EXPECT_EQ(log, failure + failure);
  EXPECT_EQ(sink.look(), (Texts{"x", "x"}));

  log.clear();
  std::size_t refused = 0;
  in_a_step([&] {
    for (int i = 0; i < 1000; ++i) refused += socket.send_to("x", nowhere) ? 1U : 0U;
  });
  loop.advance(0s);
  EXPECT_EQ(refused + log.size() / failure.size(), 1000U);
}

TEST_F(GatheredDatagrams, AnErrorHandlerMayThrowOrDestroyTheSocket) {
  const auto on_error = [&](const std::system_error&) {
    if ((log += "!").size() == 1) throw std::runtime_error("handler");
    socket = {};
  };
  socket = UdpSocket(loop, "0", {.on_error = on_error}, {.gather = true});
  loop.post([&] {
    for (int i = 0; i < 3; ++i) socket.send_to("x", sink.address.with_port(0));
  });
  EXPECT_THROW(loop.advance(1s), std::runtime_error);
  loop.advance(1s);
  EXPECT_EQ(log, "!!");
}

TEST_F(GatheredDatagrams, AreSentBeforeAnExceptionOrADestructionCanLoseThem) {
  const auto send_and_throw = [&] {
    socket.send_to("thrown", sink.address);
    throw std::runtime_error("task");
  };
  EXPECT_THROW(in_a_step(send_and_throw), std::runtime_error);
  EXPECT_EQ(sink.look(), Texts{"thrown"});
  in_a_step([&] {
    socket.send_to("socket", sink.address);
    socket = {};
  });
  auto other = std::make_unique<Loop>();
  socket = UdpSocket(*other, "0", {}, {.gather = true});
  other->post([&] {
    socket.send_to("loop", sink.address);
    other.reset();
    EXPECT_EQ(sink.look().back(), "loop");
    socket.send_to("after", sink.address);
  });
  other->poll();
  EXPECT_EQ(sink.look(), (Texts{"thrown", "socket", "loop", "after"}));
}

TEST_F(GatheredDatagrams, AreSentAtExit) {
  needs_linux("fork");
  EXPECT_TRUE(passes_in_child([&] {
    in_a_step([&] {
      socket.send_to("bye", sink.address);
      std::exit(0);  // NOLINT(concurrency-mt-unsafe): the child has one thread
    });
  }));
  EXPECT_EQ(sink.look(), Texts{"bye"});
}

TEST_F(GatheredDatagrams, StayWholeIfTheSocketTakesNoTrainsOrSplitsForItself) {
  needs_linux("UDP's socket options");
  const auto send_with = [&](int level, int name, int value) {
    ASSERT_EQ(::setsockopt(socket.fd(), level, name, &value, sizeof(value)), 0);
    in_a_step([&] {
      for (const char* text : {"abcd", "efgh"}) socket.send_to(text, sink.address);
    });
  };
  send_with(SOL_SOCKET, SO_NO_CHECK, 1);
  send_with(SOL_SOCKET, SO_NO_CHECK, 0);
  EXPECT_EQ(sink.look(), (Texts{"abcd", "efgh", "abcd", "efgh"}));
  sink.texts.clear();
  if (const int none = 0;
      ::setsockopt(socket.fd(), IPPROTO_UDP, UDP_SEGMENT, &none, sizeof(none)) < 0)
    return;
  send_with(IPPROTO_UDP, UDP_SEGMENT, 2);
  EXPECT_EQ(sink.look(), (Texts{"ab", "cd", "ef", "gh"}));
}

TEST_F(GatheredDatagrams, AreNotGatheredIfTheProgramWantsEveryError) {
  needs_linux("ICMP errors");
  const int on = 1;
  ASSERT_EQ(::setsockopt(socket.fd(), IPPROTO_IP, IP_RECVERR, &on, sizeof(on)), 0);
  in_a_step([&] {
    EXPECT_EQ(socket.send_to("x", sink.address.with_port(0)), std::errc::invalid_argument);
  });
}

co::Async<> answer_twice(co::UdpSocket& socket) {
  for (;;) {
    const co::Datagram request = co_await socket.receive();
    socket.send_to(request.bytes, request.from);
    socket.reply(request, request.bytes);
  }
}

TEST(GatheredReplies, LeaveFromTheAddressThatEachWasAskedAtFromCallbacksAndCoroutines) {
  in_own_network([] {
    Loop loop({.manual_clock = true});
    UdpSocket callbacks;
    const auto answer = [&](std::string_view bytes, const Address& from) {
      for (int i = 0; i < 2; ++i) callbacks.send_to(bytes, from);
    };
    callbacks = UdpSocket(loop, "*:0", {.on_datagram = answer}, {.gather = true});
    co::UdpSocket coroutines(loop, "*:0", {.gather = true});
    const co::Job job = co::spawn(loop, answer_twice, std::ref(coroutines));
    int replies = 0;
    UdpSocket client(loop, "0", {.on_datagram = [&](std::string_view bytes, const Address& from) {
                       EXPECT_EQ(bytes, from.host());
                       ++replies;
                     }});
    for (const Address& server : {callbacks.address(), coroutines.address()}) {
      for (const char* host : {"127.0.0.2", "127.0.0.3", "127.0.0.3", "127.0.0.4"})
        client.send_to(host, Address(host, server.port()));
    }
    loop.advance(1s);
    EXPECT_EQ(replies, 16);
  });
}

}  // namespace
}  // namespace test
