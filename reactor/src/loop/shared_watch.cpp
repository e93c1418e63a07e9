#include "loop/shared_watch.hpp"

#include <fmt/format.h>

#include "loop/core.hpp"

namespace tickloop::detail {

SharedWatches::SharedWatches(Core& core) : poller_(core.poller()) {}

bool SharedWatches::is_reserved(int fd) const {
  poller_.require_own(fd);
  return poller_.watches(fd) && !entries_.contains(fd);
}

SharedWatches::Entry* SharedWatches::rearm_for(const SharedWatch& watch, int fd, Io interest) {
  const auto found = entries_.find(fd);
  if (found == entries_.end()) return nullptr;
  Entry& entry = found->second;
  // Among several watches the interest only grows here, and the next event makes it exact.
  const bool alone = entry.watches.first() == &watch && entry.watches.after(watch) == nullptr;
  if (poller_.rearm(entry.id, alone ? interest : interest | poller_.interest(entry.id)))
    return &entry;
  dissolve(entry);
  return nullptr;
}

SharedWatches::Entry& SharedWatches::add(int fd, Io interest) {
  poller_.on_clash([this](int wanted) { on_clash(wanted); });
  // The entry goes in the table last, or the poller would ask us about a clash with it.
  const WatchId id = poller_.add(fd, interest, Trigger::once,
                                 [this, fd](Io ready) { on_event(entries_.at(fd), ready); });
  try {
    Entry& entry = entries_[fd];
    entry.fd = fd;
    entry.id = id;
    return entry;
  } catch (const std::bad_alloc&) {
    poller_.remove(id);
    throw;
  }
}

void SharedWatches::dissolve(Entry& entry) noexcept {
  // The last watch to leave takes the entry with it.
  for (SharedWatch* next = entry.watches.first(); next != nullptr;) {
    SharedWatch& watch = *std::exchange(next, entry.watches.after(*next));
    watch.move_to(nullptr);
    if (watch.on_adrift_) watch.on_adrift_();
  }
}

void SharedWatches::on_event(Entry& entry, Io ready) {
  IntrusiveList<SharedWatch, Io> owed;
  Io interest;
  for (SharedWatch& watch : entry.watches) {
    interest |= watch.interest_;
    owed.push_back(watch);
  }
  if (!poller_.rearm(entry.id, interest)) return dissolve(entry);
  // A watch that leaves the entry leaves this list too, so the entry exists while any is in it.
  for (bool checked = true; SharedWatch* watch = owed.pop_front();) {
    const Io share = Epoll::share_of(ready, watch->interest_);
    if (!share) continue;
    // The callback before this one may have closed the descriptor.
    if (!std::exchange(checked, false) && !is_current(entry)) return dissolve(entry);
    // It goes to the back, so that one which always throws does not starve the others.
    watch->ListLink<SharedWatch>::unlink();
    entry.watches.push_back(*watch);
    watch->call(share);
  }
}

void SharedWatches::on_clash(int fd) {
  const auto found = entries_.find(fd);
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  // A forked child cannot ask, as its new set will have whichever file has the number by then.
  if (poller_.is_inherited() || !is_current(entry)) dissolve(entry);
}

void SharedWatches::on_close() noexcept {
  while (!entries_.empty()) dissolve(entries_.begin()->second);
  // A capture's destructor may destroy any watch, its own included.
  while (SharedWatch* watch = adrift_.pop_front())
    const auto callback = std::move(watch->callback_);
}

SharedWatch::SharedWatch(Core& core, Callback<void(Io)> callback, Task on_adrift)
    : core_(core),
      all_(core.service<SharedWatches>()),
      callback_(std::move(callback)),
      on_adrift_(std::move(on_adrift)) {
  all_.adrift_.push_back(*this);
}

void SharedWatch::set(int fd, Io interest) {
  core_->assert_loop_thread();
  // A library that has failed may have no descriptor to give.
  if (fd < 0 && !interest && fd_ >= 0) return set(fd_, interest);
  const bool stays = fd == fd_ && fd >= 0;
  const bool pauses = stays && !interest;
  SharedWatches::Entry* entry =
      pauses && entry_ == nullptr ? nullptr : all_.rearm_for(*this, fd, interest);
  if (entry == nullptr && !pauses) {
    if (stays && all_.is_reserved(fd))
      throw system_failure(EBADF, "epoll_ctl", fmt::format("descriptor {}", fd));
    entry = &all_.add(fd, interest);
  }
  if (entry != entry_) move_to(entry);
  fd_ = fd;
  interest_ = interest;
}

void SharedWatch::on_release() noexcept {
  core_->assert_loop_thread();
  move_to(nullptr);
  ListLink<SharedWatch>::unlink();
}

void SharedWatch::move_to(SharedWatches::Entry* entry) noexcept {
  ListLink<SharedWatch>::unlink();
  ListLink<Io>::unlink();
  (entry != nullptr ? entry->watches : all_.adrift_).push_back(*this);
  const SharedWatches::Entry* former = std::exchange(entry_, entry);
  if (former == nullptr || !former->watches.empty()) return;
  const int fd = former->fd;
  all_.poller_.remove(former->id);
  all_.entries_.erase(fd);
}

void SharedWatch::call(Io ready) {
  const KeepAlive keep_alive(*this);
  // The callback runs from the stack, so that it can destroy the loop.
  auto callback = std::move(callback_);
  const Finally put_back([&] {
    if (loop() != nullptr) callback_ = std::move(callback);
  });
  callback(ready);
}

}  // namespace tickloop::detail
