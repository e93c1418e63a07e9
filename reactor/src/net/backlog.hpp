// Output that has had to wait for room, in our queue or in the kernel's.
#pragma once

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <tickloop/time.hpp>
#include <utility>

namespace tickloop::detail {

/// What the kernel holds because the peer has no room for it.
inline std::size_t unsent_in_kernel(int fd, bool tcp) noexcept {
  int bytes = 0;
  // A Unix socket has no "not yet sent": it counts what the peer has not read.
  if (::ioctl(fd, tcp ? SIOCOUTQNSD : SIOCOUTQ, &bytes) < 0) return 0;
  return static_cast<std::size_t>(bytes);
}

/// Bytes in, bytes out, with each byte moved at most once on average.
class ByteQueue {
 public:
  [[nodiscard]] std::string_view view() const noexcept {
    return {bytes_.data() + start_, bytes_.size() - start_};
  }

  void append(std::string_view bytes) {
    if (start_ >= bytes_.size() - start_) bytes_.erase(0, std::exchange(start_, 0));
    bytes_.append(bytes);
  }

  void consume(std::size_t count) noexcept {
    start_ += count;
    if (start_ < bytes_.size()) return;
    std::string().swap(bytes_);  // frees the memory
    start_ = 0;
  }

 private:
  std::string bytes_;
  std::size_t start_ = 0;
};

/// A socket is writable again only when a third of its buffer is free, which a slow reader can take
/// a long time over. So progress is judged by asking the kernel, from time to time, what it holds.
struct Backlog {
  Backlog(TimePoint now, std::size_t unsent) noexcept
      : progress_at(now), probed_at(now), in_kernel(unsent) {}

  /// True if the peer has taken anything since the last probe.
  bool probe(TimePoint now, std::size_t unsent) noexcept {
    const bool progress = unsent < in_kernel;
    if (progress) progress_at = now;
    probed_at = now;
    in_kernel = unsent;
    return progress;
  }

  ByteQueue queue;
  TimePoint progress_at;
  TimePoint probed_at;
  std::size_t in_kernel;  // as last probed, plus what has been written since
};

}  // namespace tickloop::detail
