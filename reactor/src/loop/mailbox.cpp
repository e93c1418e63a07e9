#include <tickloop/mailbox.hpp>

#include "loop/inbox.hpp"
#include "sys/errors.hpp"

namespace tickloop {

bool Mailbox::post(Task task) const {
  detail::require_callback(task);
  // A copy, since the task may destroy this mailbox on the loop's thread before we are done.
  const auto inbox = inbox_;
  return inbox && inbox->post(task);
}

}  // namespace tickloop
