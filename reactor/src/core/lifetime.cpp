// How a core is made, shared and closed.
#include <tickloop/detail/registration.hpp>

#include "base/errors.hpp"
#include "core/core.hpp"

namespace tickloop::detail {

Core::Core(Loop& loop, const LoopOptions& options)
    : CoreBase{&loop},
      clock_(options.manual_clock),
      timers_(clock_),
      options_(options),
      inbox_(std::make_shared<Inbox>()) {
  not_negative(options.resolution, "resolution");
  not_negative(options.spin, "spin");
  not_negative(options.time_slice, "time_slice");
  poller_.add_waker(inbox_->fd());
  if (options.wake == Wake::timerfd && !options.manual_clock) {
    poller_.add_waker(alarm_.emplace().fd());
  }
}

void Core::close() noexcept {
  owner = nullptr;  // first, so that the captures destroyed below find every handle inert
  outer_loop_waits_ = false;
  inbox_->close();
  const Inbox::Mail unread = std::exchange(mail_, {});
  timers_.close();
  hooks_.close();
  poller_.close();
  alarm_.reset();
}

void CoreRef::destroy() noexcept { delete get(); }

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
