// Lines are the same however the bytes are split.
#include <string>
#include <tickloop/net/input.hpp>
#include <vector>

#include "fuzz.hpp"

static std::vector<std::string> lines_of(std::string_view text, std::size_t piece) {
  std::vector<std::string> lines;
  std::string leftover;
  for (std::size_t at = 0; at < text.size(); at += piece) {
    tickloop::Input in(leftover.append(text.substr(at, piece)));
    while (const auto line = in.take_line()) {
      require(line->find('\n') == std::string_view::npos);
      lines.emplace_back(*line);
    }
    leftover = std::string(in.take_all());
  }
  lines.push_back(leftover);
  return lines;
}

static void check_lines(std::string_view text) {
  require(lines_of(text, 1 + text.size() % 7) == lines_of(text, text.size() + 1));
}

FUZZ_WITH(check_lines)
