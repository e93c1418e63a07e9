// Runs the benchmarks through Google Benchmark, then prints their medians and ratios.
#include <benchmark/benchmark.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "bench.hpp"

namespace bench {
namespace {

Duration skipped{};

class Collector final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& context) override {
    PrintBasicContext(&GetOutputStream(), context);
    return true;
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.repetitions > 1 && run.aggregate_name != "median") continue;
      fmt::print(stderr, "finished {}\n", run.run_name.function_name);
      for (const auto& [name, value] : run.counters)
        results[run.run_name.function_name][name] = value;
    }
  }

  Results results;
};

}  // namespace

SkippableClock::~SkippableClock() { skipped = {}; }

void SkippableClock::skip(Duration duration) { skipped += duration; }

double percentile(std::vector<double> samples, double fraction) {
  require(!samples.empty(), "there are no samples");
  std::sort(samples.begin(), samples.end());
  return samples[static_cast<std::size_t>(fraction * static_cast<double>(samples.size() - 1))];
}

double resident_bytes(const std::string& process) {
  std::ifstream rollup("/proc/" + process + "/smaps_rollup");
  double kilobytes = 0;
  for (std::string word; rollup >> word && word != "Anonymous:";) {
  }
  rollup >> kilobytes;  // the rest is the program's code
  return kilobytes * 1024;
}

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

void add(const std::string& name, int runs, std::function<Figures()> measure) {
  benchmark::RegisterBenchmark(name.c_str(),
                               [measure = std::move(measure)](benchmark::State& state) {
                                 while (state.KeepRunning()) {
                                   for (const auto& [key, value] : measure())
                                     state.counters[key] = value;
                                 }
                               })
      ->Iterations(1)
      ->Repetitions(runs);
}

double figure(const Results& results, const std::string& benchmark, const std::string& name) {
  const auto found = results.find(benchmark);
  return found != results.end() && found->second.contains(name) ? found->second.at(name) : NAN;
}

}  // namespace bench

/// Takes the place of the C library's, for every library in the process alike.
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static const auto real =
      reinterpret_cast<decltype(&clock_gettime)>(::dlsym(RTLD_NEXT, "clock_gettime"));
  if (bench::skipped.count() == 0) return real(clock, time);
  const int result = real(clock, time);
  if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE) {
    const std::int64_t nanoseconds = time->tv_nsec + bench::skipped.count();
    time->tv_sec += nanoseconds / std::nano::den;
    time->tv_nsec = nanoseconds % std::nano::den;
  }
  return result;
}

int main(int argc, char** argv) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  std::string shuffle = "--benchmark_enable_random_interleaving=true";
  std::vector<char*> arguments(argv, argv + argc);
  arguments.insert(arguments.begin() + 1, shuffle.data());
  benchmark::Initialize(&++argc, arguments.data());

  bench::add_operations();
  bench::add_workloads();
  bench::add_threads();
  bench::add_lateness();
  bench::add_echo();
  bench::add_stream();
  bench::add_publish();
  bench::add_kv();
  bench::add_short_connections();
  bench::add_connections();
  bench::add_datagrams();
  bench::add_heartbeats();
  bench::add_service();
  bench::add_scaling();
  bench::add_coroutines();
  bench::add_proxy();
  bench::add_files();
  bench::add_simulation();
#ifdef BENCH_HAS_TLS
  bench::add_tls();
#endif
  bench::Collector collector;
  if (benchmark::RunSpecifiedBenchmarks(&collector) == 0) return 1;
  bench::write_plot(collector.results, std::string(argv[0]) + ".svg");
  bench::print_summary(collector.results);
}
