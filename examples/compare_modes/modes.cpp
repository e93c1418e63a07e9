#include "compare_modes/modes.hpp"

#include <sys/time.h>

#include <atomic>

namespace compare {
namespace {

std::atomic<bool> ticked = false;

/// While it lives, SIGALRM comes every millisecond.
class Ticker {
 public:
  Ticker() : former_(std::signal(SIGALRM, [](int) { ticked = true; })) { set_interval(1000); }
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  ~Ticker() {
    set_interval(0);
    std::signal(SIGALRM, former_);
  }

 private:
  static void set_interval(suseconds_t microseconds) {
    const itimerval interval{{0, microseconds}, {0, microseconds}};
    ::setitimer(ITIMER_REAL, &interval, nullptr);
  }

  void (*former_)(int);
};

}  // namespace

Driver::Driver(const Mode& mode) : mode_(mode), loop_(mode.options) {
  if (mode.timers == Mode::Timers::on_thread) thread_.emplace();
  if (mode.timers == Mode::Timers::by_signal) loop_.stall(real_time() - loop_.now());
}

void Driver::at(TimePoint deadline, Task task) {
  if (thread_) {
    thread_->at(deadline, loop_.mailbox(), std::move(task));
  } else {
    loop_.at(deadline, std::move(task));
  }
}

void Driver::every(Duration period, Task task) {
  if (thread_) {
    thread_->every(period, loop_.mailbox(), std::move(task));
  } else {
    periodic_ = Timer(loop_, std::move(task));
    periodic_.start_every_at(real_time() + period, period);
  }
}

void Driver::run_for(Duration duration) {
  if (mode_.timers == Mode::Timers::by_signal) return run_by_signal(real_time() + duration);
  loop_.run_for(duration);
}

/// With timer_resolution, nginx waits with no timeout and updates its time only after the signal.
/// A loop on the manual clock does just that, if its clock is moved up to the real one each tick.
void Driver::run_by_signal(TimePoint end) {
  const Ticker ticker;
  while (loop_.now() < end) {
    if (ticked.exchange(false)) {
      loop_.stall(real_time() - loop_.now());
      loop_.poll();
    } else {
      loop_.run_once();
    }
  }
}

}  // namespace compare
