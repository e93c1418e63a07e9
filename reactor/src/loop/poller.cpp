#include "loop/poller.hpp"

#include <fmt/format.h>

#include "sys/errors.hpp"
#include "sys/finally.hpp"

namespace tickloop::detail {
namespace {

constexpr std::uint64_t waker = ~std::uint64_t{0};

epoll_event event_for(int fd, std::uint32_t generation, Io interest, Poller::Trigger trigger) {
  epoll_event event{};
  if (interest & Io::read) event.events |= EPOLLIN;
  if (interest & Io::write) event.events |= EPOLLOUT;
  if (trigger == Poller::Trigger::edge) event.events |= EPOLLET;
  event.data.u64 = std::uint64_t{generation} << 32U | static_cast<std::uint32_t>(fd);
  return event;
}

}  // namespace

Poller::Poller() { renew(); }

void Poller::renew() {
  epoll_.replace_file(Descriptor(checked(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1")));
  fetched_ = 0;
  for (int fd = 0; index(fd) < watches_.size(); ++fd) {
    const Watch& watch = watches_[index(fd)];
    if (!watch.interest) continue;
    epoll_event event = event_for(fd, watch.generation, watch.interest, watch.trigger);
    // A daemon may have closed a watched descriptor, or put /dev/null in its place. It stays
    // silent.
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) < 0 && errno != EBADF &&
        errno != EPERM) {
      throw system_failure(errno, "epoll_ctl", "after a fork");
    }
  }
  fork_ = {};
}

void Poller::control(int operation, int fd, epoll_event event) {
  if (fork_.forked()) renew();
  if (::epoll_ctl(epoll_.get(), operation, fd, &event) == 0) return;
  const int error = errno;
  const char* hint = error == EPERM ? " (regular files and the like cannot be watched)" : "";
  throw system_failure(error, "epoll_ctl", fmt::format("descriptor {}{}", fd, hint));
}

void Poller::add_waker(int fd) {
  control(EPOLL_CTL_ADD, fd, {.events = EPOLLIN | EPOLLET, .data = {.u64 = waker}});
}

void Poller::add(int fd, Io interest, Trigger trigger, Callback<void(Io)> callback) {
  const bool known = index(fd) < watches_.size();
  if (known && watches_[index(fd)].used) {
    throw std::logic_error(fmt::format("descriptor {} has a watcher already", fd));
  }
  // The kernel checks the descriptor first, also for a paused watcher: a wild number must not grow
  // the table.
  const std::uint32_t generation = known ? watches_[index(fd)].generation : 0;
  control(EPOLL_CTL_ADD, fd, event_for(fd, generation, interest, trigger));
  bool keep = false;
  const Finally undo([&] {
    if (!keep) ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  });
  // The table is part of every idle connection's memory, so it grows by an eighth and not by half.
  if (index(fd) >= watches_.capacity()) watches_.reserve(index(fd) + index(fd) / 8 + 16);
  if (!known) watches_.resize(index(fd) + 1);
  watches_[index(fd)] = {std::move(callback), generation, interest, trigger, true};
  keep = interest != Io::none;
}

void Poller::set(int fd, Io interest, Trigger trigger) {
  Watch& watch = watches_[index(fd)];
  if (interest == watch.interest) return;
  // An empty mask would still report errors and hang-ups, so a paused descriptor leaves the set.
  const int change = watch.interest ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
  control(interest ? change : EPOLL_CTL_DEL, fd,
          event_for(fd, watch.generation, interest, trigger));
  watch.interest = interest;
  watch.trigger = trigger;
}

void Poller::remove(int fd) noexcept {
  Watch& watch = watches_[index(fd)];
  if (watch.interest && !fork_.forked()) ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  // The callback is destroyed last, since a destructor of its captures may call us again.
  const auto callback = std::move(watch.callback);
  watch = {.callback = {}, .generation = watch.generation + 1, .interest = {}};
}

void Poller::fetch(int milliseconds) {
  const int count =
      ::epoll_wait(epoll_.get(), batch_.data(), static_cast<int>(batch_.size()), milliseconds);
  if (count < 0 && errno != EINTR) throw system_failure(errno, "epoll_wait");
  next_ = 0;
  fetched_ = count < 0 ? 0 : static_cast<std::size_t>(count);
  if (fetched_ == 1 && batch_[0].data.u64 == waker) fetched_ = 0;
}

void Poller::close() noexcept {
  epoll_ = {};
  fetched_ = 0;
  const std::vector<Watch> watches = std::exchange(watches_, {});
}

}  // namespace tickloop::detail
