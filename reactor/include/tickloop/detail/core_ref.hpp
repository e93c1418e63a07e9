#pragma once

#include <cstddef>
#include <utility>

namespace tickloop {
class Loop;
}  // namespace tickloop

namespace tickloop::detail {

class Core;

/// The part of a core that handles read inline.
struct CoreBase {
  Loop* owner = nullptr;  // It is null once the loop is destroyed.
  std::size_t references = 0;
};

/// A share in a loop's core, which lives until the loop and all its handles are gone. The count is
/// not atomic, as handles belong to the loop's thread.
class CoreRef {
 public:
  CoreRef() noexcept = default;
  explicit CoreRef(CoreBase& core) noexcept : core_(&core) { ++core.references; }
  CoreRef(CoreRef&& other) noexcept : core_(std::exchange(other.core_, nullptr)) {}
  CoreRef& operator=(CoreRef&& other) noexcept {
    CoreRef taken(std::move(other));
    std::swap(core_, taken.core_);
    return *this;
  }
  ~CoreRef() {
    if (core_ != nullptr && --core_->references == 0) destroy();
  }

  /// Null if there is no core, or its loop is gone.
  [[nodiscard]] Loop* loop() const noexcept { return core_ != nullptr ? core_->owner : nullptr; }

  // Templates, so that only code which can see the whole core compiles them.
  template <class Whole = Core>
  [[nodiscard]] Whole* get() const noexcept {
    return static_cast<Whole*>(core_);
  }
  template <class Whole = Core>
  Whole* operator->() const noexcept {
    return get<Whole>();
  }

 private:
  void destroy() noexcept;

  CoreBase* core_ = nullptr;
};

}  // namespace tickloop::detail
