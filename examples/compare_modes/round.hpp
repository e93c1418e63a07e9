// Measures one mode under one load.
#pragma once

#include <vector>

#include "compare_modes/loads.hpp"

namespace compare {

/// How fast a repeating timer slips from its schedule: the slope of a least-squares line through
/// its offsets, pooled over the rounds.
class Drift {
 public:
  struct Run {
    Duration elapsed;
    Duration offset;
  };

  void add_round(const std::vector<Run>& runs);
  /// The time lost, as a fraction of the time that passed. Empty if there were too few runs.
  [[nodiscard]] std::optional<double> rate() const;

 private:
  double covariance_ = 0;
  double variance_ = 0;
};

/// All the rounds of one mode under one load.
struct Result {
  const Mode* mode;
  std::vector<Duration> lateness{};  // It is sorted.
  Drift periodic{};
  Drift restarted{};
  bool periodic_skipped = false;  // If runs were skipped, the drift cannot be measured.
  Duration elapsed{};
  Usage usage{};
  std::uint64_t work = 0;
};

/// The results under one load.
struct Section {
  const Load* load;
  std::vector<Result> results{};
};

void run_round(const Load& load, Duration period, Duration length, Result& result);

}  // namespace compare
