#pragma once

#include <utility>

namespace tickloop::detail {

class Lifeline;

/// Owns the insides of a server, client or datagram socket. It is null before they are released,
/// so a capture or a state whose destructor calls the owner finds it inert.
class LifelinePtr {
 public:
  LifelinePtr() noexcept = default;
  explicit LifelinePtr(Lifeline* object) noexcept : object_(object) {}
  LifelinePtr(LifelinePtr&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  LifelinePtr& operator=(LifelinePtr&& other) noexcept {
    LifelinePtr taken(std::move(other));
    std::swap(object_, taken.object_);
    return *this;
  }
  ~LifelinePtr();

  explicit operator bool() const noexcept { return object_ != nullptr; }
  Lifeline& operator*() const noexcept { return *object_; }

 private:
  Lifeline* object_ = nullptr;
};

}  // namespace tickloop::detail
