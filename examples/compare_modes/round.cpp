#include "compare_modes/round.hpp"

#include <algorithm>
#include <random>

namespace compare {
namespace {

double seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

/// The timers under test.
class Probes {
 public:
  Probes(Driver& driver, Duration period, Result& result)
      : driver_(driver), period_(period), result_(result) {
    start_probe();
    start_restarting();
    driver.every(slow_period(), [this] {
      const Duration elapsed = real_time() - began_;
      periodic_.push_back({elapsed, elapsed % slow_period()});
    });
  }

  void finish() {
    std::sort(result_.lateness.begin(), result_.lateness.end());
    result_.periodic.add_round(periodic_);
    const auto due = (real_time() - began_) / slow_period();
    result_.periodic_skipped = 3 * (std::ssize(periodic_) + 1) < 2 * due;
    result_.restarted.add_round(restarted_);
  }

 private:
  /// Slow enough that the drift timers seldom end the probe's waits for it.
  [[nodiscard]] Duration slow_period() const { return 5 * period_; }

  /// A timeout is rounded to milliseconds, so a fixed phase would flatter or wrong that mode.
  void start_probe() {
    const TimePoint deadline = real_time() + period_ + Duration(phase_(random_));
    driver_.at(deadline, [this, deadline] {
      result_.lateness.push_back(real_time() - deadline);
      start_probe();
    });
  }

  void start_restarting() {
    driver_.at(real_time() + slow_period(), [this] {
      const Duration elapsed = real_time() - began_;
      restarted_.push_back({elapsed, elapsed - (std::ssize(restarted_) + 1) * slow_period()});
      start_restarting();
    });
  }

  Driver& driver_;
  Duration period_;
  Result& result_;
  std::mt19937_64 random_{std::random_device{}()};
  std::uniform_int_distribution<Duration::rep> phase_{0, Duration(1ms).count()};
  std::vector<Drift::Run> periodic_;
  std::vector<Drift::Run> restarted_;
  TimePoint began_ = real_time();
};

}  // namespace

void Drift::add_round(const std::vector<Run>& runs) {
  double mean = 0;
  for (const Run& run : runs) mean += seconds(run.elapsed) / static_cast<double>(runs.size());
  for (const Run& run : runs) {
    const double centred = seconds(run.elapsed) - mean;
    covariance_ += centred * seconds(run.offset);
    variance_ += centred * centred;
  }
}

std::optional<double> Drift::rate() const {
  return variance_ > 0 ? std::optional(covariance_ / variance_) : std::nullopt;
}

void run_round(const Load& load, Duration period, Duration length, Result& result) {
  Driver driver(*result.mode);
  const std::unique_ptr<Work> work = load.set_up(driver);
  const Usage before = Usage::of_process();
  const TimePoint began = real_time();
  work->start();
  Probes probes(driver, period, result);
  driver.run_for(length);
  result.elapsed += real_time() - began;

  const Usage clients = work->stop();
  const Usage used = Usage::of_process() - before - clients;
  result.usage = {result.usage.cpu + used.cpu, result.usage.sleeps + used.sleeps};
  result.work += work->done;
  probes.finish();
}

}  // namespace compare
