// The results, for people and for programs.
#pragma once

#include <string>

#include "compare_modes/round.hpp"

namespace compare {

/// A table for each load, and a conclusion. For a terminal it has block bars and bold type.
std::string make_report(const std::vector<Section>& sections, Duration period, bool terminal);
/// Every sample.
std::string make_csv(const std::vector<Section>& sections);
/// Lateness by percentile, a panel for each load.
std::string make_svg(const std::vector<Section>& sections);

}  // namespace compare
