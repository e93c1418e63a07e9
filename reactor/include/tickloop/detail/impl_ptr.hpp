#pragma once

#include <utility>

namespace tickloop::detail {

class HandleImpl;

/// Owns the insides of a handle such as a `Server`. It becomes null before they are released, so a
/// capture or a state whose destructor calls the owner finds it inert.
class ImplPtr {
 public:
  ImplPtr() noexcept = default;
  explicit ImplPtr(HandleImpl* object) noexcept : object_(object) {}
  ImplPtr(ImplPtr&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  ImplPtr& operator=(ImplPtr&& other) noexcept {
    ImplPtr taken(std::move(other));
    std::swap(object_, taken.object_);
    return *this;
  }
  ~ImplPtr();

  explicit operator bool() const noexcept { return object_ != nullptr; }
  HandleImpl& operator*() const noexcept { return *object_; }

 private:
  HandleImpl* object_ = nullptr;
};

}  // namespace tickloop::detail
