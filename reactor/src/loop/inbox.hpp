// What other threads send to a loop: tasks, and requests to stop.
#pragma once

#include <atomic>
#include <mutex>
#include <tickloop/callback.hpp>
#include <vector>

#include "sys/epoll.hpp"

namespace tickloop::detail {

/// Senders write the eventfd only if the loop may be asleep. A sender sets `has_mail_` and then
/// reads `asleep_`; the loop sets `asleep_` and then reads `has_mail_`; so one always sees the
/// other. Senders do all their work under the mutex, which `close` takes too: that is why a loop
/// may be destroyed the moment its run returns.
class Inbox {
 public:
  struct Mail {
    std::vector<Task> tasks;
    bool stop = false;
  };

  Inbox();

  // Any thread.
  bool post(Task& task);
  void request_stop() noexcept;

  // The loop's thread.
  [[nodiscard]] int fd() const noexcept { return event_.get(); }
  [[nodiscard]] bool has_mail() const noexcept { return has_mail_.load(); }
  /// Asks senders for a wake-up from now on. False if there is mail already.
  bool prepare_to_sleep() noexcept {
    asleep_.store(true);
    return !has_mail();
  }
  void awake() noexcept { asleep_.store(false, std::memory_order_relaxed); }
  /// How many tasks have ever been posted.
  [[nodiscard]] std::uint64_t posted() noexcept;
  /// Gets a new eventfd under the same number.
  void renew();
  /// Makes the eventfd ready.
  void ring() const noexcept { ring_eventfd(fd()); }
  /// Swaps the mail for `empty`, whose memory is then used again.
  void collect(Mail& empty) noexcept;
  /// Destroys the mail, and refuses more.
  void close() noexcept;

 private:
  void announce() noexcept;

  ForkSafeMutex mutex_;
  Mail mail_;
  Descriptor event_;  // It is empty once the inbox is closed.
  std::uint64_t posted_ = 0;
  std::atomic<bool> has_mail_ = false;
  std::atomic<bool> asleep_ = false;
};

}  // namespace tickloop::detail
