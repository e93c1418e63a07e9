// Looks names up away from the loop.
//
// getaddrinfo blocks and cannot be interrupted, so it runs on detached threads, and no destructor
// waits for it. All who want one name at a time share one call, and a process makes at most 16
// calls at once. A call that someone has given up on may hang for good, so the next to ask makes
// another, and whichever finds the name first answers them all. A thread ends as soon as no name is
// waiting.
#pragma once

#include <memory>
#include <optional>
#include <tickloop/detail/intrusive_list.hpp>
#include <tickloop/net/lookup.hpp>

#include "loop/core.hpp"
#include "loop/handle_impl.hpp"

namespace tickloop::detail {

struct Resolution {
  std::vector<Address> addresses;
  std::optional<std::system_error> error;
};

/// One loop's wish to resolve one address. Destroying it cancels the wish.
class ResolveRequest final : public HandleImpl, private ReadyItem, private LoopListener {
 public:
  /// `done` runs once, from the loop, and may destroy the request. Throws `std::bad_alloc`.
  ResolveRequest(Core& core, Address address, Callback<void(Resolution)> done);
  ~ResolveRequest() override;

  struct Asker;

 private:
  void start();
  void stop_waiting() noexcept;
  void on_ready() override;
  void on_takeover() override;
  void on_release() noexcept override {}  // `done` runs from the stack, so nothing has to wait.

  CoreRef core_;
  Address address_;
  Callback<void(Resolution)> done_;
  std::shared_ptr<Asker> asker_;  // It is null unless a thread owes us the answer.
  Inbox::Expectation expected_;
  std::shared_ptr<const Resolution> answer_;
};

}  // namespace tickloop::detail
