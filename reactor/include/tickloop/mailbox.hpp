// The way to reach a loop from another thread.
#pragma once

#include <memory>
#include <tickloop/callback.hpp>

namespace tickloop {

class Loop;
namespace detail {
class Inbox;
}  // namespace detail

/// Posts tasks to one loop, and may outlive it. Get one from `Loop::mailbox`. Any thread may copy
/// it, post to it and destroy it.
class Mailbox {
 public:
  /// A mailbox with no loop: every `post` is false.
  Mailbox() noexcept = default;

  /// Queues `task` to run on the loop's thread, in order for each sender. False if the loop is
  /// gone. A task that is still queued when the loop is destroyed is destroyed without running.
  /// Throws `std::invalid_argument` if the task is empty, and `std::bad_alloc`.
  bool post(Task task) const;

 private:
  friend Loop;
  explicit Mailbox(std::shared_ptr<detail::Inbox> inbox) noexcept : inbox_(std::move(inbox)) {}

  std::shared_ptr<detail::Inbox> inbox_;
};

}  // namespace tickloop
