// A duration is refused in one line, or is not negative and means the same in capitals and spaces.
#include "common/duration.hpp"

#include <stdexcept>

#include "fuzz.hpp"

static void check_duration(std::string_view text) {
  example::Duration duration{};
  try {
    duration = example::parse_duration(text);
  } catch (const std::invalid_argument& error) {
    return require(std::string_view(error.what()).find('\n') == std::string_view::npos);
  }
  std::string loud = " ";
  for (const char c : text) loud += static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  require(duration.count() >= 0 && example::parse_duration(loud + "\r\n") == duration);
}

FUZZ_WITH(check_duration)
