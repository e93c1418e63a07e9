// The exceptions for failed system calls and bad arguments, and cleaning up after them.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <tickloop/time.hpp>
#include <utility>

namespace tickloop::detail {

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

}  // namespace tickloop::detail
