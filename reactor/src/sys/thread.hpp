// Starting and ending the library's own threads.
#pragma once

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <thread>

#include "sys/errors.hpp"

namespace tickloop::detail {

/// A thread of ours has nobody to throw to, so when memory runs out it waits and tries again.
template <class F>
void retry_until_memory_allows(F action) {
  while (true) {
    try {
      return action();
    } catch (const std::bad_alloc&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

/// Starts a thread that takes no signals. We block them before it starts, and it inherits the mask,
/// so there is no moment at which a signal could reach it.
template <class F>
std::thread start_quiet_thread(F body) {
  sigset_t all;
  sigset_t former;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &former);
  const Finally restore([&] { pthread_sigmask(SIG_SETMASK, &former, nullptr); });
  try {
    return std::thread(std::move(body));
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), "pthread_create");
  }
}

/// Waits for the thread to end. It may be the caller, if something that it destroyed owned its
/// owner, and then it is left to end by itself.
inline void finish_thread(std::thread& thread) noexcept {
  thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
}

}  // namespace tickloop::detail
