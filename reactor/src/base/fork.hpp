// Noticing that the process has forked.
#pragma once

#include <pthread.h>

namespace tickloop::detail {

/// Remembers the process that made an object. A forked child shares the parent's epoll set and
/// sockets, and lacks its threads, so there a destructor may only close descriptors.
class ForkDetector {
 public:
  [[nodiscard]] bool forked() const noexcept { return forks() != forks_; }

 private:
  /// The forks between the first process and this one. Asking getpid would be a system call.
  static unsigned forks() noexcept {
    static unsigned count = 0;  // written only in a new child, which has one thread
    [[maybe_unused]] static const int watching =
        ::pthread_atfork(nullptr, nullptr, [] { ++count; });
    return count;
  }

  unsigned forks_ = forks();
};

}  // namespace tickloop::detail
