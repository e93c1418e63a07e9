// What the benchmarks share.
#pragma once

#include <cstdint>
#include <ctime>
#include <functional>
#include <map>
#include <string>
#include <tickloop/time.hpp>
#include <vector>

namespace bench {

using namespace std::chrono_literals;
using tickloop::Duration;
using tickloop::TimePoint;

inline TimePoint steady_now() { return std::chrono::steady_clock::now(); }

/// While it lives, `skip` moves the monotonic clock forward for every library in the process, so
/// that timers of a realistic length need no sleeping. Nothing may sleep on a deadline meanwhile.
class SkippableClock {
 public:
  SkippableClock() = default;
  SkippableClock(const SkippableClock&) = delete;
  SkippableClock& operator=(const SkippableClock&) = delete;
  ~SkippableClock();

  static void skip(Duration duration);
};

template <class Action>
double nanoseconds_for(Action action) {
  const TimePoint start = steady_now();
  action();
  return static_cast<double>((steady_now() - start).count());
}

/// The CPU time that this thread has used.
inline double thread_cpu_ns() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

double percentile(std::vector<double> samples, double fraction);
/// Of this process, or of another.
double resident_bytes(const std::string& process = "self");
void require(bool condition, const char* what);

using Figures = std::map<std::string, double>;
/// Registers a benchmark. Its runs are shuffled among all the others, and each figure's median
/// kept.
void add(const std::string& name, int runs, std::function<Figures()> measure);

void add_operations();
void add_workloads();
void add_threads();
void add_lateness();
void add_echo();
void add_stream();
void add_publish();
void add_kv();
void add_short_connections();
void add_connections();
void add_datagrams();
void add_heartbeats();
void add_service();
void add_scaling();
void add_coroutines();
void add_proxy();
void add_files();
void add_simulation();
void add_tls();

/// The medians, by benchmark.
using Results = std::map<std::string, Figures>;
/// NaN if it was not run.
double figure(const Results& results, const std::string& benchmark, const std::string& name);
void print_summary(const Results& results);
void write_plot(const Results& results, const std::string& path);

}  // namespace bench
