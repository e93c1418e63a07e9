// Calls back when a descriptor is ready.
#pragma once

#include <tickloop/io.hpp>
#include <tickloop/loop.hpp>

namespace tickloop {

/// Level-triggered: the callback runs on every turn while the descriptor is ready. An error or a
/// hang-up also sets the flags being watched, so that the next read or write finds the cause.
/// Make the descriptor non-blocking. It may have several watchers, and may be closed before they
/// are destroyed: they then hear nothing until they are `set`. Once a watcher is destroyed or
/// paused its callback does not run, even if it was due in this turn. It moves and does not copy.
/// Loop thread only.
class Watcher {
 public:
  /// An inert watcher, as one is after a move or once its loop is gone: `set` does nothing.
  Watcher() noexcept = default;
  /// Watches `fd`, which stays the caller's. Throws `std::system_error` if it is closed or cannot
  /// be watched, as a regular file cannot; `std::logic_error` if it is that of a connection, a
  /// server or the like on this loop, or the callback is empty; and `std::bad_alloc`.
  [[nodiscard]] Watcher(Loop& loop, int fd, Io interest, Callback<void(Io)> callback);

  /// Changes what to watch for, on whichever file has the number now. So call it, even with the
  /// same interest, after a library may have reopened its descriptor. `Io::none` pauses, errors and
  /// hang-ups included, and is right for a closed descriptor too. Otherwise it throws as the
  /// constructor does, and then nothing has changed.
  void set(Io interest);
  /// The same, and moves the watcher to `fd`, which may be the number that it has. With
  /// `Io::none`, -1 only pauses it.
  void set(int fd, Io interest);

  /// What it is watching for.
  [[nodiscard]] Io interest() const noexcept;
  /// The descriptor, or -1 if the watcher is inert.
  [[nodiscard]] int fd() const noexcept;
  /// The watcher's loop, or null if the watcher is inert.
  [[nodiscard]] Loop* loop() const noexcept;

 private:
  detail::ImplPtr impl_;
};

}  // namespace tickloop
