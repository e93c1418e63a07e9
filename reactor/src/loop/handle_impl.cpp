#include "loop/handle_impl.hpp"

#include <tickloop/detail/impl_ptr.hpp>

namespace tickloop::detail {

void HandleImpl::collect() noexcept {
  ++users_;  // The destructors that run here may call back in.
  free_garbage();
  --users_;
  has_garbage_ = false;
  if (released_) delete this;
}

ImplPtr::~ImplPtr() {
  if (object_ != nullptr) std::exchange(object_, nullptr)->release();
}

}  // namespace tickloop::detail
