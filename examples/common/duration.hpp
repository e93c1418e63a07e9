// Reading, printing and summarising durations.
#pragma once

#include <string>
#include <string_view>
#include <tickloop/time.hpp>
#include <vector>

namespace example {

using tickloop::Duration;

/// Takes `250ms`, `1.5 s`, `2m`, `1h30m` and a bare `0`, in any letter case, up to 100 years.
/// Throws `std::invalid_argument`, naming the cause.
Duration parse_duration(std::string_view text);

/// Three figures and a unit, such as "1.25 ms".
std::string format_duration(Duration duration);

/// The sample that `fraction` of the way through `sorted` reaches, or zero if there is none.
Duration percentile(const std::vector<Duration>& sorted, double fraction);

}  // namespace example
