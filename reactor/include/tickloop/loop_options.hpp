// How a loop waits.
#pragma once

#include <cstdint>
#include <string_view>
#include <tickloop/detail/format.hpp>
#include <tickloop/time.hpp>

namespace tickloop {

/// What ends a wait when a timer falls due. Printable with fmt.
enum class Wake : std::uint8_t {
  timeout,  ///< The `epoll_wait` timeout: up to 1 ms plus 0.1% of the wait late.
  timerfd,  ///< An absolute timerfd: as punctual as the kernel, for one more system call a sleep.
};

/// "timeout" or "timerfd". Any thread. Never throws.
[[nodiscard]] constexpr std::string_view to_string(Wake wake) noexcept {
  return wake == Wake::timerfd ? "timerfd" : "timeout";
}

/// Fill in what you need with designated initialisers. No duration may be negative.
struct LoopOptions {
  /// What ends a wait.
  Wake wake = Wake::timeout;
  /// Round wake-ups up to a multiple of this: less accuracy, fewer wake-ups. Zero is exact.
  AnyDuration resolution{};
  /// Wake this much early and poll up to the deadline: more CPU, more accuracy.
  AnyDuration spin{};
  /// Cuts a step short after this long, so that a flood of I/O cannot delay a timer, nor a flood of
  /// timers or tasks delay I/O. The rest is kept for the next turn. Zero is off.
  AnyDuration time_slice{};
  /// For tests: time starts at zero, and moves only in `advance`, `run_for` and `stall`.
  bool manual_clock = false;
};

}  // namespace tickloop

template <>
struct fmt::formatter<tickloop::Wake> : tickloop::detail::TextFormatter {};
