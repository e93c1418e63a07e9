// The callbacks that run before each wait.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <tickloop/callback.hpp>

#include "system.hpp"

namespace tickloop::detail {

class Hooks {
 public:
  [[nodiscard]] bool empty() const noexcept { return hooks_.empty(); }
  /// Whether a hook has been added since the last `run` began.
  [[nodiscard]] bool has_new() const noexcept { return has_new_; }

  /// Returns the hook's key: the lowest that is free.
  int add(Task callback) {
    int key = 0;
    while (find(key) != hooks_.end()) ++key;
    hooks_.push_back({std::move(callback), key, passes_});
    has_new_ = true;
    return key;
  }

  void remove(int key) noexcept {
    const auto hook = find(key);
    if (hook == next_) ++next_;
    if (&*hook == running_) running_ = nullptr;
    const Task callback = std::move(hook->callback);  // its destructor may come back here
    hooks_.erase(hook);
  }

  /// Runs the hooks that exist now.
  void run() {
    has_new_ = false;
    ++passes_;
    for (next_ = hooks_.begin(); next_ != hooks_.end() && next_->added_in != passes_;) {
      running_ = &*next_++;
      Task callback = std::move(running_->callback);
      const Finally put_back([&] {
        if (running_ != nullptr) std::exchange(running_, nullptr)->callback = std::move(callback);
      });
      callback();
    }
  }

  void close() noexcept {
    std::list<Hook> hooks;
    hooks.swap(hooks_);
    next_ = hooks_.end();
    running_ = nullptr;
  }

 private:
  struct Hook {
    Task callback;
    int key;
    std::uint64_t added_in;
  };

  std::list<Hook>::iterator find(int key) noexcept {
    return std::find_if(hooks_.begin(), hooks_.end(), [&](auto& hook) { return hook.key == key; });
  }

  std::list<Hook> hooks_;
  std::list<Hook>::iterator next_ = hooks_.end();
  Hook* running_ = nullptr;
  std::uint64_t passes_ = 0;
  bool has_new_ = false;
};

}  // namespace tickloop::detail
