// What the kernel can tell us about the output that it has taken for a socket.
#pragma once

#include <cstddef>
#include <tickloop/time.hpp>

namespace tickloop::detail {

struct KernelOutput {
  /// The bytes that it holds because the peer has no room for them.
  std::size_t unsent = 0;
  /// Whether it has sent bytes that the peer has not acknowledged yet.
  bool unacknowledged = false;
  /// If it is retransmitting or probing in vain, the time since the peer last answered; else zero.
  Duration unanswered_for{};
};

}  // namespace tickloop::detail
