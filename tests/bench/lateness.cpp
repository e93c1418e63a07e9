// How late timers of 2 to 3 ms run: idle, under a flood of I/O, and among many other timers. Also
// how long I/O waits under a storm of timers.
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <random>

#include "subjects/tickloop.hpp"

namespace bench {
namespace {

using MakeLoop = std::function<std::unique_ptr<EventLoop>()>;

/// Descriptors that are always ready, each with a handler of 20 us.
class Flood {
 public:
  explicit Flood(std::size_t count) : calls_(count) {
    for (double& calls : calls_) {
      fds_.push_back(::eventfd(1, EFD_CLOEXEC));
      handlers_.emplace_back([&calls] {
        ++calls;
        for (const TimePoint end = steady_now() + 20us; steady_now() < end;) {
        }
      });
    }
  }
  ~Flood() { std::for_each(fds_.begin(), fds_.end(), ::close); }

  void attach(EventLoop& loop) {
    for (std::size_t i = 0; i < fds_.size(); ++i) loop.watch(fds_[i], handlers_[i]);
  }
  [[nodiscard]] const std::vector<double>& calls() const { return calls_; }

 private:
  std::vector<double> calls_;
  std::vector<int> fds_;
  std::vector<std::function<void()>> handlers_;
};

long sleeps_so_far() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

double seconds_since(TimePoint start) {
  return std::chrono::duration<double>(steady_now() - start).count();
}

/// Runs one timer after another for 400 ms.
Figures probe(EventLoop& loop) {
  std::mt19937_64 random(std::random_device{}());
  std::uniform_int_distribution<Duration::rep> delays(Duration(2ms).count(), Duration(3ms).count());

  std::vector<double> late;
  const std::clock_t cpu_before = std::clock();
  const long sleeps_before = sleeps_so_far();
  const TimePoint start = steady_now();
  while (steady_now() < start + 400ms) {
    const Duration delay(delays(random));
    const TimePoint deadline = steady_now() + delay;
    loop.wait(delay, [&] {
      late.push_back(static_cast<double>((steady_now() - deadline).count()) / 1000);
    });
  }
  const double seconds = seconds_since(start);

  return {
      {"median, us", percentile(late, 0.5)},
      {"90th, us", percentile(late, 0.9)},
      {"CPU, %", 100 * static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC / seconds},
      {"wake-ups/s", static_cast<double>(sleeps_so_far() - sleeps_before) / seconds},
      {"early", std::count_if(late.begin(), late.end(), [](double us) { return us < 0; })}};
}

Figures measure_lateness(const MakeLoop& make_loop, std::size_t descriptors) {
  Flood flood(descriptors);
  const auto loop = make_loop();
  flood.attach(*loop);
  const TimePoint start = steady_now();
  Figures figures = probe(*loop);
  if (descriptors > 0) {
    figures["handlers/s"] =
        std::accumulate(flood.calls().begin(), flood.calls().end(), 0.0) / seconds_since(start);
    figures["unevenness"] = percentile(flood.calls(), 1) - percentile(flood.calls(), 0);
  }
  return figures;
}

/// One exact timer among 100,000 that are each due every 10 s, and may be `slack` late.
Figures measure_among_others(const MakeLoop& make_loop, Duration slack) {
  constexpr Duration period = 10s;
  const auto loop = make_loop();
  std::mt19937_64 random(std::random_device{}());
  std::uniform_int_distribution<Duration::rep> phases(0, period.count());
  const TimePoint now = steady_now();
  for (int i = 0; i < 100'000; ++i) loop->repeat(now + Duration(phases(random)), period, slack);
  loop->wait(50ms, [] {});  // This runs the timers that fell due while we were adding the rest.

  loop->repeats = 0;
  const TimePoint start = steady_now();
  Figures figures = probe(*loop);
  figures["others/s"] = static_cast<double>(loop->repeats) / seconds_since(start);
  return figures;
}

/// The gaps between the calls of a ready descriptor's watcher, while a million timers fall due.
Figures measure_storm() {
  using namespace tickloop;
  Loop loop;
  std::size_t left = 1'000'000;
  const TimePoint deadline = loop.now() + 500ms;
  std::vector<Timer> timers(left);
  for (Timer& timer : timers) {
    timer = Timer(loop, [&] {
      if (--left == 0) loop.stop();
    });
    timer.start_at(deadline);
  }
  std::vector<double> gaps(1 << 20);  // written now, so that no page fault counts as a gap
  gaps.clear();
  const int fd = ::eventfd(1, EFD_CLOEXEC);
  TimePoint last = deadline;
  Watcher watcher(loop, fd, Io::read, [&](Io) {
    const TimePoint now = steady_now();
    if (now > deadline)
      gaps.push_back(static_cast<double>((now - std::exchange(last, now)).count()) / 1000);
  });
  loop.run();
  watcher = {};
  ::close(fd);
  return {{"median gap, us", percentile(gaps, 0.5)}, {"longest gap, us", percentile(gaps, 1)}};
}

/// A spin that always takes its whole 200 us.
class FixedSpin final : public EventLoop {
 public:
  void wait(Duration delay, const std::function<void()>& fired) override {
    bool done = false;
    loop_.after(delay, [&] {
      fired();
      done = true;
    });
    loop_.run_for(delay - 200us);
    while (!done) loop_.poll();
  }
  void watch(int /*fd*/, std::function<void()>& /*readable*/) override {
    require(false, "this loop watches nothing");
  }

 private:
  tickloop::Loop loop_{{.wake = tickloop::Wake::timerfd}};
};

MakeLoop our_loop(const tickloop::LoopOptions& options) {
  return [options] { return std::make_unique<OurLoop>(options); };
}

}  // namespace

void add_lateness() {
  constexpr auto timerfd = tickloop::Wake::timerfd;
  const std::map<std::string, MakeLoop> loops{
      {"timeout", ours.loop},
      {"timerfd", our_loop({.wake = timerfd})},
      {"spin", our_loop({.wake = timerfd, .spin = 200us})},
      {"slice", our_loop({.wake = timerfd, .time_slice = 250us})},
      {"libev", libev.loop},
      {"libuv", libuv.loop},
      {"libevent", libevent.loop},
      {"Asio", asio_library.loop}};
  for (const auto& item : loops) {
    add("lateness/idle/" + item.first, 41, [item] { return measure_lateness(item.second, 0); });
    add("lateness/flood/" + item.first, 5, [item] { return measure_lateness(item.second, 1000); });
  }
  add("lateness/idle/fixed spin", 41,
      [] { return measure_lateness(make<EventLoop, FixedSpin>, 0); });
  const auto among = [](const std::string& name, const MakeLoop& make_loop, Duration slack) {
    add("lateness/among 100000/" + name, 9,
        [make_loop, slack] { return measure_among_others(make_loop, slack); });
  };
  among("timerfd", loops.at("timerfd"), 0ms);
  among("slack", loops.at("timerfd"), 20ms);
  among("slack, spin", our_loop({.wake = timerfd, .spin = 100us}), 20ms);
  among("Asio", loops.at("Asio"), 20ms);
  add("lateness/storm/Timer", 5, measure_storm);
}

}  // namespace bench
