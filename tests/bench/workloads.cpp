// Whole workloads, so that work which a structure puts off is counted too. Time moves 10 ms a tick.
#include "ops.hpp"

namespace bench {
namespace {

constexpr std::size_t million = 1'000'000;
constexpr std::size_t per_tick = 1000;

class Simulation {
 public:
  Simulation(const TimerSubject& subject, std::size_t count) : timers_(subject.create(count)) {}

  Timers* operator->() { return timers_.get(); }

  void apply(void (Timers::*operation)(std::span<const Op>), std::span<const Op> ops) {
    total_ += nanoseconds_for([&] { (*timers_.*operation)(ops); });
  }

  /// Moves to the next tick, whatever real time the last one took, and does what is due.
  void tick(Duration length = 10ms) {
    SkippableClock::skip(std::max((next_ += length) - steady_now(), 0ns));
    for (bool more = true; more;) {
      const double step = nanoseconds_for([&] { more = timers_->step(); });
      total_ += step;
      longest_ = std::max(longest_, step);
    }
  }

  Figures result(std::size_t events, std::size_t fired) {
    require(timers_->fired == fired, "the wrong number of timers ran");
    return {{"ns", total_ / static_cast<double>(events)}, {"longest step, us", longest_ / 1000}};
  }

 private:
  SkippableClock clock_;
  std::unique_ptr<Timers> timers_;
  TimePoint next_ = steady_now();
  double total_ = 0;
  double longest_ = 0;
};

/// A million timeouts of 30 s, each pushed back every 10 s, for 50 s.
Figures heartbeats(const TimerSubject& subject) {
  const std::vector<Op> ops = shuffled_ops(million, 30s, 0s, 1);
  Simulation timers(subject, million);
  timers->expect_only(30s);
  for (std::size_t done = 0; done < 5 * million; done += per_tick) {
    timers.apply(done < million ? &Timers::start : &Timers::push_back,
                 std::span(ops).subspan(done % million, per_tick));
    timers.tick();
  }
  return timers.result(5 * million, 0);
}

/// A million requests with a timeout of 5 s, of which 99% are answered after half a second.
Figures requests(const TimerSubject& subject) {
  constexpr std::size_t delay = 50 * per_tick;
  const std::vector<Op> ops = shuffled_ops(million, 5s, 0s, 1);
  Simulation timers(subject, million);
  timers->expect_only(5s);
  for (std::size_t done = 0; done < million + 11 * delay; done += per_tick) {
    if (done < million) timers.apply(&Timers::start, std::span(ops).subspan(done, per_tick));
    if (done >= delay && done < million + delay) {
      timers.apply(&Timers::stop, std::span(ops).subspan(done - delay, per_tick * 99 / 100));
    }
    timers.tick();
  }
  return timers.result(million, million / 100);
}

/// A million timeouts of 30 s, started over `ticks`, that all run out.
Figures silence(const TimerSubject& subject, std::size_t ticks) {
  const std::vector<Op> ops = shuffled_ops(million, 30s, ticks > 1 ? 10ms : 0ms, 1);
  Simulation timers(subject, million);
  timers->expect_only(30s);
  for (std::size_t tick = 0; tick < 3300; ++tick) {
    if (tick < ticks)
      timers.apply(&Timers::start, std::span(ops).subspan(tick * million / ticks, million / ticks));
    timers.tick();
  }
  return timers.result(million, million);
}

/// One timer at a time, each for a minute, with one wake-up for each.
Figures far_apart(const TimerSubject& subject) {
  constexpr std::size_t count = 1000;
  const std::vector<Op> ops = shuffled_ops(1, 60s, 0s, 1);
  Simulation timers(subject, 1);
  for (std::size_t i = 0; i < count; ++i) {
    timers.apply(&Timers::start, ops);
    timers.tick(61s);
  }
  return timers.result(count, count);
}

}  // namespace

void add_workloads() {
  for (const TimerSubject& subject : timer_subjects()) {
    add("workloads/heartbeats/" + subject.name, 3, [&] { return heartbeats(subject); });
    add("workloads/requests/" + subject.name, 3, [&] { return requests(subject); });
    add("workloads/silence/" + subject.name, 3, [&] { return silence(subject, 100); });
    add("workloads/one deadline/" + subject.name, 3, [&] { return silence(subject, 1); });
    add("workloads/far apart/" + subject.name, 3, [&] { return far_apart(subject); });
  }
}

}  // namespace bench
