// RAII and error reporting for the operating system's resources.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <tickloop/time.hpp>
#include <utility>

namespace tickloop::detail {

/// Calls a function when the scope ends, however it ends.
template <class F>
class Finally {
 public:
  explicit Finally(F action) noexcept : action_(std::move(action)) {}
  Finally(const Finally&) = delete;
  Finally& operator=(const Finally&) = delete;
  ~Finally() { action_(); }

 private:
  F action_;
};

class Descriptor {
 public:
  Descriptor() noexcept = default;
  explicit Descriptor(int fd) noexcept : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    Descriptor taken(std::move(other));
    std::swap(fd_, taken.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);  // never retried: even a failed close frees the number
  }

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }
  /// Gives it up without closing it.
  int release() noexcept { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

/// Remembers the process that made an object. A forked child shares the parent's epoll set and
/// sockets, and lacks its threads, so there a destructor may only close descriptors.
class Origin {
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

/// An error that reads "bind 127.0.0.1:80: Permission denied".
inline std::system_error system_failure(int error, std::string_view call,
                                        std::string_view subject = {}) {
  std::string text(call);
  if (!subject.empty()) text.append(" ").append(subject);
  return {error, std::system_category(), text};
}

/// Passes on the result of a system call, unless it failed.
inline int checked(int result, std::string_view call, std::string_view subject = {}) {
  if (result < 0) throw system_failure(errno, call, subject);
  return result;
}

template <class Callable>
void require_callback(const Callable& callback) {
  if (!callback) throw std::invalid_argument("the callback is empty");
}

inline Duration not_negative(AnyDuration duration, std::string_view name) {
  if (duration.get() >= Duration::zero()) return duration;
  throw std::invalid_argument(std::string(name) + " must not be negative");
}

inline Duration positive(AnyDuration duration, std::string_view name) {
  if (duration.get() > Duration::zero()) return duration;
  throw std::invalid_argument(std::string(name) + " must be more than zero");
}

/// Starts a thread that takes no signals. It inherits the mask, so there is no moment when it
/// could.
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

}  // namespace tickloop::detail
