#include "loop/poller.hpp"

#include <fmt/format.h>

namespace tickloop::detail {

using Change = Epoll::Change;

void Poller::renew() {
  epoll_.renew(kernel_);
  fetched_ = 0;
  for (WatchId id = 0; id < watches_.size(); ++id) {
    const Watch& watch = watches_[id];
    if (!watch.is_in_set()) continue;
    const int error = epoll_.control(Change::add, watch.fd, watch.interest, watch.trigger, key(id));
    // A daemon may have closed a watched descriptor, or put /dev/null in its place. It stays
    // silent.
    if (error != 0 && error != EBADF && error != EPERM)
      throw system_failure(error, "epoll_ctl", "after a fork");
  }
  fork_ = {};
}

void Poller::control(Change change, int fd, Io interest, Trigger trigger, std::uint64_t key) {
  if (fork_.forked()) renew();
  int error = epoll_.control(change, fd, interest, trigger, key);
  // A file that was closed while it was watched stays in the set if it has a copy, and the copy can
  // come back under the same number.
  if (error == EEXIST) error = epoll_.control(Change::modify, fd, interest, trigger, key);
  if (error == 0) return;
  const char* hint = error == EPERM ? " (regular files and the like cannot be watched)" : "";
  throw system_failure(error, "epoll_ctl", fmt::format("descriptor {}{}", fd, hint));
}

void Poller::require_own(int fd) const {
  if (fd < 0 || Kernel::of(fd) == kernel_) return;
  throw std::logic_error(
      Kernel::of(fd) == nullptr
          ? fmt::format("descriptor {} is a real one, which a simulated host cannot use", fd)
          : fmt::format("descriptor {} belongs to a simulated host, and not to this loop", fd));
}

void Poller::mark_watched(int fd) {
  const std::size_t number = Kernel::index_of(fd);
  if (number >= watched_.size()) watched_.resize(number + 1);
  watched_[number] = true;
}

void Poller::add_waker(int fd) {
  control(Change::add, fd, Io::read, Trigger::edge, waker);
  mark_watched(fd);
}

void Poller::require_unwatched(int fd) {
  if (watches(fd) && on_clash_) on_clash_(fd);
  if (watches(fd)) throw std::logic_error(fmt::format("descriptor {} has a watcher already", fd));
}

WatchId Poller::add(int fd, Io interest, Trigger trigger, Callback<void(Io)> callback) {
  require_own(fd);
  require_unwatched(fd);
  const WatchId id = first_free_;
  if (id == watches_.size()) {
    // The table is part of every idle connection's memory, so it grows by an eighth and not by
    // half.
    if (id == watches_.capacity()) watches_.reserve(id + id / 8 + 16);
    storage_.resize(std::min(most_events() + 1, batch_size));
    batch_ = storage_;
    watches_.emplace_back().fd = static_cast<int>(id + 1);
  }
  // The kernel checks the descriptor first, also for a paused watcher: a wild number must not grow
  // `watched_`.
  control(Change::add, fd, interest, trigger, key(id));
  bool keep = false;
  const Finally undo([&] {
    if (!keep) epoll_.control(Change::remove, fd);
  });
  mark_watched(fd);
  Watch& watch = watches_[id];
  first_free_ = static_cast<WatchId>(std::exchange(watch.fd, fd));
  watch.callback = std::move(callback);
  watch.interest = interest;
  watch.trigger = trigger;
  keep = watch.is_in_set();
  return id;
}

void Poller::set(WatchId id, Io interest, Trigger trigger) {
  Watch& watch = watches_[id];
  if (interest == watch.interest) return;
  const Change change = watch.interest ? Change::modify : Change::add;
  control(interest ? change : Change::remove, watch.fd, interest, trigger, key(id));
  watch.interest = interest;
  watch.trigger = trigger;
}

bool Poller::rearm(WatchId id, Io interest) {
  if (fork_.forked()) renew();
  Watch& watch = watches_[id];
  // Epoll finds an entry by its number and its file together.
  const int error = epoll_.control(Change::modify, watch.fd, interest, Trigger::once, key(id));
  if (error == EBADF || error == ENOENT || error == EPERM) return false;
  if (error != 0) throw system_failure(error, "epoll_ctl", fmt::format("descriptor {}", watch.fd));
  watch.interest = interest;
  return true;
}

void Poller::remove(WatchId id) noexcept {
  Watch& watch = watches_[id];
  if (watch.is_in_set() && !fork_.forked()) epoll_.control(Change::remove, watch.fd);
  watched_[Kernel::index_of(watch.fd)] = false;
  // The callback is destroyed last, since a destructor of its captures may call us again.
  const auto callback = std::move(watch.callback);
  watch.fd = static_cast<int>(std::exchange(first_free_, id));
  watch.interest = Io::none;
  watch.trigger = Trigger::level;
  ++watch.generation;
}

void Poller::lend_and_call(WatchId id, Io ready) {
  auto callback = std::move(watches_[id].callback);
  const Finally put_back([&, before = key(id)] {
    if (is_current(before)) watches_[id].callback = std::move(callback);
  });
  callback(ready);
}

void Poller::close() noexcept {
  epoll_.close();
  fetched_ = 0;
  const std::vector<Watch> watches = std::exchange(watches_, {});
}

}  // namespace tickloop::detail
