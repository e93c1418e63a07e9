// How a connection's bytes reach its socket: straight, or through a layer such as TLS.
#pragma once

#include <memory>
#include <string_view>
#include <system_error>
#include <tickloop/net/connection_options.hpp>

#include "loop/core.hpp"
#include "stream/buffers.hpp"
#include "sys/stream_socket.hpp"

namespace tickloop::detail {

struct Received {
  std::string_view bytes{};  // They last until the loop's next read.
  bool heard = false;        // Something came, even if a layer has made no bytes of it yet.
  bool ended = false;        // The peer has finished sending, after these bytes.
  int error = 0;             // The connection has failed, after these bytes.
};

struct Written {
  std::size_t to_kernel = 0;
  std::size_t of_extra = 0;  // How much of the `extra` argument has been dealt with.
  bool blocked = false;      // Something is left, which must wait for the socket to be writable.
  int error = 0;
};

// A system call wipes the processor's record of return addresses, so each frame that is open across
// one costs a misprediction. That is why the plain paths are here, to be inlined.

/// The outcome of a read into the loop's buffer.
inline Received received_by(Transfer got, const IoBuffers& buffers) noexcept {
  const bool heard = !got.would_block && got.error == 0;
  return {{buffers.pool.landing().data(), got.bytes}, heard, heard && got.bytes == 0, got.error};
}

/// Reads once, and no more than `most` bytes.
inline Received read_plainly(StreamSocket& socket, IoBuffers& buffers, std::size_t most) noexcept {
  const Transfer got =
      socket.read(buffers.pool.landing().first(std::min(most, IoBuffers::read_size)));
  return received_by(got, buffers);
}

/// Writes a queue that has a file in it, as far as the kernel takes it.
Written write_with_files(StreamSocket& socket, IoBuffers& buffers, OutputQueue& queue) noexcept;

/// Writes the queue and then `extra`, as far as the kernel takes them. It never queues `extra`.
inline Written write_plainly(StreamSocket& socket, IoBuffers& buffers, OutputQueue& queue,
                             std::string_view extra, Next next = Next::unknown) noexcept {
  const std::size_t waiting = queue.size();
  const bool one_piece = waiting == 0 || (extra.empty() && queue.front().size() == waiting);
  if (!one_piece && queue.in_files() > 0) return write_with_files(socket, buffers, queue);
  const Transfer sent = one_piece ? socket.write(waiting == 0 ? extra : queue.front(), next)
                                  : socket.write(queue.describe(buffers.segments, extra), next);
  const std::size_t of_queue = std::min(sent.bytes, waiting);
  if (of_queue > 0) queue.consume(buffers.pool, of_queue);
  return {sent.bytes, sent.bytes - of_queue, sent.bytes < waiting + extra.size(), sent.error};
}

/// A stream that has a layer calls it in place of the two functions above. The layer may use the
/// socket, the stream's output queue and the loop's services. It does not know the stream, and only
/// `report` may run the program's code.
class Layer {
 public:
  virtual ~Layer() = default;

  /// The first call. What is in `queue` by now goes out unchanged. `early` is input that has been
  /// read already.
  virtual void start(StreamSocket& socket, OutputQueue& queue, std::string_view early) noexcept = 0;
  /// Input that is not `wanted` need not be whole.
  virtual Received read(bool wanted) noexcept = 0;
  virtual Written write(std::string_view extra) noexcept = 0;
  /// The program's output is complete. `has_output` may then be true again.
  virtual void finish() noexcept = 0;
  /// Calls the socket's `end`. Unless the stream is `cut`, it is whole, even with no `finish`.
  virtual void end(bool cut) noexcept = 0;
  /// The socket is about to be closed. The layer may take it away.
  virtual void close() noexcept {}
  /// The connection has failed before `on_open`. `handler` is the owner's `on_error`.
  virtual void report(std::error_code error, const Address& peer,
                      const ErrorLog::Handler& handler) = 0;

  /// Whether it is keeping input that it cannot give out yet.
  [[nodiscard]] virtual bool holds_input() const noexcept = 0;
  /// While it `needs_input`, whether to call `read` without waiting for an event.
  [[nodiscard]] virtual bool has_work() const noexcept = 0;

  /// Until this is true, `on_open` and the connection's own timeouts wait.
  [[nodiscard]] bool established() const noexcept { return stage != Stage::opening; }
  /// Whether it can take no output until it has read more. The stream then reads even if paused.
  [[nodiscard]] bool needs_input() const noexcept { return stage != Stage::open; }
  /// When the connection times out, if the layer still needs input.
  [[nodiscard]] TimePoint deadline() const noexcept {
    return needs_input() ? input_due : TimePoint::max();
  }
  /// If it has failed, `read` and `write` give EPROTO, and this says more.
  [[nodiscard]] std::error_code failure() const noexcept { return fault; }
  /// The bytes that it has taken from the program, and has not yet given to the kernel.
  [[nodiscard]] std::size_t queued() const noexcept { return taken; }
  [[nodiscard]] bool has_output() const noexcept { return !wire.empty() || finishing; }

 protected:
  enum class Stage : std::uint8_t { opening, open, waiting };

  OutputQueue wire;  // What the socket is to send.
  std::size_t taken = 0;
  TimePoint input_due = TimePoint::max();
  std::error_code fault;
  Stage stage = Stage::opening;
  bool finishing = false;  // It has yet to put its last word on the wire.
};

/// A layer with descriptors of its own in place of a socket, such as a pair of pipes. The stream
/// leaves the watching of them to it. Their other ends cannot vanish unseen, so no timeout hurries
/// whoever reads the output, and the input is a text, whose last line needs no line end.
class Conduit : public Layer {
 public:
  /// One of its descriptors, for the stream to keep in place of a socket.
  virtual StreamSocket lend_descriptor() noexcept = 0;
  [[nodiscard]] virtual bool has_output_end() const noexcept = 0;
  /// What messages call it, as it has no address.
  [[nodiscard]] virtual const std::string& name() const noexcept = 0;
  /// Has `on_event` called while it is ready for any of `interest`. Throws what a `Watcher` does.
  virtual void watch(Io interest, bool closing) = 0;
  /// All output is written. Returns an `errno` value, or zero.
  virtual int send_fin(bool half_close) noexcept = 0;
  /// The stream is being destroyed, and has no way to show that it is cut. This may block.
  virtual void write_at_last() noexcept = 0;

  /// It may destroy the conduit.
  Callback<void(Io)> on_event;

 private:
  void finish() noexcept final {}
  void report(std::error_code /*error*/, const Address& /*peer*/,
              const ErrorLog::Handler& /*handler*/) final {}
  [[nodiscard]] bool has_work() const noexcept final { return false; }
};

/// Makes a layer for each connection of a server or a client. Any thread may use it.
class LayerFactory {
 public:
  virtual ~LayerFactory() = default;

  static const std::shared_ptr<LayerFactory>& of(const Encryption& source) noexcept {
    return source.factory_;
  }

  [[nodiscard]] virtual bool is_for_servers() const noexcept = 0;
  /// `peer_name` is who a client means to reach, and may be empty.
  virtual std::unique_ptr<Layer> make(Core& core, IoBuffers& buffers,
                                      std::string_view peer_name) = 0;
};

}  // namespace tickloop::detail
