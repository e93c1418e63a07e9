// What all the connections of one loop share.
#pragma once

#include <sys/uio.h>

#include <array>

#include "loop/block_pool.hpp"

namespace tickloop::detail {

/// One set is enough, because a loop runs one handler at a time. The arrays are here and not on the
/// stack, so that a loop can run on a thread with a small stack.
struct IoBuffers {
  // NOLINTNEXTLINE(*-member-init): leaving the arrays alone keeps their unused pages out of memory.
  IoBuffers() noexcept {}

  static constexpr std::size_t read_size = std::size_t{64} << 10U;

  BlockPool pool;
  /// Every read from a socket lands here.
  alignas(64) std::array<char, read_size> received;
  /// The pieces of one `sendmsg`. The kernel takes no more than this many.
  std::array<iovec, 1024> segments;
};

}  // namespace tickloop::detail
