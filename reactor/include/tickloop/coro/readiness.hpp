// Waiting until a descriptor, such as another library's, can be read or written.
#pragma once

#include <tickloop/coro/detail/operation.hpp>
#include <tickloop/io.hpp>

namespace tickloop::co {
namespace detail {

class [[nodiscard]] Readiness final : public Operation<void> {
 public:
  Readiness(int fd, Io interest) noexcept : fd_(fd), interest_(interest) {}

  Outcome poll(Fiber& fiber);
  void stop() noexcept {
    errand_.unlink();
    watch_.reset();
  }
  [[nodiscard]] bool is_paused() const noexcept { return paused_; }

 private:
  int fd_;
  Io interest_;
  bool paused_ = false;
  tickloop::detail::ImplPtr watch_;
  Errand errand_;
};

}  // namespace detail

/// Waits until a read of `fd` would not block: there is input, an end or an error. A regular file
/// is always ready. Any number may wait, beside writers and `Watcher`s, and the descriptor may be
/// closed or reopened between waits. Cancel a wait before closing its descriptor, or it may never
/// end. Throws as a `Watcher`'s constructor does.
inline auto readable(int fd) noexcept { return detail::Readiness(fd, Io::read); }

/// The same for a write.
inline auto writable(int fd) noexcept { return detail::Readiness(fd, Io::write); }

}  // namespace tickloop::co
