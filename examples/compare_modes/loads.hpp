// The work that a loop does while its timers are measured.
#pragma once

#include <memory>

#include "compare_modes/modes.hpp"
#include "compare_modes/usage.hpp"

namespace compare {

/// As it stands, no work at all.
class Work {
 public:
  virtual ~Work() = default;

  /// Starts and stops the thread that plays the clients, if there is one. Its cost is not the
  /// loop's.
  virtual void start() {}
  virtual Usage stop() { return {}; }

  std::uint64_t done = 0;
};

struct Load {
  std::string_view name;
  std::string_view description;
  std::unique_ptr<Work> (*set_up)(Driver&);
};

extern const std::array<Load, 4> all_loads;

}  // namespace compare
