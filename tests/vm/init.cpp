// Tests the wall and boot timers against real steps of the clock and a real suspend.
//
// This is process 1 of the virtual machine that tests/vm/run boots. It sets the clock and suspends
// the machine, so it refuses to run anywhere else.
#include <fmt/format.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <future>
#include <iterator>
#include <thread>
#include <tickloop/clock_timers.hpp>
#include <tickloop/timer.hpp>

namespace vm {
namespace {

using namespace tickloop;
using namespace std::chrono_literals;
using std::chrono::days;
using std::chrono::steady_clock;
using std::chrono::system_clock;

constexpr system_clock::time_point three_o_clock =
    std::chrono::sys_days(std::chrono::year(2020) / 6 / 1) + 3h;
/// How late a timer may be on an emulated processor that shares a busy host.
constexpr Duration tolerance = 1s;

void check(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

bool is_our_machine() {
  if (::getpid() != 1) return false;
  // A container also has a process 1, but it sees the boot arguments of its host.
  if (::access("/proc/cmdline", F_OK) != 0) ::mount("proc", "/proc", "proc", 0, nullptr);
  std::ifstream file("/proc/cmdline");
  const std::istream_iterator<std::string> end;
  return std::find(std::istream_iterator<std::string>(file), end, "tickloop_vm_test=1") != end;
}

void set_clock(system_clock::time_point time) {
  const Duration since_epoch = time.time_since_epoch();
  const timespec value{since_epoch / 1s, (since_epoch % 1s).count()};
  check(::clock_settime(CLOCK_REALTIME, &value) == 0, "cannot set the clock");
}

void write_file(const char* path, const char* text) {
  std::ofstream file(path);
  check(static_cast<bool>(file << text << std::flush), path);
}

/// Acts from another thread, once the loop has had time to fall asleep. So only the kernel can tell
/// the loop what has happened.
template <class Action>
std::future<void> while_asleep(Action action) {
  return std::async(std::launch::async, [action] {
    std::this_thread::sleep_for(100ms);
    action();
  });
}

/// A loop that either waits by itself, or is embedded in an outer loop of `poll` calls.
class Fixture {
 public:
  Fixture(Wake wake, bool embedded) : loop({.wake = wake}), embedded_(embedded) {}

  /// Runs until a callback stops the loop, and returns false if none does within `limit`.
  bool stops_within(Duration limit) {
    const TimePoint end = steady_clock::now() + limit;
    // A timer that runs only because the limit woke the loop does not count.
    if (!embedded_) return !loop.run_for(limit) && steady_clock::now() < end;
    pollfd outer{loop.fd(), POLLIN, 0};
    for (TimePoint now = steady_clock::now(); now < end; now = steady_clock::now()) {
      const int milliseconds = static_cast<int>((end - now) / 1ms) + 1;
      if (::poll(&outer, 1, milliseconds) > 0 && !loop.poll()) return true;
    }
    return false;
  }

  Task stop() {
    return [this] { loop.stop(); };
  }

  Loop loop;

 private:
  bool embedded_;
};

void a_step_past_the_deadline_runs_the_timer_at_once(Fixture& test) {
  set_clock(three_o_clock - 1h);
  WallTimer timer(test.loop, test.stop());
  timer.start_at(three_o_clock);
  auto step = while_asleep([] { set_clock(three_o_clock + 1h); });
  check(test.stops_within(100ms + tolerance), "the timer did not run");
  check(system_clock::now() >= three_o_clock, "the timer ran early");
  step.get();
}

void a_step_back_delays_the_timer(Fixture& test) {
  set_clock(three_o_clock - 600ms);
  WallTimer timer(test.loop, test.stop());
  timer.start_at(three_o_clock);
  auto step = while_asleep([] { set_clock(three_o_clock - 1s); });
  check(test.stops_within(1100ms + tolerance), "the timer did not run");
  step.get();
  check(system_clock::now() >= three_o_clock, "the timer ran early");
}

void steady_and_boot_timers_ignore_a_step(Fixture& test) {
  for (const Duration jump : {1h, -1h}) {
    const TimePoint due = steady_clock::now() + 200ms;
    int on_time = 0;
    const auto count = [&] {
      if (steady_clock::now() >= due && ++on_time == 2) test.loop.stop();
    };
    Timer steady(test.loop, count);
    BootTimer boot(test.loop, count);
    steady.start(200ms);
    boot.start(200ms);
    auto step = while_asleep([jump] { set_clock(system_clock::now() + jump); });
    check(test.stops_within(200ms + tolerance), "a timer ran early, or did not run");
    step.get();
  }
}

void a_daily_timer_runs_once_for_each_date(Fixture& test) {
  set_clock(three_o_clock - 300ms);
  WallTimer timer(test.loop, test.stop());
  timer.start_every(24h, 3h);
  check(test.stops_within(300ms + tolerance), "the timer did not run at 03:00");

  auto step = while_asleep([] { set_clock(three_o_clock - 200ms); });
  check(!test.stops_within(600ms), "the timer ran twice for one reading");
  step.get();

  step = while_asleep([] { set_clock(three_o_clock - days(365) - 300ms); });
  check(test.stops_within(400ms + tolerance), "the timer did not run a year earlier");
  check(system_clock::now() >= three_o_clock - days(365), "the timer ran early");
  step.get();
}

void the_runs_in_a_jump_of_200_years_become_one(Fixture& test) {
  constexpr days jump(200 * 365);
  set_clock(three_o_clock + 1s);
  std::uint64_t missed = 0;
  WallTimer timer;
  timer = WallTimer(test.loop, [&] {
    missed = timer.missed();
    test.loop.stop();
  });
  timer.start_every(1min);
  auto step = while_asleep([jump] { set_clock(three_o_clock + jump + 1s); });
  check(test.stops_within(100ms + tolerance), "the timer did not run");
  step.get();
  check(missed == jump / 1min - 1, "the count of missed runs is wrong");
  check(!test.stops_within(100ms), "the timer ran again");
}

/// The kernel reports an unread step to `timerfd_settime`, and then never to `read`.
void a_start_does_not_lose_the_notice_of_a_step(Fixture& test) {
  set_clock(three_o_clock + 1h);
  WallTimer daily(test.loop, test.stop());
  WallTimer other(test.loop, [] {});
  daily.start_every(24h, 3h);
  set_clock(three_o_clock - 500ms);
  other.start_at(three_o_clock + 1h);
  check(test.stops_within(500ms + tolerance), "the daily timer kept its deadline of tomorrow");
}

void a_child_that_takes_the_loop_over_sees_a_step(Fixture& test) {
  set_clock(three_o_clock - 1h);
  WallTimer timer(test.loop, test.stop());
  timer.start_at(three_o_clock);
  const pid_t child = ::fork();
  check(child >= 0, "cannot fork");
  if (child == 0) {
    [[maybe_unused]] const auto step = while_asleep([] { set_clock(three_o_clock + 1h); });
    ::_exit(test.stops_within(100ms + tolerance) ? 0 : 1);
  }
  int status = 0;
  check(::waitpid(child, &status, 0) == child && status == 0, "the child's timer did not run");
}

Duration time_suspended() {
  timespec boot{};
  ::clock_gettime(CLOCK_BOOTTIME, &boot);
  return boot.tv_sec * 1s + boot.tv_nsec * 1ns - steady_clock::now().time_since_epoch();
}

void only_wall_and_boot_timers_count_a_suspend(Fixture& test) {
  constexpr Duration delay = 4s;
  set_clock(three_o_clock);
  const Duration suspended_before = time_suspended();
  const TimePoint due = steady_clock::now() + delay;
  int ahead_of_steady = 0;
  const auto count = [&] { ahead_of_steady += steady_clock::now() < due - 500ms ? 1 : 0; };
  WallTimer wall(test.loop, count);
  BootTimer boot(test.loop, count);
  Timer steady(test.loop, test.stop());
  wall.start_at(three_o_clock + delay);
  boot.start(delay);
  steady.start_at(due);

  auto suspend = while_asleep([] {
    write_file("/sys/power/mem_sleep", "deep");
    write_file("/sys/class/rtc/rtc0/wakealarm", "0");
    write_file("/sys/class/rtc/rtc0/wakealarm", "+6");
    write_file("/sys/power/state", "mem");
  });
  const bool stopped = test.stops_within(delay + tolerance);
  suspend.get();
  check(time_suspended() - suspended_before > delay, "the machine did not stay suspended");
  check(ahead_of_steady == 2, "the wall and boot timers did not both run on resume");
  check(stopped, "the steady timer did not run");
  check(steady_clock::now() >= due, "the steady timer ran early");
}

struct Case {
  const char* name;
  void (*run)(Fixture&);
};

constexpr std::array<Case, 8> cases{{
    {"a step past the deadline", a_step_past_the_deadline_runs_the_timer_at_once},
    {"a step back", a_step_back_delays_the_timer},
    {"steady and boot timers in a step", steady_and_boot_timers_ignore_a_step},
    {"a daily timer", a_daily_timer_runs_once_for_each_date},
    {"a jump of 200 years", the_runs_in_a_jump_of_200_years_become_one},
    {"a start after an unread step", a_start_does_not_lose_the_notice_of_a_step},
    {"a step after a fork", a_child_that_takes_the_loop_over_sees_a_step},
    {"a suspend", only_wall_and_boot_timers_count_a_suspend},
}};

/// Returns the number of cases that failed.
int run_cases(std::string_view mode, Wake wake, bool embedded) {
  int failures = 0;
  for (const Case& item : cases) {
    try {
      Fixture fixture(wake, embedded);
      item.run(fixture);
      fmt::print("passed  {}: {}\n", mode, item.name);
    } catch (const std::exception& error) {
      fmt::print("FAILED  {}: {}: {}\n", mode, item.name, error.what());
      ++failures;
    }
  }
  return failures;
}

}  // namespace
}  // namespace vm

int main() {
  using tickloop::Wake;
  if (!vm::is_our_machine()) {
    fmt::print(stderr, "This test sets the clock, so it runs only in the machine of ./dev vm.\n");
    return 2;
  }
  ::mount("sysfs", "/sys", "sysfs", 0, nullptr);
  int failures = vm::run_cases("timeout", Wake::timeout, false);
  failures += vm::run_cases("timerfd", Wake::timerfd, false);
  failures += vm::run_cases("timerfd, embedded", Wake::timerfd, true);
  if (failures == 0) fmt::print("every clock test passed\n");
  std::fflush(stdout);
  ::tcdrain(STDOUT_FILENO);
  ::reboot(RB_POWER_OFF);
}
