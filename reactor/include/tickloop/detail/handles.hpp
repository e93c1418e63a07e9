// What a public handle keeps of the library behind it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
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

class HandleImpl;
struct ReleaseImpl {
  void operator()(HandleImpl* object) const noexcept;
};

/// Owns the insides of a handle such as a `Server`. It becomes null before they are released, so a
/// capture or a state whose destructor calls the owner finds it inert.
class ImplPtr : public std::unique_ptr<HandleImpl, ReleaseImpl> {
 public:
  using unique_ptr::unique_ptr;
  ImplPtr(ImplPtr&&) noexcept = default;
  ImplPtr& operator=(ImplPtr&&) noexcept = default;
  ~ImplPtr() { reset(); }
};

/// Owns something that a core keeps under a key, and removes it from the core if that is alive.
class Registration {
 public:
  enum class Kind : std::uint8_t { watch, hook };

  Registration() noexcept = default;
  Registration(CoreBase& core, Kind kind, std::int64_t key) noexcept
      : core_(core), key_(key), kind_(kind) {}
  Registration(Registration&& other) noexcept = default;
  Registration& operator=(Registration&& other) noexcept {
    // The old entry is destroyed last, since its captures may own this handle.
    Registration taken(std::move(other));
    std::swap(core_, taken.core_);
    std::swap(key_, taken.key_);
    std::swap(kind_, taken.kind_);
    return *this;
  }
  ~Registration();

  [[nodiscard]] const CoreRef& core() const noexcept { return core_; }
  [[nodiscard]] std::uint32_t watch_id() const noexcept { return static_cast<std::uint32_t>(key_); }

 private:
  CoreRef core_;
  std::int64_t key_ = -1;
  Kind kind_ = Kind::watch;
};

}  // namespace tickloop::detail
