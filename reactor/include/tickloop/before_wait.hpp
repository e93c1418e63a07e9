// Calls back just before the loop waits: the place to flush what a turn has batched up.
#pragma once

#include <tickloop/detail/handles.hpp>
#include <tickloop/loop.hpp>

namespace tickloop {

/// Hooks run at the start of every turn, oldest first, and once more when `stop` or the end of
/// `run_for` ends a run. It moves and does not copy. Loop thread only.
class BeforeWait {
 public:
  /// An inert hook, as one is after a move or once its loop is gone.
  BeforeWait() noexcept = default;
  /// Runs `callback` until destroyed. Throws `std::invalid_argument` if the callback is empty, and
  /// `std::bad_alloc`.
  [[nodiscard]] BeforeWait(Loop& loop, Task callback);

 private:
  detail::Registration hook_;
};

}  // namespace tickloop
