#include <tickloop/detail/registration.hpp>

#include "core/core.hpp"

namespace tickloop::detail {

Registration::~Registration() {
  const CoreRef ref = std::move(core_);  // a capture's destructor must find the handle inert
  Core* core = Core::live(ref);
  if (core == nullptr) return;
  if (kind_ == Kind::watch) {
    core->poller().remove(fd());
  } else {
    core->hooks().remove(key_);
  }
}

}  // namespace tickloop::detail
