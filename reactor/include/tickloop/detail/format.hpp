#pragma once

#include <fmt/format.h>

#include <string_view>

namespace tickloop::detail {

/// Formats anything that has a `to_string`, with a string's width and alignment.
struct TextFormatter : fmt::formatter<std::string_view> {
  template <class T, class Context>
  auto format(const T& value, Context& context) const {
    return fmt::formatter<std::string_view>::format(to_string(value), context);
  }
};

}  // namespace tickloop::detail
