#include "net/lifeline.hpp"

#include <tickloop/detail/lifeline_ptr.hpp>

namespace tickloop::detail {

Lifeline::Guard::~Guard() {
  if (object_.guards_ == 1) object_.sweep();
  if (--object_.guards_ == 0 && object_.released_) delete &object_;
}

LifelinePtr::~LifelinePtr() {
  if (object_ != nullptr) std::exchange(object_, nullptr)->release();
}

}  // namespace tickloop::detail
