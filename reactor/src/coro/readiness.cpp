#include <tickloop/coro/readiness.hpp>

#include "loop/core.hpp"
#include "loop/shared_watch.hpp"

namespace tickloop::co::detail {

using namespace tickloop::detail;

/// An event only wakes the fiber, and each poll asks the kernel. So a waiter does not resume for
/// input that the one before it has taken.
Readiness::Outcome Readiness::poll(Fiber& fiber) {
  Core& core = Core::of(fiber.loop());
  const bool ready =
      !core.service<SharedWatches>().is_reserved(fd_) && is_ready_for(fd_, interest_);
  paused_ = ready && fiber.must_pause();
  if (ready && !paused_) return std::monostate();
  errand_.begin(fiber);
  if (paused_) return std::nullopt;
  if (!watch_) {
    watch_.reset(new SharedWatch(
        core, [&fiber](Io) { fiber.wake(); }, [&fiber] { fiber.wake(); }));
  }
  // This follows a descriptor that has been reopened, and throws for one that is closed.
  SharedWatch::of(watch_).set(fd_, interest_);
  return std::nullopt;
}

}  // namespace tickloop::co::detail
