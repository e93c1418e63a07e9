// What all the connections of one loop share.
#pragma once

#include <sys/uio.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <utility>

#include "loop/block_pool.hpp"

namespace tickloop::detail {

/// A handshake takes about a hundred times as long as a message. So a turn does only as many as fit
/// in this much real time, and a crowd of newcomers cannot hold up the open connections and the
/// timers.
class HandshakeBudget {
 public:
  /// Calls `work`, unless this turn's time is spent.
  template <class Work>
  void spend(std::uint32_t turn, Work work) {
    if (std::exchange(turn_, turn) != turn) spent_ = {};
    if (spent_ >= std::chrono::milliseconds(2)) return;
    const auto began = std::chrono::steady_clock::now();
    work();
    spent_ += std::chrono::steady_clock::now() - began;
  }

 private:
  std::uint32_t turn_ = 0;
  std::chrono::nanoseconds spent_{};
};

/// One set is enough, because a loop runs one handler at a time. The arrays are here and not on the
/// stack, so that a loop can run on a thread with a small stack.
struct IoBuffers {
  // NOLINTNEXTLINE(*-member-init): leaving the arrays alone keeps their unused pages out of memory.
  IoBuffers() noexcept {}

  static constexpr std::size_t read_size = std::size_t{64} << 10U;

  BlockPool pool;
  HandshakeBudget handshake_budget;
  /// Every read from a socket lands here.
  alignas(64) std::array<char, read_size> received;
  /// What a filter makes of `received`, together with a record that an earlier read began.
  std::array<char, 2 * read_size> decoded;
  /// The pieces of one `sendmsg`. The kernel takes no more than this many.
  std::array<iovec, 1024> segments;
};

}  // namespace tickloop::detail
