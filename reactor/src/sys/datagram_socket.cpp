#include "sys/datagram_socket.hpp"

#include <netinet/in.h>
#include <netinet/udp.h>

namespace tickloop::detail {
namespace {

/// The value of a socket option that only Linux has, or -1.
int option_of(int fd, int level, int name) noexcept {
  int value = 0;
  socklen_t size = sizeof(value);
  return Kernel::of(fd) == nullptr && os::getsockopt(fd, level, name, &value, &size) == 0 ? value
                                                                                          : -1;
}

}  // namespace

DatagramSocket::DatagramSocket(Kernel* kernel, const Address& wanted, const BindOptions& options)
    : BoundSocket(kernel, wanted, SOCK_DGRAM, options),
      wildcard_(is_ip() && (address().unmapped().host() == "0.0.0.0" || address().host() == "::")) {
  if (!wildcard_) return;
  // An IPv6 socket gets IPv4 datagrams too, and only IP_PKTINFO gives a source for a broadcast.
  set_option(fd(), IPPROTO_IP, IP_PKTINFO, 1, address());
  if (address().family() == Address::Family::ipv6)
    set_option(fd(), IPPROTO_IPV6, IPV6_RECVPKTINFO, 1, address());
}

std::optional<Datagram> DatagramSocket::take_queued_error() const {
  Envelope envelope;
  msghdr header = envelope.to_receive({}, true);
  // A Unix socket would ignore the flag, and give us a datagram.
  if (!is_ip() || os::recvmsg(fd(), &header, MSG_ERRQUEUE) < 0) return std::nullopt;
  return envelope.received_error(header);
}

int DatagramSocket::send(const Address& from, std::string_view bytes, const Address& to) const {
  Envelope envelope;
  const auto header = envelope.to_send(is_ip() ? from : Address(), bytes, to);
  if (!header) return EAFNOSUPPORT;
  // The kernel does less work for `sendto`, as it has no header to copy in.
  while ((header->msg_control != nullptr
              ? os::sendmsg(fd(), &*header)
              : os::sendto(fd(), bytes.data(), bytes.size(),
                           static_cast<sockaddr*>(header->msg_name), header->msg_namelen)) < 0) {
    if (errno != EINTR) return errno;
  }
  return 0;
}

bool DatagramSocket::queues_errors() const noexcept {
  return option_of(fd(), IPPROTO_IP, IP_RECVERR) > 0 ||
         option_of(fd(), IPPROTO_IPV6, IPV6_RECVERR) > 0;
}

bool DatagramSocket::takes_trains() const noexcept {
  return option_of(fd(), IPPROTO_UDP, UDP_SEGMENT) == 0;
}

ReceiveBatch::ReceiveBatch(std::size_t longest)
    : room_(std::max(most * stride_for(std::size_t{64} << 10U), stride_for(longest))),
      bytes_(new char[room_]) {}

int ReceiveBatch::fetch(const DatagramSocket& socket, std::size_t length,
                        std::size_t count) noexcept {
  const std::size_t stride = stride_for(length);
  const std::size_t places = std::min(most, room_ / stride);
  if (length == length_ && socket.is_wildcard() == with_control_) {
    for (std::size_t i = 0; i < fetched_; ++i) envelopes_[i].reset(headers_[i].msg_hdr);
  } else {
    length_ = length;
    with_control_ = socket.is_wildcard();
    for (std::size_t i = 0; i < places; ++i)
      headers_[i].msg_hdr = envelopes_[i].to_receive({&bytes_[i * stride], length}, with_control_);
  }
  count = std::min(count, places);
  // With MSG_TRUNC, each length is the datagram's real one.
  const int result = os::recvmmsg(socket.fd(), std::span(headers_).first(count), MSG_TRUNC);
  next_ = 0;
  fetched_ = static_cast<std::size_t>(std::max(result, 0));
  was_full_ = fetched_ == count;
  return result < 0 ? errno : 0;
}

int SendBatch::add(const Address& from, std::string_view bytes, const Address& to) {
  char* place = bytes_.data() + used_;
  const auto header = envelopes_[count_].to_send(from, {place, bytes.size()}, to);
  if (!header) return EAFNOSUPPORT;
  used_ += bytes.copy(place, bytes.size());
  follows_[count_] = count_ > 0 && to == last_to_ && from == last_from_;
  last_to_ = to;
  last_from_ = from;
  headers_[count_++] = *header;
  return 0;
}

std::size_t SendBatch::end_of_train(std::size_t first) const noexcept {
  std::size_t end = first + 1;
  while (end < count_ && follows_[end] && size_of(end - 1) == size_of(first) && size_of(end) > 0 &&
         size_of(end) <= size_of(first))
    ++end;
  return end;
}

/// The header for the datagrams from `first` up to `end`.
msghdr SendBatch::header_for(std::size_t first, std::size_t end) noexcept {
  if (end == first + 1) return headers_[first];
  const std::size_t total = (end - 1 - first) * size_of(first) + size_of(end - 1);
  return envelopes_[first].to_send_train(headers_[first], total);
}

int SendBatch::send(const DatagramSocket& socket) noexcept {
  bool uses_trains = follows_.any() && socket.takes_trains();
  while (next_ < count_) {
    std::array<std::size_t, most> ends;  // NOLINT(*-member-init): filled as far as it is used
    std::size_t entries = 0;
    for (std::size_t first = next_; first < count_; first = ends[entries++]) {
      ends[entries] = uses_trains ? end_of_train(first) : first + 1;
      call_[entries].msg_hdr = header_for(first, ends[entries]);
    }
    // The call hides the error of any entry but the first, so the next call meets it again.
    const int sent = os::sendmmsg(socket.fd(), std::span(call_).first(entries));
    if (sent > 0) {
      next_ = ends[static_cast<std::size_t>(sent) - 1];
    } else if (errno != EINTR) {
      if (errno == EAGAIN || ends[0] == next_ + 1) return errno;
      uses_trains = false;  // The route may not take a train, as when it would need fragments.
    }
  }
  clear();
  return 0;
}

Address SendBatch::skip() noexcept {
  Address to = envelopes_[next_++].peer().address();
  if (next_ == count_) clear();
  return to;
}

}  // namespace tickloop::detail
