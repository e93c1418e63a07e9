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
