#include <tickloop/before_wait.hpp>

#include "loop/core.hpp"
#include "sys/errors.hpp"

namespace tickloop {

BeforeWait::BeforeWait(Loop& loop, Task callback) {
  detail::require_callback(callback);
  detail::Core& core = detail::Core::of(loop);
  if (core.loop() == nullptr) return;
  hook_ = {core, detail::Registration::Kind::hook, core.hooks().add(std::move(callback))};
  core.wake_outer_loop();
}

}  // namespace tickloop
