// The epoll set, its callbacks, and the batch of events being handled.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <tickloop/callback.hpp>
#include <tickloop/io.hpp>
#include <vector>

#include "sys/descriptor.hpp"
#include "sys/finally.hpp"
#include "sys/fork.hpp"

namespace tickloop::detail {

/// An event names a descriptor and a generation, never a pointer. Removing a watch changes the
/// generation, so an event that was fetched before cannot reach whoever gets the number next.
class Poller {
 public:
  enum class Trigger : std::uint8_t { level, edge };

  Poller();

  [[nodiscard]] int fd() const noexcept { return epoll_.get(); }

  /// Gets a new epoll set under the same number, with every watch in it but no waker. A forked
  /// child must do so before it changes anything, so `add` and `set` see to it.
  void renew();

  /// Adds a descriptor whose only job is to end a wait.
  void add_waker(int fd);
  void add(int fd, Io interest, Trigger trigger, Callback<void(Io)> callback);
  void set(int fd, Io interest, Trigger trigger);
  void remove(int fd) noexcept;
  [[nodiscard]] Io interest(int fd) const noexcept { return watches_[index(fd)].interest; }

  /// Fetches a new batch, waiting up to `milliseconds`, or for ever if that is -1.
  void fetch(int milliseconds);
  [[nodiscard]] bool has_events() const noexcept { return next_ < fetched_; }
  [[nodiscard]] std::size_t events_left() const noexcept { return fetched_ - next_; }
  /// Handles the batch's next event, adding one to `calls` if it reaches a callback.
  [[gnu::always_inline]] inline void dispatch(std::uint64_t& calls);

  /// Destroys the callbacks and closes the set.
  void close() noexcept;

 private:
  struct Watch {
    Callback<void(Io)> callback;  // It is empty while it runs.
    std::uint32_t generation = 0;
    Io interest;
    Trigger trigger = Trigger::level;
    bool used = false;
  };

  static std::size_t index(int fd) noexcept { return static_cast<std::size_t>(fd); }
  void control(int operation, int fd, epoll_event event);

  Descriptor epoll_;
  ForkDetector fork_;
  std::vector<Watch> watches_;  // The index is the descriptor.
  std::size_t next_ = 0;
  std::size_t fetched_ = 0;
  // If more than this are ready, the kernel gives them to us in turn.
  std::array<epoll_event, 1024> batch_{};
};

/// What to report, given what the watcher wants by now.
inline Io readiness(std::uint32_t events, Io interest) {
  Io ready;
  if ((events & EPOLLERR) != 0) ready |= Io::error;
  if ((events & EPOLLHUP) != 0) ready |= Io::hangup;
  // These two can come alone, and a callback that looked only for its own flag would spin.
  if (ready) return interest ? ready | (interest & (Io::read | Io::write)) : Io::none;
  if ((events & EPOLLIN) != 0) ready |= Io::read;
  if ((events & EPOLLOUT) != 0) ready |= Io::write;
  return ready & interest;
}

inline void Poller::dispatch(std::uint64_t& calls) {
  const epoll_event event = batch_[next_++];
  const std::size_t fd = static_cast<std::uint32_t>(event.data.u64);
  const auto current = [&] {
    return fd < watches_.size() && watches_[fd].generation == event.data.u64 >> 32U;
  };
  if (!current()) return;
  const Io ready = readiness(event.events, watches_[fd].interest);
  if (!ready) return;

  // The callback runs from the stack, so that it can remove its own watch or grow the table.
  auto callback = std::move(watches_[fd].callback);
  const Finally put_back([&] {
    if (current()) watches_[fd].callback = std::move(callback);
  });
  ++calls;
  callback(ready);
}

}  // namespace tickloop::detail
