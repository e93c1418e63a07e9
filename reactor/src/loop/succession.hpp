// Which process a loop belongs to, once the process has forked.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <new>
#include <tickloop/detail/intrusive_list.hpp>

#include "sys/fork.hpp"

namespace tickloop::detail {

/// Something of a loop's that must be renewed when a child takes the loop over.
class TakeoverListener : public ListLink<TakeoverListener> {
 public:
  /// This comes before the new epoll set is filled, so it may put a new file behind a watched
  /// descriptor. It runs no callback. If it throws, it is called again at the next run.
  virtual void on_takeover() = 0;

 protected:
  ~TakeoverListener() = default;
};

/// A child takes a loop over by running it. Its copy of each connection is the real one from then
/// on, so it tells the parent, through a page that they share, to do no more than close its own.
class Succession {
 public:
  Succession() noexcept = default;
  Succession(const Succession&) = delete;
  Succession& operator=(const Succession&) = delete;
  ~Succession() { unmap(); }

  /// Whether this is a child that has not taken the loop over.
  [[nodiscard]] bool is_bystander() const noexcept { return fork_.forked(); }
  /// Whether this process took the loop over after `ForkDetector::epoch` had this value.
  [[nodiscard]] bool inherited(std::uint16_t epoch) const noexcept { return epoch < took_over_at_; }
  /// Whether what was made in that epoch is this process's to act on: no child has taken it over.
  [[nodiscard]] bool is_ours(std::uint16_t epoch) const noexcept {
    const Epoch* heir = heir_;
    return !is_bystander() && (heir == nullptr || epoch >= *heir);
  }

  void before_fork() noexcept {
    if (heir_ != nullptr) return;
    void* page =
        ::mmap(nullptr, sizeof(Epoch), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page != MAP_FAILED) heir_ = new (page) Epoch(0);
  }

  void take_over() noexcept {
    fork_ = {};
    took_over_at_ = ForkDetector::epoch();
    if (Epoch* heir = heir_; heir != nullptr && *heir < took_over_at_) *heir = took_over_at_;
    unmap();  // Our own children get a new page.
  }

 private:
  using Epoch = std::atomic<std::uint16_t>;

  void unmap() noexcept {
    if (heir_ != nullptr) ::munmap(heir_, sizeof(Epoch));
    heir_ = nullptr;
  }

  ForkDetector fork_;
  std::uint16_t took_over_at_ = 0;
  // The epoch in which a child took over, or zero. Whichever thread forks sets the pointer.
  std::atomic<Epoch*> heir_ = nullptr;
};

}  // namespace tickloop::detail
