// One direction of a pipe, a terminal, a file or any other descriptor that carries a stream.
//
// O_NONBLOCK belongs to the open file, which a shell and its other children may share, and they
// would fail on it. So we never set it on one that we did not open. What we do in its place depends
// on the kind of file:
//
//     a socket               each call says MSG_DONTWAIT
//     a pipe or a terminal   we open it again through /proc, and that file is ours alone
//     a regular file         it never waits for another process, so it needs nothing
//     anything else          we poll before each call, and write only what is sure to fit
//
// The last way also serves if there is no /proc, or the file is another user's. A terminal promises
// no amount of room, so a write to such a one can wait.
#pragma once

#include "sys/stream_socket.hpp"

namespace tickloop::detail {

/// A copy that is closed on exec, and has no standard number. Throws `std::system_error`.
Descriptor duplicate(int fd);
/// Whether both are one socket. They may be one descriptor.
bool is_one_socket(int first, int second) noexcept;
/// `Io::read`, `Io::write` or both. Throws `std::system_error` if it is not open.
Io access_of(int fd);
/// Closes the file behind `fd` but keeps the number, on which writes then fail. Returns an `errno`
/// value, or zero.
int empty_descriptor(int fd, int flags = O_CLOEXEC) noexcept;

class PipeEnd {
 public:
  /// No descriptor.
  PipeEnd() noexcept = default;
  /// Has a descriptor of its own for the file of `fd`, which stays as it is. `direction` is
  /// `Io::read` or `Io::write`. Throws `std::system_error`.
  PipeEnd(int fd, Io direction);
  /// A new pipe, whose other end is blocking and has no standard number.
  static PipeEnd make(Io direction, Descriptor& other_end);

  explicit operator bool() const noexcept { return fd_ >= 0; }
  [[nodiscard]] int fd() const noexcept { return fd_; }
  /// If not, epoll refuses it, and it is always ready.
  [[nodiscard]] bool is_pollable() const noexcept { return pollable_; }
  /// Whether it is a pipe or a socket, whose writer can be waiting for us to read.
  [[nodiscard]] bool has_writer() const noexcept { return has_writer_; }
  [[nodiscard]] bool is_pipe() const noexcept { return has_writer_ && way_ != Way::socket; }
  [[nodiscard]] bool is_standard() const noexcept { return standard_ >= 0; }
  /// Gives the descriptor to another owner. This object goes on using it.
  Descriptor lend() noexcept { return std::move(owned_); }

  [[nodiscard]] Transfer read(std::span<char> buffer) const noexcept;
  [[nodiscard]] Transfer write(std::span<iovec> segments) const noexcept;
  /// Blocks, through any signal. False if there will never be room.
  [[nodiscard]] bool wait_for_room() const noexcept;

  /// The bytes that a read would find. On a pipe, either end can ask.
  [[nodiscard]] std::size_t unread() const noexcept;
  /// Whether every writer has gone.
  [[nodiscard]] bool is_hung_up() const noexcept;

  /// Lets go of the output, so that its reader sees the end. A standard descriptor stays as it is,
  /// and so holds the end back, unless this is a `half_close`. Returns an `errno` value, or zero.
  [[nodiscard]] int finish(bool half_close) noexcept;
  /// Only a socket can show its reader that the stream is cut.
  void cut() const noexcept;

 private:
  enum class Way : std::uint8_t { direct, socket, polled };

  [[nodiscard]] int poll(short events, int milliseconds = 0) const noexcept;
  bool reopen(Io direction) noexcept;

  Descriptor owned_;
  int fd_ = -1;
  int standard_ = -1;  // The number that it was made from, if that was a standard one.
  Way way_ = Way::direct;
  bool pollable_ = true;
  bool has_writer_ = true;
  bool is_master_ = false;  // It is the master side of a pseudo-terminal.
};

}  // namespace tickloop::detail
