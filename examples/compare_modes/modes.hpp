// The ways of waking up that are compared.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <tickloop/tickloop.hpp>

namespace compare {

using namespace tickloop;
using namespace std::chrono_literals;

inline TimePoint real_time() { return std::chrono::steady_clock::now(); }

struct Mode {
  enum class Timers : std::uint8_t { in_loop, on_thread, by_signal };

  std::string_view name;
  std::string_view description;
  std::string_view colour;
  LoopOptions options;
  Timers timers = Timers::in_loop;
  /// The slack of the load's own timers. The timers that are measured never have any.
  Duration slack{};
};

inline constexpr std::array<Mode, 7> all_modes{{
    {"timeout", "the epoll_wait timeout (the default)", "#d55e00", {}},
    {"timerfd", "an absolute timerfd", "#0072b2", {.wake = Wake::timerfd}},
    {"spin",
     "timerfd, polling for up to the last 200 us",
     "#009e73",
     {.wake = Wake::timerfd, .spin = 200us}},
    {"slack",
     "spin, with 20 ms of slack on the background timers",
     "#56b4e9",
     {.wake = Wake::timerfd, .spin = 200us},
     Mode::Timers::in_loop,
     20ms},
    {"slice",
     "timerfd, with a time_slice of 250 us",
     "#cc79a7",
     {.wake = Wake::timerfd, .time_slice = 250us}},
    {"thread", "a TimerThread that posts to the loop", "#e69f00", {}, Mode::Timers::on_thread},
    {"signal",
     "a 1 ms interval signal, like nginx's timer_resolution",
     "#555555",
     {.manual_clock = true},
     Mode::Timers::by_signal},
}};

/// A loop and its timers, set up in one mode.
class Driver {
 public:
  explicit Driver(const Mode& mode);

  [[nodiscard]] const Mode& mode() const { return mode_; }
  [[nodiscard]] Loop& loop() { return loop_; }
  void at(TimePoint deadline, Task task);
  /// Starts the one periodic timer. Its phase is no earlier than the call.
  void every(Duration period, Task task);
  void run_for(Duration duration);

 private:
  void run_by_signal(TimePoint end);

  const Mode& mode_;
  Loop loop_;
  Timer periodic_;
  std::optional<TimerThread> thread_;
};

}  // namespace compare
