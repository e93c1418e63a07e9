#include "support/common.hpp"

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

}  // namespace
}  // namespace test
