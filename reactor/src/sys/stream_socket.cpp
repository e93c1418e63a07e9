#include "sys/stream_socket.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

namespace tickloop::detail {
namespace {

std::size_t count_bytes(int fd, unsigned long request) noexcept {
  int bytes = 0;
  return ::ioctl(fd, request, &bytes) == 0 ? static_cast<std::size_t>(bytes) : 0;
}

}  // namespace

StreamSocket::StreamSocket(Poller& poller, int fd, bool tcp, Callback<void(Io)> on_event)
    : tcp_(tcp) {
  poller.add(fd, watching_, Poller::Trigger::level, std::move(on_event));
  fd_ = Descriptor(fd);
}

Transfer StreamSocket::write(std::span<iovec> segments) const noexcept {
  // The kernel does less work for `send`, as it has no header and array to copy in.
  if (segments.size() == 1) {
    return write(std::string_view(static_cast<char*>(segments[0].iov_base), segments[0].iov_len));
  }
  msghdr message{};
  message.msg_iov = segments.data();
  message.msg_iovlen = segments.size();
  return Transfer(::sendmsg(fd(), &message, MSG_NOSIGNAL));
}

int StreamSocket::send_fin() const noexcept {
  if (::shutdown(fd(), SHUT_WR) == 0) return 0;
  // ENOTCONN only says that the connection has ended. The socket knows whether that was a reset.
  return errno == ENOTCONN ? take_error() : errno;
}

bool StreamSocket::resets_on_close() const noexcept {
  linger option{};
  socklen_t size = sizeof(option);
  return ::getsockopt(fd(), SOL_SOCKET, SO_LINGER, &option, &size) == 0 && option.l_onoff != 0 &&
         option.l_linger == 0;
}

bool StreamSocket::has_unread_bytes() const noexcept { return count_bytes(fd(), FIONREAD) > 0; }

std::size_t StreamSocket::unsent_bytes() const noexcept {
  // A Unix socket has no "not yet sent", so there we count what the peer has not read.
  return count_bytes(fd(), tcp_ ? SIOCOUTQNSD : SIOCOUTQ);
}

std::size_t StreamSocket::unacknowledged_bytes() const noexcept {
  return count_bytes(fd(), SIOCOUTQ);
}

KernelOutput StreamSocket::kernel_output() const noexcept {
  KernelOutput output{.unsent = unsent_bytes()};
  tcp_info info{};
  socklen_t size = sizeof(info);
  if (!tcp_ || ::getsockopt(fd(), IPPROTO_TCP, TCP_INFO, &info, &size) < 0) return output;
  output.unacknowledged = info.tcpi_unacked > 0;
  // A peer with no room answers retransmissions and window probes, so it is not silent. The two
  // times are ages: we ask whether the last retransmission is more recent than the last
  // acknowledgement. The answer to one probe may still be on its way, so it takes two to count.
  // A FIN by itself is not data, so its retransmissions have no such time.
  const bool retransmits_in_vain =
      info.tcpi_retransmits > 0 &&
      (info.tcpi_last_data_sent < info.tcpi_last_ack_recv || unacknowledged_bytes() == 1);
  if (retransmits_in_vain || info.tcpi_probes >= 2) {
    output.unanswered_for = std::chrono::milliseconds(info.tcpi_last_ack_recv);
  }
  return output;
}

}  // namespace tickloop::detail
