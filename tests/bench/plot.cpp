// Plots the time of each operation against the number of timers, for Timer and the peers.
#include <fmt/os.h>

#include <array>
#include <cmath>

#include "bench.hpp"

namespace bench {
namespace {

constexpr std::array<std::pair<const char*, const char*>, 5> series{{{"Timer", "#0072b2"},
                                                                     {"libev", "#009e73"},
                                                                     {"libuv", "#d55e00"},
                                                                     {"libevent", "#cc79a7"},
                                                                     {"Asio", "#e69f00"}}};
constexpr std::array sizes{"1k", "10k", "100k", "1M", "10M"};

int plot_x(std::size_t size) { return 60 + 40 * static_cast<int>(size); }
double plot_y(double nanoseconds) { return 280 - 55 * std::log10(std::max(nanoseconds, 1.0)); }

void draw_panel(fmt::ostream& svg, const Results& results, const std::string& operation) {
  svg.print("<text x='140' y='50' text-anchor='middle' font-weight='bold'>{}</text>\n", operation);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const double tick = std::pow(10, i);
    svg.print(
        "<path d='M60 {0}H220M{1} 60V280' stroke='#ddd'/><text x='54' y='{0}' dy='4' "
        "text-anchor='end'>{2} {3}</text>"
        "<text x='{1}' y='296' text-anchor='middle'>{4}</text>\n",
        plot_y(tick), plot_x(i), i < 3 ? tick : tick / 1000, i < 3 ? "ns" : "µs", sizes[i]);
  }
  svg.print("<text x='140' y='314' text-anchor='middle'>timers</text>\n");
  for (const auto& [name, colour] : series) {
    svg.print("<polyline fill='none' stroke-width='2' stroke='{}' points='", colour);
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const double time = figure(
          results, fmt::format("operations/{:.0f}/{}", std::pow(10, i + 3), name), operation);
      if (!std::isnan(time)) svg.print("{},{:.1f} ", plot_x(i), plot_y(time));
    }
    svg.print("'/>\n");
  }
}

}  // namespace

void write_plot(const Results& results, const std::string& path) {
  auto svg = fmt::output_file(path);
  svg.print(
      "<svg xmlns='http://www.w3.org/2000/svg' width='960' height='325' font-family='sans-serif' "
      "font-size='12'>\n"
      "<rect width='100%' height='100%' fill='white'/>\n"
      "<text x='20' y='22' font-size='15' font-weight='bold'>Time for each timer (lower is "
      "better)</text>\n");
  int x = 440;
  for (const auto& [name, colour] : series) {
    svg.print("<path d='M{} 18h20' stroke='{}' stroke-width='3'/><text x='{}' y='22'>{}</text>\n",
              x, colour, x + 25, name);
    x += 100;
  }
  x = 0;
  for (const char* operation : {"start", "push back", "stop", "expire"}) {
    svg.print("<g transform='translate({} 0)'>\n", std::exchange(x, x + 238));
    draw_panel(svg, results, operation);
    svg.print("</g>\n");
  }
  svg.print("</svg>\n");
}

}  // namespace bench
