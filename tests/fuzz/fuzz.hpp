// What each libFuzzer target needs.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

inline void require(bool property) {
  if (!property) std::abort();
}

#define FUZZ_WITH(check)                                                              \
  extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) { \
    check(std::string_view(reinterpret_cast<const char*>(data), size));               \
    return 0;                                                                         \
  }
