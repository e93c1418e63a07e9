// Calls back, on the loop, when the process gets a signal.
#pragma once

#include <csignal>
#include <tickloop/loop.hpp>

namespace tickloop {

/// It installs a handler and changes no signal mask, so it works whichever threads exist. Signals
/// that arrive together may give one call. Any number may watch one signal, on any loops: each is
/// called, and when the last goes, the signal's former action returns.
///
/// A signal that every thread blocks is never delivered. SIGSEGV, SIGBUS, SIGFPE and SIGILL reach
/// the callback only if they were sent: a real fault gets the former action. So does any signal in
/// a forked child, until that runs the loop. It moves and does not copy. Loop thread only.
class Signal {
 public:
  /// An inert handle, as one is after a move or once its loop is gone.
  Signal() noexcept = default;
  /// Watches signal `number` until destroyed. Throws `std::system_error` if it cannot be caught,
  /// `std::invalid_argument` if the callback is empty, and `std::bad_alloc`.
  [[nodiscard]] Signal(Loop& loop, int number, Task callback);

 private:
  detail::Registration watch_;
};

}  // namespace tickloop
