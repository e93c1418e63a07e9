#include <netinet/in.h>

#include "support/common.hpp"
#include "support/own_network.hpp"

namespace test {
namespace {

class Udp : public OnManualClock {
 protected:
  UdpSocket listener(const Address& address, const UdpOptions& options = {}) {
    return {loop,
            address,
            {.on_datagram = [this](std::string_view bytes,
                                   const Address&) { log += fmt::format("<{}>", bytes); },
             .on_error = [this](const std::system_error& error) { log += error.what(); }},
            options};
  }
};

TEST_F(Udp, CarriesWholeDatagramsEmptyOnesTooAndNamesTheSender) {
  const std::string name = fmt::format("unix:@tickloop-{}", ::getpid());
  for (const auto& [here, there] :
       {std::pair<Address, Address>("0", "0"), {name + "a", name + "b"}}) {
    if (here.family() == Address::Family::local) needs_linux("Unix sockets");
    log.clear();
    UdpSocket echo;
    echo = UdpSocket(loop, there, {.on_datagram = [&](std::string_view bytes, const Address& from) {
                       echo.send_to(bytes, from);
                     }});
    UdpSocket socket = listener(here);
    for (const char* text : {"one", "", "two"}) EXPECT_FALSE(socket.send_to(text, echo.address()));
    EXPECT_TRUE(run_until(loop, [&] { return log == "<one><><two>"; }));
  }
}

TEST_F(Udp, TruncationAndErrorsAreReportedAndItStaysOpen) {
  UdpSocket socket = listener("0", {.max_datagram = 4});
  socket.send_to("12345", socket.address());
  socket.send_to("1234", socket.address());
  EXPECT_TRUE(run_until(loop, [&] { return log.ends_with(">"); }));
  EXPECT_EQ(log, fmt::format("recvfrom 5 bytes from {}: Message too long<1234>", socket.address()));
  EXPECT_EQ(socket.send_to(std::string(65'508, 'x'), socket.address()), std::errc::message_size);
  EXPECT_THROW(socket.send_to("x", "localhost:1"), std::invalid_argument);
  EXPECT_EQ(UdpSocket().send_to("x", socket.address()), std::errc::bad_file_descriptor);
  EXPECT_EQ(socket.send_to("x", Address()), std::errc::destination_address_required);
  EXPECT_THROW(listener(socket.address()), std::system_error);
}

TEST_F(Udp, AHandlerMayDestroyTheSocket) {
  UdpSocket socket;
  socket = UdpSocket(loop, "0", {.on_datagram = [&](std::string_view bytes, const Address&) {
                       socket = {};
                       log += bytes;
                     }});
  for (const char* text : {"a", "b"}) socket.send_to(text, socket.address());
  EXPECT_TRUE(run_until(loop, [&] { return !log.empty(); }));
  loop.poll();
  EXPECT_EQ(log, "a");
}

TEST(WildcardDatagrams, AreAnsweredFromTheAddressThatWasAskedNowOrLater) {
  in_own_network([] {
    for (const auto& [wildcard, asker, host] : {std::tuple("*:0", "0", "127.0.0.2"),
                                                {"[::]:0", "0", "127.0.0.2"},
                                                {"[::]:0", "[::1]:0", "::1"}}) {
      Loop loop;
      UdpSocket server;
      const auto answer = [&](std::string_view, const Address& from) {
        server.send_to("now", from);
        loop.post([&, from, local = server.destination()] {
          EXPECT_EQ(server.destination(), Address());
          EXPECT_FALSE(server.send_from(local, "later", from));
        });
      };
      try {
        server = UdpSocket(loop, wildcard, {.on_datagram = answer});
      } catch (const std::system_error& error) {
        ASSERT_EQ(error.code().value(), EAFNOSUPPORT);
        continue;  // This kernel has no IPv6.
      }
      const Address asked(host, server.address().port());
      std::vector<Address> sources;
      UdpSocket client(loop, asker, {.on_datagram = [&](std::string_view, const Address& from) {
                         sources.push_back(from);
                       }});
      client.send_to("question", asked);
      ASSERT_TRUE(run_until(loop, [&] { return sources.size() == 2; }));
      EXPECT_EQ(sources, std::vector(2, asked)) << wildcard;
    }
  });
}

using DatagramLimits = OnManualClock;

TEST_F(DatagramLimits, ATurnTakesThirtyTwoFromOneSocket) {
  int received = 0;
  UdpSocket socket(loop, "0", {.on_datagram = [&](auto&&...) { ++received; }});
  for (int i = 0; i < 40; ++i) ASSERT_FALSE(socket.send_to("x", socket.address()));
  loop.poll();
  EXPECT_EQ(received, 32);
  loop.poll();
  EXPECT_EQ(received, 40);
}

TEST_F(DatagramLimits, AQueuedErrorIsReportedOnceAndNothingSpins) {
  needs_linux("ICMP errors");
  const Address closed = UdpSocket(loop, "0", {}).address();
  std::vector<std::string> errors;
  UdpSocket socket(loop, "0", {.on_error = [&](const std::system_error& error) {
                     errors.emplace_back(error.what());
                   }});
  const int on = 1;
  ASSERT_EQ(::setsockopt(socket.fd(), IPPROTO_IP, IP_RECVERR, &on, sizeof(on)), 0);
  socket.send_to("x", closed);
  ASSERT_TRUE(run_until(loop, [&] { return !errors.empty(); }));
  loop.advance(1s);  // This throws if the loop spins.
  EXPECT_EQ(errors, std::vector{fmt::format("sendto {}: Connection refused", closed)});
}

TEST_F(DatagramLimits, OnWritableFollowsASendThatFoundNoRoomAndNeverSpins) {
  needs_linux("Unix sockets");
  Loop stalled;
  int received = 0;
  const UdpSocket receiver(stalled, fmt::format("unix:@tickloop-full-{}", ::getpid()),
                           {.on_datagram = [&](auto&&...) { ++received; }});
  int sent = 0;
  int calls = 0;
  UdpSocket sender;
  const auto pump = [&] {
    ++calls;
    while (sent < 2000 && !sender.send_to("x", receiver.address())) ++sent;
  };
  sender =
      UdpSocket(loop, fmt::format("unix:@tickloop-from-{}", ::getpid()), {.on_writable = pump});
  pump();
  loop.advance(1s);
  EXPECT_LT(sent, 2000);
  EXPECT_LT(calls, 50);
  ASSERT_TRUE(run_until(stalled, [&] { return loop.advance(50ms) && received == 2000; }));
  calls = 0;
  loop.advance(1s);
  EXPECT_EQ(calls, 0);
}

}  // namespace
}  // namespace test
