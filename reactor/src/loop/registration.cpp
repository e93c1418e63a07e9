#include <tickloop/detail/registration.hpp>

#include "loop/core.hpp"

namespace tickloop::detail {

Registration::~Registration() {
  // We let go first, so that the destructor of a capture finds this handle inert.
  const CoreRef ref = std::move(core_);
  Core* core = Core::live(ref);
  if (core == nullptr) return;
  if (kind_ == Kind::watch) {
    core->poller().remove(watch_id());
  } else {
    core->hooks().remove(key_);
  }
}

}  // namespace tickloop::detail
