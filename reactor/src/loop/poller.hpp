// The watches of an epoll set, their callbacks, and the batch of events being handled.
#pragma once

#include <cstdint>
#include <tickloop/callback.hpp>
#include <vector>

#include "sys/epoll.hpp"
#include "sys/errors.hpp"

namespace tickloop::detail {

struct CallbackAccess {
  /// Whether a callback, which must not be empty, is all in its own bytes.
  static bool owns_nothing(const Callback<void(Io)>& callback) noexcept {
    return callback.operations_->destroy == nullptr;
  }
  /// Calls a copy of such a callback.
  static void call_copy(const Callback<void(Io)>& callback, Io ready) {
    auto bytes = callback.storage_;
    callback.operations_->call(bytes, ready);
  }
};

/// A place in the poller's table. That is not indexed by descriptor, or each of a process's loops
/// would pay for the descriptors of all the others.
using WatchId = std::uint32_t;

/// An event names a place and a generation, never a pointer. Removing a watch changes the
/// generation, so an event that was fetched before cannot reach whoever gets the place next.
class Poller {
 public:
  /// If more than this are ready, the kernel gives them to us in turn.
  static constexpr std::size_t batch_size = 1024;

  /// `kernel` is null for Linux.
  explicit Poller(Kernel* kernel) : kernel_(kernel) { renew(); }

  [[nodiscard]] Kernel* kernel() const noexcept { return kernel_; }
  [[nodiscard]] Epoll& epoll() noexcept { return epoll_; }

  /// Gets a new epoll set under the same number, with every watch in it but no waker. A forked
  /// child must do so before it changes anything, so `add` and `set` see to it.
  void renew();

  /// Adds a descriptor whose only job is to end a wait.
  void add_waker(int fd);
  /// These two throw `std::logic_error` if the number has a watch that `on_clash` does not remove.
  /// A callback must not change its own captures, since a copy may run in its place.
  void require_unwatched(int fd);
  WatchId add(int fd, Io interest, Trigger trigger, Callback<void(Io)> callback);
  void set(WatchId id, Io interest, Trigger trigger);
  /// This takes the place of `set` for a watch with `Trigger::once`. False if its descriptor has
  /// been closed, whether or not another file has the number now.
  [[nodiscard]] bool rearm(WatchId id, Io interest);
  void remove(WatchId id) noexcept;
  [[nodiscard]] Io interest(WatchId id) const noexcept { return watches_[id].interest; }
  [[nodiscard]] bool watches(int fd) const noexcept {
    return Kernel::index_of(fd) < watched_.size() && watched_[Kernel::index_of(fd)];
  }
  /// `add` will call this with a number that has a watch already, which may be a stale one.
  void on_clash(Callback<void(int)> callback) noexcept { on_clash_ = std::move(callback); }
  /// Whether the set is still that of the process which we were forked from.
  [[nodiscard]] bool is_inherited() const noexcept { return fork_.forked(); }
  /// Throws `std::logic_error` unless the descriptor is of the same kernel as this set.
  void require_own(int fd) const;

  /// Fetches a new batch, waiting up to `milliseconds`, or for ever if that is -1.
  void fetch(int milliseconds) {
    fetched_ = epoll_.wait(batch_, milliseconds);
    next_ = 0;
    if (fetched_ == 1 && Epoll::key(batch_[0]) == waker) fetched_ = 0;
  }
  [[nodiscard]] bool has_events() const noexcept { return next_ < fetched_; }
  [[nodiscard]] std::size_t events_left() const noexcept { return fetched_ - next_; }
  [[nodiscard]] bool batch_was_full() const noexcept { return fetched_ == batch_size; }
  /// No more descriptors than this can be ready at once, the two wakers included.
  [[nodiscard]] std::size_t most_events() const noexcept { return watches_.size() + 2; }
  /// Handles the batch's next event, adding one to `calls` if it reaches a callback.
  inline void dispatch(std::uint64_t& calls);

  /// Destroys the callbacks and closes the set.
  void close() noexcept;

 private:
  struct Watch {
    /// An empty mask still reports errors and hang-ups, so a paused descriptor leaves the set,
    /// unless it is reported only once.
    [[nodiscard]] bool is_in_set() const noexcept { return interest || trigger == Trigger::once; }

    Callback<void(Io)> callback;  // It may be empty while it runs.
    int fd = 0;                   // In a free place, this is the next one.
    Io interest;
    Trigger trigger : 2 = Trigger::level;
    std::uint32_t generation : 22 = 0;
  };

  static constexpr std::uint64_t waker = ~std::uint64_t{0};

  [[nodiscard]] std::uint64_t key(WatchId id) const noexcept {
    return std::uint64_t{watches_[id].generation} << 32U | id;
  }
  [[nodiscard]] bool is_current(std::uint64_t key) const noexcept {
    const auto id = static_cast<WatchId>(key);
    return id < watches_.size() && watches_[id].generation == key >> 32U;
  }
  void lend_and_call(WatchId id, Io ready);
  void mark_watched(int fd);
  void control(Epoll::Change change, int fd, Io interest, Trigger trigger, std::uint64_t key);

  Kernel* kernel_;
  Epoll epoll_;
  ForkDetector fork_;
  std::vector<Watch> watches_;
  WatchId first_free_ = 0;     // It is the size of `watches_` if none is free.
  std::vector<bool> watched_;  // The index is the descriptor's `Kernel::index_of`.
  std::size_t next_ = 0;
  std::size_t fetched_ = 0;
  // It has room for `most_events`, up to `batch_size`, so a loop with few watches is small.
  std::vector<Epoll::Event> storage_ = std::vector<Epoll::Event>(most_events());
  std::span<Epoll::Event> batch_ = storage_;  // This knows its size without a division.
  Callback<void(int)> on_clash_;
};

inline void Poller::dispatch(std::uint64_t& calls) {
  const Epoll::Event event = batch_[next_++];
  const auto id = static_cast<WatchId>(Epoll::key(event));
  if (!is_current(Epoll::key(event))) return;
  const Watch& watch = watches_[id];
  const Io ready = Epoll::readiness(event, watch.interest);
  if (!ready) return;
  ++calls;
  // The callback runs from the stack, so that it can remove its own watch or grow the table.
  // Copying one that owns nothing, with the short way in `readiness`, saves 120 instructions.
  CallbackAccess::owns_nothing(watch.callback) ? CallbackAccess::call_copy(watch.callback, ready)
                                               : lend_and_call(id, ready);
}

}  // namespace tickloop::detail
