// A connection over pipes, terminals or files: one descriptor for each direction, or only one
// direction.
#pragma once

#include "loop/sole_watcher.hpp"
#include "stream/layer.hpp"
#include "sys/pipe_end.hpp"

namespace tickloop::detail {

/// With no input, the reader's leaving counts as the end of the input, and so does our own finish.
class Pipes final : public Conduit, private ReadyItem {
 public:
  /// Either end may be empty. Throws `std::system_error` and `std::bad_alloc`.
  Pipes(Core& core, PipeEnd in, PipeEnd out, std::string name);

  [[nodiscard]] const std::string& name() const noexcept override { return name_; }
  /// Whether the input still has a writer.
  [[nodiscard]] bool is_held_open() const noexcept { return !in_.is_hung_up(); }
  /// Ends the input after the bytes that are waiting now. The stream must then be settled.
  void stop_reading() noexcept;

 private:
  StreamSocket lend_descriptor() noexcept override;
  [[nodiscard]] bool has_output_end() const noexcept override { return static_cast<bool>(out_); }
  void watch(Io interest, bool closing) override;
  int send_fin(bool half_close) noexcept override;
  void write_at_last() noexcept override;

  void start(StreamSocket& socket, OutputQueue& queue, std::string_view early) noexcept override;
  Received read(bool wanted) noexcept override;
  Written write(std::string_view extra) noexcept override;
  void end(bool cut) noexcept override;
  void close() noexcept override;
  [[nodiscard]] bool holds_input() const noexcept override { return in_ && in_.unread() > 0; }

  void on_ready() override { on_event(due_); }
  [[nodiscard]] bool has_no_more_input(bool closing) const noexcept;

  Core& core_;
  IoBuffers& buffers_;
  PipeEnd in_;
  PipeEnd out_;
  SoleWatcher in_watcher_;
  SoleWatcher out_watcher_;
  std::string name_;
  StreamSocket* socket_ = nullptr;
  OutputQueue* queue_ = nullptr;
  std::optional<std::size_t> input_left_;  // It is set once we are to stop reading.
  Io due_;                                 // What we are in the ready queue for.
  bool reader_has_gone_ = false;
};

}  // namespace tickloop::detail
