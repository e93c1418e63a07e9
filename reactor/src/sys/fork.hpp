// Keeping the library whole across `fork`.
//
// A child shares its parent's epoll set, timerfd and sockets, and has none of its other threads. So
// until it takes a loop over, it may only close descriptors, and it must not inherit a locked
// mutex. custody.cpp has the rules for sockets.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <new>
#include <tickloop/detail/intrusive_list.hpp>

namespace tickloop::detail {

/// The process's one `T`. It is never destroyed, since a thread or a static object may use the
/// library during exit.
template <class T>
T& immortal() noexcept {
  alignas(T) static std::array<std::byte, sizeof(T)> storage;
  static T* const object = new (storage.data()) T;
  return *object;
}

/// Remembers the process that made an object. Asking `getpid` would be a system call.
class ForkDetector {
 public:
  ForkDetector() noexcept;
  [[nodiscard]] bool forked() const noexcept { return generation != generation_; }

  /// The forks that this process and its ancestors have made.
  static unsigned count() noexcept { return forks.load(std::memory_order_relaxed); }

 private:
  friend class ForkGuard;

  static inline unsigned generation = 0;  // Only a new child writes it, while it has one thread.
  static inline std::atomic<unsigned> forks = 0;

  unsigned generation_;
};

/// Something that has to act around every fork, or at `exit`. The calls come on the thread that is
/// forking or exiting, and may not make or destroy a `ForkGuard`.
class ForkParticipant {
 public:
  virtual void before_fork() noexcept {}
  /// Undoes `before_fork`, in both processes.
  virtual void after_fork(bool /*in_child*/) noexcept {}
  /// Comes in the child once every participant has had its `after_fork`, so it may lock mutexes.
  virtual void start_child() noexcept {}
  virtual void before_exit() noexcept {}

 protected:
  ~ForkParticipant() = default;
};

/// Has a participant called for as long as it lives. Make it the participant's last member.
class ForkGuard : public ListLink<ForkGuard> {
 public:
  explicit ForkGuard(ForkParticipant& participant) noexcept;
  ~ForkGuard();

 private:
  friend ForkDetector;
  static void install_handlers() noexcept;

  ForkParticipant& participant_;
};

/// A mutex that is held during every fork, so that the child finds it free and its data whole.
/// Never lock two at once, and make or destroy none while you hold one.
class ForkSafeMutex final : public std::mutex, private ForkParticipant {
  void before_fork() noexcept override { lock(); }
  void after_fork(bool /*in_child*/) noexcept override { unlock(); }

  ForkGuard guard_{*this};
};

}  // namespace tickloop::detail
