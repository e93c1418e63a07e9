#include "compare_modes/report.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "common/duration.hpp"

namespace compare {
namespace {

using example::format_duration;

Duration median(const Result& result) { return example::percentile(result.lateness, 0.5); }

double ratio(Duration a, Duration b) {
  return static_cast<double>(a.count()) / static_cast<double>(std::max(b, 1ns).count());
}

double per_second(std::uint64_t count, const Result& result) {
  return static_cast<double>(count) / ratio(result.elapsed, 1s);
}

double cpu_percent(const Result& result) { return 100 * ratio(result.usage.cpu, result.elapsed); }

std::string rate(double value) {
  return value >= 10'000 ? fmt::format("{:.0f}k", value / 1000) : fmt::format("{:.0f}", value);
}

std::string percent(const Drift& drift) {
  const auto fraction = drift.rate();
  return fraction ? fmt::format("{:.1f}%", std::round(*fraction * 1000) / 10 + 0.0) : "-";
}

std::ptrdiff_t early_runs(const Result& result) {
  return std::count_if(result.lateness.begin(), result.lateness.end(),
                       [](Duration lateness) { return lateness < 0s; });
}

/// Two cells for each factor of ten above 1 us.
std::string bar(Duration lateness, bool terminal) {
  constexpr long width = 11;
  const long cells =
      std::clamp(1 + std::lround(2 * std::log10(std::max(ratio(lateness, 1us), 1.0))), 1L, width);
  std::string text;
  for (long i = 0; i < width; ++i) text += i >= cells ? " " : terminal ? "■" : "#";
  return text;
}

constexpr std::string_view row_format =
    "  {:<7}{:>8} {:<11}{:>8}{:>9}{:>9}{:>6}{:>9}{:>8}{:>8}{:>6}{:>7}\n";

std::string row(const Result& result, bool terminal) {
  if (result.lateness.empty()) {
    return fmt::format("  {:<8}no timer ran; give a longer --duration\n", result.mode->name);
  }
  const auto at = [&](double fraction) {
    return format_duration(example::percentile(result.lateness, fraction));
  };
  return fmt::format(
      row_format, result.mode->name, at(0.5), bar(median(result), terminal), at(0.9), at(0.99),
      at(1), early_runs(result), result.periodic_skipped ? "skips" : percent(result.periodic),
      percent(result.restarted),
      rate(per_second(static_cast<std::uint64_t>(std::max(result.usage.sleeps, 0L)), result)),
      fmt::format("{:.0f}%", cpu_percent(result)),
      result.work == 0 ? "-" : rate(per_second(result.work, result)));
}

/// The mode's options, as an initialiser for `LoopOptions`.
std::string initialiser(const LoopOptions& options) {
  std::string fields =
      options.wake == Wake::timerfd ? ".wake = Wake::timerfd" : ".wake = Wake::timeout";
  const auto add = [&fields](std::string_view name, Duration value) {
    if (value > 0s) fields += fmt::format(", .{} = {}us", name, value / 1us);
  };
  add("resolution", options.resolution);
  add("spin", options.spin);
  add("time_slice", options.time_slice);
  return "LoopOptions{" + fields + "}";
}

/// A second line for a verdict, which says how a program gets this mode.
std::string advice(const Mode& mode) {
  std::string text = "\n    ";
  if (mode.timers == Mode::Timers::by_signal) return text + "No option gives this mode.";
  text += "Use " + initialiser(mode.options);
  if (mode.timers == Mode::Timers::on_thread) text += " and a TimerThread";
  if (mode.slack > 0s) {
    text += fmt::format(", and set_slack({}ms) on the other timers", mode.slack / 1ms);
  }
  return text;
}

/// Of the results that are about as punctual as the best, this picks the first, unless a later one
/// takes less than half the CPU.
const Result& best_of(std::span<const Result* const> results) {
  Duration least = Duration::max();
  for (const Result* result : results) least = std::min(least, median(*result));
  const Result* best = results.front();
  const auto punctual = [least](const Result* result) {
    return median(*result) <= least + std::max<Duration>(least / 4, 1us);
  };
  for (const Result* result : results) {
    if (!punctual(result)) continue;
    if (!punctual(best) || 2 * cpu_percent(*result) < cpu_percent(*best)) best = result;
  }
  return *best;
}

/// The best mode under this load, against the first, with what it cost and how to get it.
std::string verdict(const Section& section) {
  std::vector<const Result*> ran;
  for (const Result& result : section.results) {
    if (!result.lateness.empty()) ran.push_back(&result);
  }
  if (ran.size() < 2) return {};
  const Result& base = *ran.front();
  const Result& best = best_of(std::span(ran).subspan(1));
  if (ratio(median(base), median(best)) < 1.5) {
    return fmt::format("{}: no mode was clearly more punctual than {}.{}", section.load->name,
                       base.mode->name, advice(*base.mode));
  }
  std::string text = fmt::format(
      "{}: {} did best, {} against {}'s {}, for {:.0f}% CPU against {:.0f}%", section.load->name,
      best.mode->name, format_duration(median(best)), base.mode->name,
      format_duration(median(base)), cpu_percent(best), cpu_percent(base));
  if (base.work > 0) {
    text += fmt::format(" and {:.0f}% of the work",
                        100 * per_second(best.work, best) / per_second(base.work, base));
  }
  return text + "." + advice(*best.mode);
}

/// The question that most people come with.
std::string timerfd_verdict(const Section& section) {
  const auto find = [&](std::string_view name) {
    return std::find_if(section.results.begin(), section.results.end(), [&](const Result& result) {
      return result.mode->name == name && !result.lateness.empty();
    });
  };
  const auto timeout = find("timeout");
  const auto timerfd = find("timerfd");
  if (timeout == section.results.end() || timerfd == section.results.end()) return {};
  return fmt::format("Under the {} load, timerfd took the median lateness from {} to {}. ",
                     section.load->name, format_duration(median(*timeout)),
                     format_duration(median(*timerfd)));
}

}  // namespace

std::string make_report(const std::vector<Section>& sections, Duration period, bool terminal) {
  const auto bold = [&](std::string_view text) {
    return terminal ? fmt::format("\033[1m{}\033[0m", text) : std::string(text);
  };
  std::string out = bold(fmt::format("How late timers of {} to {} ran", format_duration(period),
                                     format_duration(period + 1ms))) +
                    "\n";
  for (const Result& result : sections.front().results) {
    out += fmt::format("  {:<8} {}\n", result.mode->name, result.mode->description);
  }

  std::ptrdiff_t runs = 0;
  std::ptrdiff_t early = 0;
  for (const Section& section : sections) {
    out += fmt::format("\n{}: {}\n", bold(section.load->name), section.load->description);
    out += fmt::format(row_format, "mode", "median", "(log scale)", "90th", "99th", "worst",
                       "early", "periodic", "restart", "wakes/s", "CPU", "work/s");
    for (const Result& result : section.results) {
      out += row(result, terminal);
      runs += std::ssize(result.lateness);
      early += early_runs(result);
    }
  }
  out +=
      "\nperiodic and restart: the drift of a periodic timer, and of one that restarts itself.\n"
      "skips: turns were so long that the periodic timer left runs out, to keep its phase.\n"
      "work/s: echoes, handlers or other timers. wakes/s and CPU include the timer thread.\n\n";

  out += bold(fmt::format("{}{} of {} timers ran early.", timerfd_verdict(sections.front()), early,
                          runs)) +
         "\n";
  for (const Section& section : sections) {
    if (const std::string text = verdict(section); !text.empty()) out += "  " + text + "\n";
  }
  return out;
}

std::string make_csv(const std::vector<Section>& sections) {
  std::string out = "load,mode,lateness_ns\n";
  for (const Section& section : sections) {
    for (const Result& result : section.results) {
      for (const Duration lateness : result.lateness) {
        out += fmt::format("{},{},{}\n", section.load->name, result.mode->name, lateness.count());
      }
    }
  }
  return out;
}

}  // namespace compare
