#include "sys/envelope.hpp"

#include <netinet/in.h>
#include <netinet/udp.h>

// This header needs `timespec` from the one above.
#include <linux/errqueue.h>

#include <cstring>

namespace tickloop::detail {
namespace {

template <class Value>
std::optional<Value> find_control(msghdr header, int level, int type) noexcept {
  for (cmsghdr* item = CMSG_FIRSTHDR(&header); item != nullptr; item = CMSG_NXTHDR(&header, item)) {
    if (item->cmsg_level != level || item->cmsg_type != type ||
        item->cmsg_len < CMSG_LEN(sizeof(Value)))
      continue;
    Value value{};
    std::memcpy(&value, CMSG_DATA(item), sizeof(value));
    return value;
  }
  return std::nullopt;
}

Address ipv6_address(const in6_addr& number, std::uint16_t port, unsigned zone) {
  return SocketAddress::of(sockaddr_in6{AF_INET6, htons(port), 0, number, zone}).address();
}

/// `number`, in the family and with the port of the socket that is bound to `bound`.
Address ipv4_address(in_addr number, const Address& bound) {
  if (bound.family() == Address::Family::ipv4) {
    return SocketAddress::of(sockaddr_in{AF_INET, htons(bound.port()), number, {}}).address();
  }
  in6_addr mapped{};
  mapped.s6_addr32[2] = htonl(0xffff);
  mapped.s6_addr32[3] = number.s_addr;
  return ipv6_address(mapped, bound.port(), 0);
}

}  // namespace

Arrival Datagram::arrival(const Address& bound) const noexcept {
  if (const auto ipv4 = find_control<in_pktinfo>(*header, IPPROTO_IP, IP_PKTINFO))
    return {ipv4_address(ipv4->ipi_addr, bound), ipv4_address(ipv4->ipi_spec_dst, bound)};
  const auto ipv6 = find_control<in6_pktinfo>(*header, IPPROTO_IPV6, IPV6_PKTINFO);
  if (!ipv6) return {bound, {}};
  const unsigned zone = IN6_IS_ADDR_LINKLOCAL(&ipv6->ipi6_addr) ? ipv6->ipi6_ifindex : 0;
  const Address to = ipv6_address(ipv6->ipi6_addr, bound.port(), zone);
  return {to, IN6_IS_ADDR_MULTICAST(&ipv6->ipi6_addr) ? Address() : to};
}

msghdr Envelope::describe(std::span<char> bytes) noexcept {
  piece_ = {bytes.data(), bytes.size()};
  msghdr header{};
  header.msg_name = peer_.get();
  header.msg_namelen = peer_.size();
  header.msg_iov = &piece_;
  header.msg_iovlen = 1;
  return header;
}

msghdr Envelope::to_receive(std::span<char> buffer, bool with_control) noexcept {
  msghdr header = describe(buffer);
  if (with_control) header.msg_control = control_.data();
  reset(header);
  return header;
}

Datagram Envelope::received_error(const msghdr& header) {
  auto report = find_control<sock_extended_err>(header, IPPROTO_IP, IP_RECVERR);
  if (!report) report = find_control<sock_extended_err>(header, IPPROTO_IPV6, IPV6_RECVERR);
  Datagram failed;
  if (report && report->ee_origin != SO_EE_ORIGIN_TIMESTAMPING)
    failed.error = static_cast<int>(report->ee_errno);
  failed.peer = peer_.address();
  return failed;
}

template <class Value>
void Envelope::attach(msghdr& header, int level, int type, const Value& value) noexcept {
  auto* item = reinterpret_cast<cmsghdr*>(&control_[header.msg_controllen]);
  std::memset(item, 0, CMSG_SPACE(sizeof(value)));
  header.msg_control = control_.data();
  header.msg_controllen += CMSG_SPACE(sizeof(value));
  item->cmsg_level = level;
  item->cmsg_type = type;
  item->cmsg_len = CMSG_LEN(sizeof(value));
  std::memcpy(CMSG_DATA(item), &value, sizeof(value));
}

std::optional<msghdr> Envelope::to_send(const Address& from, std::string_view bytes,
                                        const Address& to) {
  peer_ = SocketAddress(to);
  msghdr header = describe({const_cast<char*>(bytes.data()), bytes.size()});
  if (from.family() == Address::Family::none) return header;
  const SocketAddress source(from.unmapped());
  // The kernel would ignore a source of the other family, and pick its own.
  if (from.unmapped().family() != to.unmapped().family()) return std::nullopt;
  if (source.domain() == AF_INET) {
    attach(header, IPPROTO_IP, IP_PKTINFO, in_pktinfo{0, source.as<sockaddr_in>().sin_addr, {}});
  } else {
    const auto ipv6 = source.as<sockaddr_in6>();
    attach(header, IPPROTO_IPV6, IPV6_PKTINFO, in6_pktinfo{ipv6.sin6_addr, ipv6.sin6_scope_id});
  }
  return header;
}

msghdr Envelope::to_send_train(msghdr header, std::size_t total) noexcept {
  train_ = {piece_.iov_base, total};
  header.msg_iov = &train_;
  attach(header, IPPROTO_UDP, UDP_SEGMENT, static_cast<std::uint16_t>(piece_.iov_len));
  return header;
}

}  // namespace tickloop::detail
