#include <tickloop/coro/pending.hpp>

#include "sys/thread.hpp"

namespace tickloop::co::detail {

void PendingBase::publish(const std::shared_ptr<PendingBase>& self) noexcept {
  self->published = true;
  tickloop::detail::retry_until_memory_allows([&] {
    self->mailbox.post([weak = std::weak_ptr(self)] {
      if (const auto pending = weak.lock()) pending->waiters.release_all();
    });
  });
}

CompleterToken::~CompleterToken() {
  if (const auto pending = state.lock(); pending && !pending->claimed) fail(nullptr);
}

bool CompleterToken::fail(std::exception_ptr failure) const noexcept {
  const auto pending = state.lock();
  if (!pending || !pending->claim()) return false;
  pending->failure = std::move(failure);
  PendingBase::publish(pending);
  return true;
}

}  // namespace tickloop::co::detail
