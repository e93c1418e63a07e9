// The options that the model draws from.
#pragma once

#include "support/common.hpp"
#include "support/seeds.hpp"

namespace test::model {

template <class Value>
Value pick(Random& random, std::initializer_list<Value> values) {
  return *(values.begin() + random.below(values.size()));
}

inline LoopOptions draw_loop_options(Random& random) {
  return {.wake = pick(random, {Wake::timeout, Wake::timerfd}),
          .resolution = pick(random, {0ms, 1ms, 10ms}),
          .time_slice = pick(random, {0ms, 1ms, 500ms}),
          .manual_clock = true};
}

inline ConnectionOptions draw_connection_options(Random& random) {
  return {.idle_timeout = pick(random, {0s, 1s, 2s, 4s}),
          .heartbeat = pick(random, {0ms, 0ms, 700ms, 3000ms}),
          .send_timeout = pick(random, {0s, 2s, 5s, 60s}),
          .linger = pick(random, {0s, 1s, 1s, 2s, 4s}),
          .max_input = pick<std::size_t>(random, {12, 100, 1 << 20}),
          .high_water = pick<std::size_t>(random, {0, 2000, 50'000, 256 << 10}),
          .pause_when_full = random.one_in(2),
          .gather = pick<std::optional<bool>>(random, {std::nullopt, false, true}),
          .idle_counts_sends = random.one_in(3)};
}

inline std::string describe(const ConnectionOptions& options) {
  const auto ms = [](Duration time) { return time / 1ms; };
  return fmt::format(
      "idle_timeout {}, heartbeat {}, send_timeout {}, linger {}, max_input {}, high_water {}, "
      "pause_when_full {}, gather {}, idle_counts_sends {}",
      ms(options.idle_timeout), ms(options.heartbeat), ms(options.send_timeout), ms(options.linger),
      options.max_input, options.high_water, options.pause_when_full == true,
      options.gather ? fmt::to_string(*options.gather) : "unset", options.idle_counts_sends);
}

}  // namespace test::model
