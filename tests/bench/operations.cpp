// Start, push back, stop and expire, each on every timer once, in random order.
#include <fmt/format.h>
#include <malloc.h>

#include "ops.hpp"

namespace bench {
namespace {

Figures measure_operations(const TimerSubject& subject, std::size_t count, Duration spread) {
  // Small sizes repeat, with new orders, so that the branch predictor cannot learn them.
  const std::size_t cycles = std::max<std::size_t>(1, 300'000 / count);
  std::vector<std::vector<Op>> batches;
  for (unsigned seed = 0; seed < 4 * cycles; ++seed) {
    batches.push_back(shuffled_ops(count, seed % 4 == 2 ? 30s + spread : 30s, spread, seed));
  }
  const SkippableClock clock;
  ::malloc_trim(0);
  const double before = resident_bytes();
  const auto timers = subject.create(count);
  if (spread == 0s) timers->expect_only(30s);

  Figures figures;
  const auto per_timer = static_cast<double>(cycles * count);
  for (std::size_t cycle = 0; cycle < cycles; ++cycle) {
    const auto* batch = &batches[4 * cycle];
    timers->start(batch[0]);  // not timed, as it is the one that allocates
    if (cycle == 0) figures["bytes"] = (resident_bytes() - before) / static_cast<double>(count);
    SkippableClock::skip(31s + spread);
    figures["expire"] += nanoseconds_for([&] {
                           while (timers->step()) {
                           }
                         }) /
                         per_timer;
    figures["start"] += nanoseconds_for([&] { timers->start(batch[1]); }) / per_timer;
    figures["push back"] += nanoseconds_for([&] { timers->push_back(batch[2]); }) / per_timer;
    figures["stop"] += nanoseconds_for([&] { timers->stop(batch[3]); }) / per_timer;
  }
  require(timers->fired == cycles * count, "the wrong number of timers ran");
  return figures;
}

}  // namespace

void add_operations() {
  for (const TimerSubject& subject : timer_subjects()) {
    const int most_runs =
        subject.name == "Timer" || subject.name == "libev" ? 9 : 3;  // the close race
    for (const std::size_t count : {1'000U, 10'000U, 100'000U, 1'000'000U, 10'000'000U}) {
      const int runs = count <= 1'000'000 || subject.name == "Timer" ? most_runs : 1;
      add(fmt::format("operations/{}/{}", count, subject.name), runs,
          [&subject, count] { return measure_operations(subject, count, 30s); });
    }
    add("operations/shared/" + subject.name, most_runs,
        [&subject] { return measure_operations(subject, 1'000'000, 0s); });
  }
}

}  // namespace bench
