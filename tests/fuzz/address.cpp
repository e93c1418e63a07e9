// An address is refused in one line, or prints as text that parses back to it.
#include <stdexcept>
#include <tickloop/net/address.hpp>

#include "fuzz.hpp"

static void check_address(std::string_view text) {
  tickloop::Address address;
  try {
    address = text;
  } catch (const std::invalid_argument& error) {
    return require(std::string_view(error.what()).find('\n') == std::string_view::npos);
  }
  const tickloop::Address again = to_string(address);
  require(again == address &&
          std::hash<tickloop::Address>()(again) == std::hash<tickloop::Address>()(address));
}

FUZZ_WITH(check_address)
