// Moves a connection's bytes to and from its socket, through the filter if there is one.
//
//     in:   socket -> [decode] -> a view of the loop's buffer
//     out:  output queue -> [encode] -> socket
#pragma once

#include <memory>
#include <string_view>

#include "loop/io_buffers.hpp"
#include "stream/filter.hpp"
#include "stream/output_queue.hpp"
#include "sys/stream_socket.hpp"

namespace tickloop::detail {

class Transport {
 public:
  struct Received {
    std::string_view bytes;  // They last until the loop's next read.
    bool heard = false;      // Something came, even if a filter has made no bytes of it yet.
    bool ended = false;      // The peer has finished sending, after these bytes.
    int error = 0;           // The connection has failed, after these bytes.
    bool truncated = false;  // It has ended without telling the filter.
  };

  struct Written {
    std::size_t to_kernel = 0;
    std::size_t of_extra = 0;  // How much of the `extra` argument has been dealt with.
    bool blocked = false;      // Something is left, which must wait for the socket to be writable.
    int error = 0;
  };

  StreamSocket& socket() noexcept { return socket_; }
  [[nodiscard]] const StreamSocket& socket() const noexcept { return socket_; }
  OutputQueue& queue() noexcept { return queue_; }
  /// The bytes of the program's output that have not reached the kernel, encoded or not.
  [[nodiscard]] std::size_t queued() const noexcept {
    return queue_.size() + (filter_ ? filter_->encoded_ : 0);
  }
  /// Whether `write` has anything to do. A filter may have output of its own.
  [[nodiscard]] bool has_output() const noexcept {
    if (!filter_) return !queue_.empty();
    return !filter_->wire.empty() || (!queue_.empty() && !handshaking());
  }

  /// Puts a filter in. What is queued already will go out ahead of it, unchanged.
  void set_filter(std::unique_ptr<Filter> filter, TimePoint now) noexcept;
  /// Begins the handshake, with any bytes that came early. Returns an `errno` value, or zero.
  [[nodiscard]] int begin_handshake(std::string_view received) noexcept;
  /// The socket has ended before the filter's own end. Returns the `errno` value for that.
  [[nodiscard]] int fail_as_truncated() noexcept;
  [[nodiscard]] Filter* filter() const noexcept { return filter_.get(); }
  [[nodiscard]] TimePoint handshake_deadline() const noexcept {
    return handshaking() ? filter_->handshake_deadline_ : TimePoint::max();
  }
  [[nodiscard]] std::error_code filter_failure() const noexcept {
    return filter_ ? filter_->failure : std::error_code();
  }
  [[nodiscard]] bool handshaking() const noexcept { return filter_ && filter_->handshaking; }
  [[nodiscard]] bool holds_input() const noexcept { return filter_ && filter_->holds_input(); }

  /// Reads once. Without a filter, it reads no more than `most` bytes.
  [[gnu::always_inline]] inline Received read(IoBuffers& buffers, std::size_t most) noexcept;

  /// Writes the queue and then `extra`, as far as the kernel takes them. It never queues `extra`.
  [[gnu::always_inline]] inline Written write(IoBuffers& buffers, std::string_view extra) noexcept;
  /// Has the filter, if any, say that the output is complete. `has_output` may then be true again.
  void finish_filter() noexcept;

 private:
  Received filter_input(IoBuffers& buffers, const Received& raw) noexcept;
  Received decode(IoBuffers& buffers, std::string_view bytes) noexcept;
  Written write_through_filter(IoBuffers& buffers, std::string_view extra) noexcept;
  void encode_some(BlockPool& pool, std::string_view& extra) noexcept;
  [[gnu::always_inline]] inline Written write_queue(IoBuffers& buffers, OutputQueue& queue,
                                                    std::string_view extra) noexcept;

  StreamSocket socket_;
  OutputQueue queue_;
  std::unique_ptr<Filter> filter_;
};

// A system call wipes the processor's record of return addresses, so each frame that is open across
// one costs a misprediction. That is why the plain paths are inlined into their callers.

inline Transport::Received Transport::read(IoBuffers& buffers, std::size_t most) noexcept {
  const std::size_t size = filter_ ? IoBuffers::read_size : std::min(most, IoBuffers::read_size);
  const Transfer got = socket_.read({buffers.received.data(), size});
  const bool heard = !got.would_block && got.error == 0;
  const Received raw{
      {buffers.received.data(), got.bytes}, heard, heard && got.bytes == 0, got.error};
  return filter_ ? filter_input(buffers, raw) : raw;
}

inline Transport::Written Transport::write(IoBuffers& buffers, std::string_view extra) noexcept {
  return filter_ ? write_through_filter(buffers, extra) : write_queue(buffers, queue_, extra);
}

inline Transport::Written Transport::write_queue(IoBuffers& buffers, OutputQueue& queue,
                                                 std::string_view extra) noexcept {
  const std::size_t waiting = queue.size();
  const bool one_piece = waiting == 0 || (extra.empty() && queue.front().size() == waiting);
  const Transfer sent = one_piece ? socket_.write(waiting == 0 ? extra : queue.front())
                                  : socket_.write(queue.describe(buffers.segments, extra));
  const std::size_t of_queue = std::min(sent.bytes, waiting);
  if (of_queue > 0) queue.consume(buffers.pool, of_queue);
  return {sent.bytes, sent.bytes - of_queue, sent.bytes < waiting + extra.size(), sent.error};
}

}  // namespace tickloop::detail
