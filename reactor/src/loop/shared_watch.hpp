// Watching descriptors that are not ours, and so may be closed or reopened without our hearing.
//
// Epoll knows an entry by its number and its file together, and keeps it until the file's last copy
// is closed. So once the number is closed, an entry whose file a child process holds goes on being
// reported, and no call can name it. A new epoll set would be rid of it, but would cost a call for
// every connection, and drop out of an outer loop's set. We do this instead:
//
// 1. Each number has one entry in the poller, which all its watches share. It is reported once, and
//    is armed again before each callback. So one that cannot be named never makes the loop spin.
// 2. Arming fails if the number has been closed since. That is how we find out: before a callback,
//    in `set`, and when somebody else wants the number.
// 3. The entry is then dissolved, and its watches are *adrift*. They hear nothing, and touch
//    nothing, until they are `set`.
#pragma once

#include <tickloop/detail/handles.hpp>
#include <unordered_map>

#include "loop/handle_impl.hpp"
#include "loop/listeners.hpp"
#include "loop/poller.hpp"

namespace tickloop::detail {

class SharedWatch;

/// The service that has a loop's entries.
class SharedWatches final : public LoopListener {
 public:
  explicit SharedWatches(Core& core);

  /// Whether the number is one of the loop's own, such as a connection's. Throws `std::logic_error`
  /// if it is of another kernel.
  [[nodiscard]] bool is_reserved(int fd) const;

 private:
  friend SharedWatch;

  struct Entry {
    int fd = -1;
    WatchId id = 0;
    IntrusiveList<SharedWatch> watches;
  };

  /// The number's entry, armed for the watch's new interest too. Null if it has none, or had a
  /// stale one.
  Entry* rearm_for(const SharedWatch& watch, int fd, Io interest);
  Entry& add(int fd, Io interest);
  bool is_current(const Entry& entry) {
    return poller_.rearm(entry.id, poller_.interest(entry.id));
  }
  void dissolve(Entry& entry) noexcept;
  void on_event(Entry& entry, Io ready);
  void on_clash(int fd);
  void on_close() noexcept override;

  Poller& poller_;
  std::unordered_map<int, Entry> entries_;
  IntrusiveList<SharedWatch> adrift_;
};

/// The insides of a `Watcher`, or of a coroutine's wait. Its second link is for the list of those
/// that are owed the event being handled.
class SharedWatch final : public HandleImpl, public ListLink<SharedWatch>, public ListLink<Io> {
 public:
  /// It watches nothing until it is `set`. `on_adrift` may only wake a fiber.
  SharedWatch(Core& core, Callback<void(Io)> callback, Task on_adrift = {});

  static SharedWatch& of(const ImplPtr& impl) noexcept { return static_cast<SharedWatch&>(*impl); }

  /// The loop must exist.
  void set(int fd, Io interest);

  [[nodiscard]] int fd() const noexcept { return fd_; }
  [[nodiscard]] Io interest() const noexcept { return interest_; }
  [[nodiscard]] Loop* loop() const noexcept { return core_.loop(); }

 private:
  friend SharedWatches;

  void on_release() noexcept override;
  /// Null sets it adrift.
  void move_to(SharedWatches::Entry* entry) noexcept;
  void call(Io ready);

  CoreRef core_;
  SharedWatches& all_;
  SharedWatches::Entry* entry_ = nullptr;
  Callback<void(Io)> callback_;  // It is empty while it runs.
  Task on_adrift_;
  int fd_ = -1;
  Io interest_;
};

}  // namespace tickloop::detail
