#include "sys/stream_socket.hpp"

#include <linux/sockios.h>

#include "sys/socket_address.hpp"
#include "sys/tcp_info.hpp"

namespace tickloop::detail {
namespace {

std::optional<std::size_t> count_bytes(int fd, unsigned long request) noexcept {
  int bytes = 0;
  if (os::ioctl(fd, request, &bytes) < 0) return std::nullopt;
  return static_cast<std::size_t>(bytes);
}

/// The time from the first retransmission to the last. Each wait is twice the one before, from at
/// least 200 ms, so it takes at most ten to reach the limit of two minutes.
Duration time_retransmitting(const TcpInfo& info) noexcept {
  const Duration next = std::chrono::microseconds(info.rto);
  const int waits = info.retransmits - 1;
  const int doublings = std::min(waits, 10);
  const int at_limit = next >= std::chrono::minutes(2) ? waits - doublings : 0;
  return next - next / (1 << doublings) + next * at_limit;
}

/// Holds a TCP socket's partial segments back while it lives, unless the program has done that.
/// `sendfile` moves 64 KiB at a time, and each acknowledgement would push out what that left over.
/// Without this, a download over loopback takes a fifth more CPU.
class Cork {
 public:
  explicit Cork(int fd) noexcept {
    int corked = 1;
    socklen_t size = sizeof(corked);
    if (fd >= 0) os::getsockopt(fd, IPPROTO_TCP, TCP_CORK, &corked, &size);
    if (corked != 0) return;
    fd_ = fd;
    set(1);
  }
  Cork(const Cork&) = delete;
  Cork& operator=(const Cork&) = delete;
  ~Cork() { set(0); }

 private:
  void set(int value) const noexcept {
    if (fd_ >= 0) os::setsockopt(fd_, IPPROTO_TCP, TCP_CORK, &value, sizeof(value));
  }

