// Text as people type it.
#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

namespace example {

inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

inline std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

/// Trimmed and in lower case, to compare with a keyword.
inline std::string keyword(std::string_view text) { return lower_case(trimmed(text)); }

inline char without_control(char c) {
  return std::iscntrl(static_cast<unsigned char>(c)) != 0 ? ' ' : c;
}

/// Cut short and with no control characters, to quote in a one-line message.
inline std::string one_line(std::string_view text, std::size_t limit) {
  std::string result(text.substr(0, limit));
  for (char& c : result) c = without_control(c);
  return result;
}

}  // namespace example
