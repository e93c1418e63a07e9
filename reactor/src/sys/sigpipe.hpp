// Writing without SIGPIPE, for the calls that have no flag against it.
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include <cerrno>
#include <csignal>

namespace tickloop::detail {

/// Makes a call that writes up to `size` bytes, and gives its result and its `errno`. The signal is
/// blocked on this thread meanwhile, since ignoring it would change the program and its children.
template <class Write>
ssize_t without_sigpipe(std::size_t size, Write write) noexcept {
  sigset_t broken_pipe;
  sigset_t former;
  sigset_t pending;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &former);
  const bool was_blocked = sigismember(&former, SIGPIPE) == 1;
  const bool was_due = was_blocked && sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE);

  const ssize_t result = write();
  const int error = errno;
  // A call that has written a part can raise it too. We take back only a signal of our own making.
  if ((result < 0 ? error == EPIPE : static_cast<std::size_t>(result) < size) && !was_due) {
    const timespec no_wait{};
    sigtimedwait(&broken_pipe, nullptr, &no_wait);
  }
  if (!was_blocked) pthread_sigmask(SIG_SETMASK, &former, nullptr);
  errno = error;
  return result;
}

}  // namespace tickloop::detail
