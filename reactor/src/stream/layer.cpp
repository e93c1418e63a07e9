#include "stream/layer.hpp"

namespace tickloop::detail {

Written write_with_files(StreamSocket& socket, IoBuffers& buffers, OutputQueue& queue) noexcept {
  // A file may have to come from a disk, so the other connections get their turn after this much.
  constexpr std::size_t most_bytes = std::size_t{4} << 20U;
  Written total;
  for (bool has_room = true; has_room && !queue.empty() && total.to_kernel < most_bytes;) {
    std::size_t offered = 0;
    std::optional<Transfer> sent;
    if (const FilePart* part = queue.front_file()) {
      offered = std::min(part->size, most_bytes);
      sent = socket.write(*part, offered);
    } else {
      const std::span<iovec> pieces = queue.describe(buffers.segments, {});
      for (const iovec& piece : pieces) offered += piece.iov_len;
      sent = socket.write(pieces);
    }
    total.error = sent ? sent->error : queue.load_front(buffers.pool);
    if (total.error != 0) break;
    if (!sent) continue;
    queue.consume(buffers.pool, sent->bytes);
    total.to_kernel += sent->bytes;
    has_room = sent->bytes == offered;
  }
  total.blocked = !queue.empty();
  return total;
}

}  // namespace tickloop::detail
