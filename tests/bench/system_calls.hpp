// Counts system calls by tracing them, so it sees those that a library makes without glibc's help.
#pragma once

#include <cstddef>
#include <functional>

namespace bench {

/// Runs `work` in a traced copy of this process, and returns the calls made inside `counted_turn`.
/// Throws if `work` throws, or if this system forbids tracing.
std::size_t count_system_calls(const std::function<void()>& work);

/// Runs one non-blocking turn of a loop, within the `work` above. If the turn's last call is a wait
/// that finds nothing, that one is left out: a running server would sleep in it, and so it would be
/// the same call as the first wait of the next turn.
void counted_turn(const std::function<void()>& turn);

}  // namespace bench
