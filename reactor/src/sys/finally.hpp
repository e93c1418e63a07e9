// Clean-up that runs however a scope ends.
#pragma once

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

}  // namespace tickloop::detail
