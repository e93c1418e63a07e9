// The datagrams that a socket with the option `gather` has been given in this step.
#pragma once

#include <tickloop/timer.hpp>
#include <vector>

#include "loop/core.hpp"
#include "sys/datagram_socket.hpp"

namespace tickloop::detail {

/// It sends them with one system call at the end of the step, and keeps those that find no room. No
/// handler may run then, so failures wait for the owner to take them.
class DatagramOutbox final : private StepListener, private LoopListener {
 public:
  struct Failure {
    int error;
    Address to;
  };

  /// The socket must be an IP one, and outlive this. `on_due` runs from the loop when it is time to
  /// call `drain_or_wait` and `take_failure`.
  DatagramOutbox(Loop& loop, const DatagramSocket& socket, Task on_due);
  ~DatagramOutbox() { flush(); }

  /// False if this datagram has to be sent at once, or not at all.
  [[nodiscard]] bool can_take(std::size_t size, const Address& to) noexcept;
  /// Takes what `DatagramSocket::send` does, and returns an `errno` value or zero.
  [[nodiscard]] int add(const Address& from, std::string_view bytes, const Address& to);
  /// Sends what the kernel has room for. True if nothing is left.
  bool drain() noexcept;
  /// The same. If it gives false, the owner must call it again when the socket is writable.
  bool drain_or_wait() noexcept;
  /// The oldest datagram that has failed, if one has.
  std::optional<Failure> take_failure() noexcept;

 private:
  void flush() noexcept override;
  void on_step_end(TimePoint /*now*/) noexcept override { plan(); }
  void before_close() noexcept override { flush(); }
  void on_exit() noexcept override { flush(); }
  void plan() noexcept;
  void forget_if_inherited() noexcept;

  CoreRef core_;
  const DatagramSocket& socket_;
  Timer due_;
  std::vector<Failure> failures_;  // It never grows, since a flush must not allocate.
  ForkDetector fork_;
  std::optional<bool> queues_errors_;  // The socket is asked once, at the first send.
  bool awaits_room_ = false;
  SendBatch batch_;
};

}  // namespace tickloop::detail
