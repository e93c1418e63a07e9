// A watcher for a descriptor that the library owns.
#pragma once

#include <tickloop/io.hpp>
#include <tickloop/loop.hpp>

namespace tickloop::detail {

/// It is like a `Watcher`, but must go before its descriptor is closed, and lets nothing else on
/// the loop watch that. In return an event costs no system call, nor does a `set` that changes
/// nothing.
class SoleWatcher {
 public:
  SoleWatcher() noexcept = default;
  SoleWatcher(Loop& loop, int fd, Io interest, Callback<void(Io)> callback);

  void set(Io interest);
  [[nodiscard]] Io interest() const noexcept;
  [[nodiscard]] Loop* loop() const noexcept { return watch_.core().loop(); }

 private:
  Registration watch_;
};

}  // namespace tickloop::detail
