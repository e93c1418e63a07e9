// The callbacks that run before each wait.
#pragma once

#include <cstdint>
#include <map>
#include <tickloop/callback.hpp>

#include "sys/finally.hpp"

namespace tickloop::detail {

class Hooks {
 public:
  [[nodiscard]] bool empty() const noexcept { return hooks_.empty(); }
  /// Whether a hook has been added since the last pass began.
  [[nodiscard]] bool has_new() const noexcept { return !empty() && hooks_.rbegin()->first > last_; }

  /// Returns the hook's key.
  std::int64_t add(Task callback) {
    hooks_.emplace(++keys_, std::move(callback));
    return keys_;
  }

  // Taken out before it is destroyed, since a capture's destructor may come back here.
  void remove(std::int64_t key) noexcept { const auto hook = hooks_.extract(key); }
  void close() noexcept { const auto hooks = std::exchange(hooks_, {}); }

  /// Begins a pass over the hooks that exist now.
  void rewind() noexcept {
    done_ = 0;
    last_ = keys_;
  }

  /// Runs the rest of the pass.
  void run() {
    for (auto hook = hooks_.upper_bound(done_); hook != hooks_.end() && hook->first <= last_;
         hook = hooks_.upper_bound(done_)) {
      done_ = hook->first;
      Task callback = std::move(hook->second);
      const Finally put_back([&] {
        if (const auto home = hooks_.find(done_); home != hooks_.end())
          home->second = std::move(callback);
      });
      callback();
    }
  }

 private:
  std::map<std::int64_t, Task> hooks_;
  std::int64_t keys_ = 0;
  std::int64_t done_ = 0;  // The pass has run the keys up to this, and ends with `last_`.
  std::int64_t last_ = 0;
};

}  // namespace tickloop::detail
