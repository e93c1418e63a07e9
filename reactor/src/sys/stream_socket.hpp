// A connection's socket, and every system call on it.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <span>
#include <string_view>

#include "sys/epoll.hpp"
#include "sys/file_part.hpp"
#include "sys/socket.hpp"

namespace tickloop::detail {

/// The outcome of one read or write. `error` is an `errno` value.
struct Transfer {
  std::size_t bytes = 0;
  int error = 0;
  bool would_block = false;

  /// From the result of a system call, and `errno`.
  static Transfer of(ssize_t result) noexcept {
    if (result >= 0) return {.bytes = static_cast<std::size_t>(result)};
    if (errno == EAGAIN || errno == EINTR) return {.would_block = true};
    return {.error = errno};
  }
};

/// What follows a write. The kernel holds the last bytes back for a FIN, and sends both in one
/// packet.
enum class Next : std::uint16_t { unknown = 0, fin = MSG_MORE };

/// What the kernel can tell us about the output that it has taken.
struct KernelOutput {
  /// The bytes that it holds because the peer has no room for them, if it can tell.
  std::optional<std::size_t> unsent = 0;
  /// Whether it has sent bytes that the peer has not acknowledged yet.
  bool unacknowledged = false;
  /// If it is retransmitting or probing in vain, the time since the peer last answered that; else
  /// zero.
  Duration unanswered_for{};
};

/// It applies the rules of forks, so that its user need not. Any call that moves bytes, takes an
/// error or ends the connection takes custody first. If another process has that, the call fails
/// with ESTALE or does nothing.
class StreamSocket : public Socket {
 public:
  StreamSocket() noexcept = default;
  StreamSocket(Socket socket, const Address& peer) noexcept
      : Socket(std::move(socket)), tcp_(peer.family() != Address::Family::local) {}
  /// A new socket for `connect`.
  StreamSocket(Kernel* kernel, const Address& peer)
      : StreamSocket({kernel, peer, SOCK_STREAM}, peer) {}
  /// Holds a descriptor that need not be a socket, for its custody. Whoever has given it makes all
  /// the calls on it.
  static StreamSocket stand_in(Descriptor fd) noexcept {
    StreamSocket result;
    result.Socket::operator=(Socket(std::move(fd)));
    result.stands_in_ = true;
    return result;
  }
  StreamSocket(StreamSocket&&) noexcept = default;
  StreamSocket& operator=(StreamSocket&&) noexcept = default;
  ~StreamSocket() { hang_up(); }

  /// Says that this is a copy of a standard descriptor, which stays open and may be blocking.
  void mark_standard() noexcept {
    note_copies();
    may_block_ = true;
  }

  [[nodiscard]] bool is_tcp() const noexcept { return tcp_; }
  [[nodiscard]] bool stands_in() const noexcept { return stands_in_; }
  /// The kernel reports a failure once. After that a read looks like a clean end, so ask this.
  [[nodiscard]] bool has_failed() const noexcept { return failed_; }

  Transfer read(std::span<char> buffer) noexcept {
    return transfer([&] { return os::recv(fd(), buffer.data(), buffer.size()); });
  }
  Transfer write(std::string_view bytes, Next next = Next::unknown) noexcept {
    return transfer(
        [&] { return os::send(fd(), bytes.data(), bytes.size(), static_cast<int>(next)); });
  }
  Transfer write(std::span<iovec> segments, Next next = Next::unknown) noexcept;
  /// Sends from the first `size` bytes of the part. Empty if the kernel cannot send that file by
  /// itself, so that the caller must read it.
  std::optional<Transfer> write(const FilePart& part, std::size_t size) noexcept;

  // These five return an `errno` value, or zero.

  /// Counts as a use, for a call of the program's that reaches the kernel only later.
  [[nodiscard]] int use() noexcept { return take_custody() ? 0 : fail(ESTALE); }
  [[nodiscard]] int connect(const Address& peer);
  /// How a connect has gone, once the socket is writable.
  [[nodiscard]] int finish_connect();
  [[nodiscard]] int send_fin() noexcept;
  /// Clears the pending error.
  [[nodiscard]] int take_error() noexcept;

  [[nodiscard]] bool has_unread_bytes() const noexcept;
  /// This and the next are empty if the kernel cannot tell, as gVisor cannot for TCP.
  [[nodiscard]] std::optional<std::size_t> unsent_bytes() const noexcept;
  /// The unsent bytes, and those that are on their way. A FIN counts as one.
  [[nodiscard]] std::optional<std::size_t> unacknowledged_bytes() const noexcept;
  [[nodiscard]] KernelOutput kernel_output() const noexcept;

  /// The program is destroying what owns the socket, which `watcher` has been watching. True if
  /// that is to end the connection. Otherwise this is only a copy, and the connection is left to
  /// the other processes. If it is `cut` and none of them goes on with it, the peer sees a reset.
  [[nodiscard]] bool disown(const Epoll& watcher, bool cut) noexcept;
  /// Has `close` end the connection, cleanly or with a reset, whoever else has a copy.
  void end(bool reset) noexcept;
  /// The part of `close` that the kernel would not do for us if the process were to exit now.
  void hang_up() noexcept;
  void close() noexcept {
    hang_up();
    Socket::operator=({});
  }

 private:
  enum class End : std::uint8_t { none, clean, reset };

  template <class Call>
  Transfer transfer(Call call) noexcept {
    if (const int error = use(); error != 0) return {.error = error};
    const Transfer done = Transfer::of(call());
    if (done.error != 0) failed_ = true;
    return done;
  }
  int fail(int error) noexcept {
    failed_ = failed_ || error != 0;
    return error;
  }

  bool tcp_ : 1 = false;
  bool stands_in_ : 1 = false;
  bool may_block_ : 1 = false;
  bool failed_ : 1 = false;
  End end_ : 2 = End::none;
};

}  // namespace tickloop::detail
