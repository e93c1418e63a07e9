#pragma once

#include <cstdint>
#include <tickloop/detail/core_ref.hpp>
#include <utility>

namespace tickloop::detail {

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
