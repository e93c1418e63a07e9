#include "net/lifeline.hpp"

#include <tickloop/detail/lifeline_ptr.hpp>

namespace tickloop::detail {

void Lifeline::tidy() noexcept {
  ++guards_;  // what the sweep destroys may call back in
  sweep();
  --guards_;
  untidy_ = false;
  if (released_) delete this;
}

LifelinePtr::~LifelinePtr() {
  if (object_ != nullptr) std::exchange(object_, nullptr)->release();
}

}  // namespace tickloop::detail
