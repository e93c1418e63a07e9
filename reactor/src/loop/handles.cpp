// The small handles, and what all handles share.
#include <tickloop/watcher.hpp>

#include "loop/core.hpp"
#include "loop/handle_impl.hpp"
#include "loop/shared_watch.hpp"
#include "loop/sole_watcher.hpp"

namespace tickloop {

using namespace detail;

void HandleImpl::collect() noexcept {
  ++users_;  // The destructors that run here may call back in.
  free_garbage();
  --users_;
  has_garbage_ = false;
  if (released_) delete this;
}

void ReleaseImpl::operator()(HandleImpl* object) const noexcept { object->release(); }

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

BeforeWait::BeforeWait(Loop& loop, Task callback) {
  require_callback(callback);
  Core& core = Core::of(loop);
  if (core.loop() == nullptr) return;
  hook_ = {core, Registration::Kind::hook, core.hooks().add(std::move(callback))};
  core.wake_outer_loop();
}

SoleWatcher::SoleWatcher(Loop& loop, int fd, Io interest, Callback<void(Io)> callback) {
  Core& core = Core::of(loop);
  if (core.loop() == nullptr) return;
  watch_ = {core, Registration::Kind::watch,
            core.poller().add(fd, interest, Trigger::level, std::move(callback))};
}

void SoleWatcher::set(Io interest) {
  if (Core* core = Core::live(watch_.core())) {
    core->poller().set(watch_.watch_id(), interest, Trigger::level);
  }
}

Io SoleWatcher::interest() const noexcept {
  Core* core = Core::live(watch_.core());
  return core != nullptr ? core->poller().interest(watch_.watch_id()) : Io::none;
}

Watcher::Watcher(Loop& loop, int fd, Io interest, Callback<void(Io)> callback) {
  require_callback(callback);
  Core& core = Core::of(loop);
  if (core.loop() == nullptr) return;
  impl_.reset(new SharedWatch(core, std::move(callback)));
  set(fd, interest);
}

void Watcher::set(Io interest) { set(fd(), interest); }

void Watcher::set(int fd, Io interest) {
  if (loop() != nullptr) SharedWatch::of(impl_).set(fd, interest);
}

Io Watcher::interest() const noexcept {
  return loop() != nullptr ? SharedWatch::of(impl_).interest() : Io::none;
}

int Watcher::fd() const noexcept { return loop() != nullptr ? SharedWatch::of(impl_).fd() : -1; }

Loop* Watcher::loop() const noexcept { return impl_ ? SharedWatch::of(impl_).loop() : nullptr; }

}  // namespace tickloop