  int fd_ = -1;
};

}  // namespace

Transfer StreamSocket::write(std::span<iovec> segments, Next next) noexcept {
  // The kernel does less work for `send`, as it has no header and array to copy in.
  if (segments.size() == 1) {
    return write(std::string_view(static_cast<char*>(segments[0].iov_base), segments[0].iov_len),
                 next);
  }
  msghdr message{};
  message.msg_iov = segments.data();
  message.msg_iovlen = segments.size();
  return transfer([&] { return os::sendmsg(fd(), &message, static_cast<int>(next)); });
}

std::optional<Transfer> StreamSocket::write(const FilePart& part, std::size_t size) noexcept {
  if (may_block_) return std::nullopt;  // `sendfile` has no flag against waiting.
  if (const int error = use(); error != 0) return Transfer{.error = error};
  const Cork cork(tcp_ && Kernel::of(fd()) == nullptr ? fd() : -1);
  const ssize_t result =
      os::sendfile(fd(), part.file.get(), static_cast<off64_t>(part.offset), size);
  // If the file has ended early, reading it says so.
  if (result == 0 || (result < 0 && (errno == EINVAL || errno == ENOSYS))) return std::nullopt;
  return transfer([&] { return result; });
}

int StreamSocket::connect(const Address& peer) {
  SocketAddress target(peer);
  if (!take_custody()) return ESTALE;
  return os::connect(fd(), target.get(), target.size()) == 0 ? 0 : errno;
}

int StreamSocket::finish_connect() {
  if (const int error = take_error(); error != 0) return error;
  // With nobody on a local port, the kernel may pick that very port for our end. The call fails if
  // the peer has reset already, which the first read reports.
  SocketAddress peer;
  if (os::getpeername(fd(), peer.get(), &peer.size()) < 0 ||
      peer.address() != SocketAddress::local_to(fd()))
    return 0;
  end(true);  // TIME_WAIT would keep the real server from its port.
  return ECONNREFUSED;
}

int StreamSocket::send_fin() noexcept {
  if (const int error = use(); error != 0) return error;
  if (os::shutdown(fd(), SHUT_WR) == 0) return 0;
  // ENOTCONN only says that the connection has ended. The socket knows whether that was a reset.
  return errno == ENOTCONN ? take_error() : fail(errno);
}

int StreamSocket::take_error() noexcept {
  int error = use();
  if (error != 0) return error;
  socklen_t size = sizeof(error);
  return fail(os::getsockopt(fd(), SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno);
}

bool StreamSocket::has_unread_bytes() const noexcept { return count_bytes(fd(), FIONREAD) > 0U; }

std::optional<std::size_t> StreamSocket::unsent_bytes() const noexcept {
  // A Unix socket has no "not yet sent", so there we count what the peer has not read.
  const auto unsent = tcp_ ? count_bytes(fd(), SIOCOUTQNSD) : std::nullopt;
  return unsent ? unsent : unacknowledged_bytes();
}

std::optional<std::size_t> StreamSocket::unacknowledged_bytes() const noexcept {
  return count_bytes(fd(), SIOCOUTQ);
}

KernelOutput StreamSocket::kernel_output() const noexcept {
  KernelOutput output{.unsent = unsent_bytes()};
  TcpInfo info;
  const std::size_t known = tcp_ ? info.ask(fd()) : 0;
  output.unacknowledged = info.unacked > 0;
  // A FIN by itself is not data, so the kernel keeps no time for its retransmissions.
  const bool only_fin = info.retransmits > 0 && unacknowledged_bytes() == 1U;
  // A peer with no room answers retransmissions and window probes, so it is not silent. We ask
  // whether the last retransmission is more recent than the last acknowledgement. The answer to one
  // probe may still be on its way, so it takes two to count.
  const bool retransmits_in_vain =
      only_fin || (info.retransmits > 0 && info.last_data_sent < info.last_ack_recv);
  if (retransmits_in_vain || info.probes >= 2)
    output.unanswered_for = std::chrono::milliseconds(info.last_ack_recv);
  // If only our direction is cut, the peer's own retransmissions look like such answers. But then
  // its window is open. Older kernels ignore a window that is taken back, so there we cannot tell.
  // The wait may be long already from a time with no room, so one lost segment does not count.
  if (info.retransmits >= 2 && info.snd_wnd > 0 && known == sizeof(info)) {
    const std::chrono::milliseconds since_last(only_fin ? 0 : info.last_data_sent);
    output.unanswered_for = std::max(output.unanswered_for, time_retransmitting(info) + since_last);
  }
  return output;
}

bool StreamSocket::disown(const Epoll& watcher, bool cut) noexcept {
  const Custody now = custody();
  // A parent that has gone on running its loop is serving the connection, even if that is idle.
  if (now == Custody::sole || (now == Custody::shared && watcher.has_waited_since_fork()))
    return take_custody();
  if (cut && now != Custody::given_up) reset_unless_used();
  // A parent may yet run its loop, and must then deliver what it had accepted.
  if (now == Custody::inherited) give_up();
  return false;
}

void StreamSocket::end(bool reset) noexcept {
  if (end_ == End::reset || !take_custody()) return;
  end_ = reset ? End::reset : End::clean;
  if (reset) set_reset_on_close(fd(), true);
}

/// Closing acts only on the last copy of a socket. These two calls do the same, and at once.
void StreamSocket::hang_up() noexcept {
  if (end_ == End::none || fd() < 0 || !has_copies()) return;
  if (tcp_ && (end_ == End::reset || resets_on_close(fd()) || has_unread_bytes())) {
    const sockaddr nowhere{AF_UNSPEC, {}};
    static_cast<void>(os::connect(fd(), &nowhere, sizeof(nowhere)));
  } else {
    os::shutdown(fd(), SHUT_RDWR);
  }
  end_ = End::none;
}

}  // namespace tickloop::detail
