// Calls back when a descriptor is ready.
#pragma once

#include <tickloop/io.hpp>
#include <tickloop/loop.hpp>

namespace tickloop {

/// Level-triggered: the callback runs on every turn while the descriptor is ready. An error or a
/// hang-up also sets the flags being watched, so that the next read or write finds the cause.
/// Make the descriptor non-blocking, give it one watcher, and destroy the watcher before closing
/// it. Once it is destroyed or paused the callback does not run, even if it was due in this turn.
/// It moves and does not copy. Loop thread only.
class Watcher {
 public:
  /// An inert watcher, as one is after a move or once its loop is gone: `set` does nothing.
  Watcher() noexcept = default;
  /// Watches `fd`, which stays the caller's. Throws `std::system_error` if it is closed or cannot
  /// be watched, as a regular file cannot; `std::logic_error` if this loop watches it already or
  /// the callback is empty; and `std::bad_alloc`.
  [[nodiscard]] Watcher(Loop& loop, int fd, Io interest, Callback<void(Io)> callback);

  /// Changes what to watch for. `Io::none` pauses, errors and hang-ups included. It makes no system
  /// call if nothing changes. Throws `std::system_error`, and then nothing has changed.
  void set(Io interest);

  /// What it is watching for.
  [[nodiscard]] Io interest() const noexcept;
  /// The descriptor, or -1 if the watcher is inert.
  [[nodiscard]] int fd() const noexcept;
  /// The watcher's loop, or null if the watcher is inert.
  [[nodiscard]] Loop* loop() const noexcept { return watch_.core().loop(); }

 private:
  detail::Registration watch_;
};

}  // namespace tickloop
