// What the tests of endings share.
#pragma once

#include "support/peer.hpp"

namespace test {

class EndingTest : public ServerTest {
 protected:
  /// Lets `span` pass in small steps, while the peer reads.
  void pass(Peer& peer, Duration span) {
    for (const Duration end = elapsed() + span; elapsed() < end;) {
      loop.advance(std::min<Duration>(end - elapsed(), std::max<Duration>(50ms, span / 20)));
      settle();
      peer.read();
    }
  }

  /// The peer reads `size` bytes in each `interval`, until the stream ends.
  void read_steadily(Peer& peer, std::size_t size = 4 << 20, Duration interval = 50ms) {
    for (const TimePoint end = real_time() + patience; !peer.ended; loop.advance(interval)) {
      ASSERT_LT(real_time(), end) << "the stream never ends";
      std::size_t left = size;
      for (int idle = 0; idle < 3 && left > 0 && !peer.ended; settle()) {
        const std::size_t count = peer.read(left);
        left -= count;
        idle = count == 0 ? idle + 1 : 0;
      }
    }
  }

  /// `make_server` must answer each line, which is a number of milliseconds, after that long.
  static void expect_destruction_to_reset_only_where_a_reply_is_owed(
      const std::function<Server(Loop&)>& make_server) {
    for (const bool loop_first : {false, true}) {
      auto own = std::make_unique<Loop>(LoopOptions{.manual_clock = true});
      Server doomed = make_server(*own);
      std::array peers{Peer(doomed.address()), Peer(doomed.address())};
      const auto seen = [&] { return seen_by(peers[0]) + seen_by(peers[1]); };
      for (Peer& peer : peers) peer.shake_hands(*own);
      peers[0].write("0\n");
      peers[1].write("0\n500\n");
      ASSERT_TRUE(run_until(*own, [&] { return seen() == "0;<open>0;<open>"; }));
      loop_first ? own.reset() : static_cast<void>(doomed = {});
      for (Peer& peer : peers) peer.read_until([&] { return peer.ended; });
      EXPECT_EQ(seen(), "0;<end>0;<reset>");
    }
  }

  /// What the peer has received, or its size if that is large, and how the stream has ended.
  static std::string seen_by(Peer& peer) {
    peer.read();
    const std::size_t size = peer.received.size();
    const bool large = size > 100;
    EXPECT_TRUE(!large || peer.received == pattern(size));
    return fmt::format("{}<{}>", large ? std::to_string(size) : peer.received,
                       !peer.ended       ? "open"
                       : peer.error == 0 ? "end"
                                         : "reset");
  }
};

}  // namespace test
