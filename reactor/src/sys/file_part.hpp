// A range of a file that is to be sent.
#pragma once

#include <cstdint>
#include <span>

#include "sys/descriptor.hpp"

namespace tickloop::detail {

/// Fills `buffer` from `offset`, and leaves the file's position alone. Returns an `errno` value,
/// which is ENODATA if the file ends first, or zero.
inline int read_exactly(int fd, std::uint64_t offset, std::span<char> buffer) noexcept {
  while (!buffer.empty()) {
    const ssize_t count = ::pread64(fd, buffer.data(), buffer.size(), static_cast<off64_t>(offset));
    if (count == 0) return ENODATA;
    if (count < 0 && errno != EINTR) return errno;
    if (count < 0) continue;
    offset += static_cast<std::uint64_t>(count);
    buffer = buffer.subspan(static_cast<std::size_t>(count));
  }
  return 0;
}

struct FilePart {
  Descriptor file;
  std::uint64_t offset = 0;
  std::size_t size = 0;
};

}  // namespace tickloop::detail
