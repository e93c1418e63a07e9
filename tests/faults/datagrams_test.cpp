// What batches of datagrams cost, and what becomes of them when the kernel has no room.
#include <climits>
#include <tickloop/coro.hpp>

#include "faults/inject.hpp"
#include "support/common.hpp"

namespace test {
namespace {

class DatagramFaults : public OnManualClock {
 protected:
  /// From within a step, sends numbered datagrams until `count` have gone or one is refused.
  void pump(int count) {
    while (sent < count && !socket.send_to(std::to_string(sent), sink.address())) ++sent;
  }

  int sent = 0;
  int received = 0;
  Task on_writable = [] {};
  UdpSocket sink{loop, "0", {.on_datagram = [this](std::string_view bytes, const Address&) {
                   EXPECT_EQ(bytes, std::to_string(received++));
                 }}};
  UdpSocket socket{loop,
                   "0",
                   {.on_error = [](auto& error) { ADD_FAILURE() << error.what(); },
                    .on_writable = [this] { on_writable(); }},
                   {.gather = true}};
};

TEST_F(DatagramFaults, ABurstTakesOneCallEachWayAndAllocatesNothing) {
  for (const char* call : {"sendmmsg", "recvmmsg", "sendmmsg", "new"}) {
    loop.post([this] { pump(sent + 32); });
    const Fault never(call, 0, INT_MAX);
    loop.poll();
    loop.poll();
    EXPECT_EQ(never.calls(), call == std::string_view("new") ? 0 : 1) << call;
    EXPECT_EQ(received, sent);
  }
}

TEST_F(DatagramFaults, ThoseThatFindNoRoomWaitAndThenGoInOrder) {
  {
    const Fault full("sendmmsg", EAGAIN, 1, Fault::Lasts::for_good);
    loop.post([this] { pump(100); });
    for (int i = 0; i < 5; ++i) loop.poll();
    EXPECT_EQ(sent, 64);
    EXPECT_EQ(socket.send_to("overtaking", sink.address()),
              std::errc::resource_unavailable_try_again);
    EXPECT_EQ(received, 0);
  }
  on_writable = [this] { pump(100); };
  loop.advance(0s);
  EXPECT_EQ(received, 100);
}

TEST_F(DatagramFaults, ThoseThatWaitGoUnaskedAndOnlyFromTheParentOfAFork) {
  {
    const Fault full("sendmmsg", EAGAIN, 1, Fault::Lasts::for_good);
    loop.post([this] { pump(3); });
    for (int i = 0; i < 5; ++i) loop.poll();
  }
  EXPECT_TRUE(passes_in_child([&] {
    sink = {};
    loop.advance(1s);
    socket = {};
  }));
  loop.advance(0s);
  EXPECT_EQ(received, 3);
}

TEST_F(DatagramFaults, ACoroutinesSocketWaitsForRoomToo) {
  co::UdpSocket other(loop, "0", {.gather = true});
  {
    const Fault full("sendmmsg", EAGAIN, 1, Fault::Lasts::for_good);
    loop.post([&] { EXPECT_FALSE(other.send_to("0", sink.address())); });
    for (int i = 0; i < 5; ++i) loop.poll();
  }
  loop.advance(0s);
  EXPECT_EQ(received, 1);
}

}  // namespace
}  // namespace test
