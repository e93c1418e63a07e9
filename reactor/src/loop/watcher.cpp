#include <tickloop/watcher.hpp>

#include "loop/core.hpp"
#include "sys/errors.hpp"

namespace tickloop {

using detail::Core;

Watcher::Watcher(Loop& loop, int fd, Io interest, Callback<void(Io)> callback) {
  detail::require_callback(callback);
  Core& core = Core::of(loop);
  if (core.loop() == nullptr) return;
  watch_ = {core, detail::Registration::Kind::watch,
            core.poller().add(fd, interest, detail::Trigger::level, std::move(callback))};
}

void Watcher::set(Io interest) {
  if (Core* core = Core::live(watch_.core())) {
    core->poller().set(watch_.watch_id(), interest, detail::Trigger::level);
  }
}

Io Watcher::interest() const noexcept {
  Core* core = Core::live(watch_.core());
  return core != nullptr ? core->poller().interest(watch_.watch_id()) : Io::none;
}

int Watcher::fd() const noexcept {
  return loop() != nullptr ? watch_.core()->poller().fd(watch_.watch_id()) : -1;
}

}  // namespace tickloop
