#pragma once

#include <utility>

namespace tickloop::detail {

class Core;

/// A share in a loop's core, which lives until the loop and all its handles are gone. The count is
/// not atomic, as handles belong to the loop's thread.
class CoreRef {
 public:
  CoreRef() noexcept = default;
  explicit CoreRef(Core& core) noexcept;
  CoreRef(CoreRef&& other) noexcept : core_(std::exchange(other.core_, nullptr)) {}
  CoreRef& operator=(CoreRef&& other) noexcept {
    CoreRef taken(std::move(other));
    std::swap(core_, taken.core_);
    return *this;
  }
  ~CoreRef() {
    if (core_ != nullptr) release();
  }

  [[nodiscard]] Core* get() const noexcept { return core_; }
  Core* operator->() const noexcept { return core_; }
  Core& operator*() const noexcept { return *core_; }

 private:
  void release() noexcept;

  Core* core_ = nullptr;
};

}  // namespace tickloop::detail
