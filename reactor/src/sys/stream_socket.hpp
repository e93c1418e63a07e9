// A connected socket: its descriptor, its place in the poller, and every system call on it.
#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <span>
#include <string_view>
#include <tickloop/io.hpp>

#include "loop/poller.hpp"
#include "sys/descriptor.hpp"
#include "sys/kernel_output.hpp"
#include "sys/socket_setup.hpp"

namespace tickloop::detail {

/// The outcome of one read or write.
struct Transfer {
  /// From the result of the system call, and `errno`.
  explicit Transfer(ssize_t result) noexcept {
    if (result >= 0) {
      bytes = static_cast<std::size_t>(result);
    } else if (errno == EAGAIN || errno == EINTR) {
      would_block = true;
    } else {
      error = errno;
    }
  }

  std::size_t bytes = 0;
  int error = 0;
  bool would_block = false;
};

class StreamSocket {
 public:
  /// Watches `fd` for reading, and owns it unless this throws.
  StreamSocket(Poller& poller, int fd, bool tcp, Callback<void(Io)> on_event);

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }
  [[nodiscard]] bool is_tcp() const noexcept { return tcp_; }

  [[nodiscard]] std::uint16_t fork_epoch() const noexcept { return fork_epoch_; }

  [[nodiscard]] bool shared_by_fork() const noexcept {
    return ForkDetector::forked_since(fork_epoch_);
  }

  /// Changes what is watched for. With `Io::error` alone, a reset or a hang-up is reported once and
  /// not on every turn. Throws `std::system_error`.
  void watch(Poller& poller, Io interest) {
    if (interest == watching_) return;
    using Trigger = Poller::Trigger;
    poller.set(fd(), interest, interest == Io::error ? Trigger::edge : Trigger::level);
    watching_ = interest;
  }
  void close() noexcept { fd_ = {}; }

  Transfer read(std::span<char> buffer) const noexcept {
    return Transfer(::recv(fd(), buffer.data(), buffer.size(), 0));
  }
  Transfer write(std::string_view bytes) const noexcept {
    return Transfer(::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
  }
  Transfer write(std::span<iovec> segments) const noexcept;
  /// Half closes. Returns an `errno` value, or zero.
  [[nodiscard]] int send_fin() const noexcept;

  /// Returns and clears the pending error.
  [[nodiscard]] int take_error() const noexcept { return take_socket_error(fd()); }
  void reset_on_close(bool reset) const noexcept { detail::reset_on_close(fd(), reset); }
  /// Whether `SO_LINGER` is set so that closing resets the connection.
  [[nodiscard]] bool resets_on_close() const noexcept;

  [[nodiscard]] bool has_unread_bytes() const noexcept;
  [[nodiscard]] std::size_t unsent_bytes() const noexcept;
  /// The unsent bytes, and those that are on their way. A FIN counts as one.
  [[nodiscard]] std::size_t unacknowledged_bytes() const noexcept;
  [[nodiscard]] KernelOutput kernel_output() const noexcept;

 private:
  Descriptor fd_;
  Io watching_ = Io::read;
  bool tcp_;
  std::uint16_t fork_epoch_ = ForkDetector::epoch();
};

}  // namespace tickloop::detail
