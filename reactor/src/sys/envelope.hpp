// What goes with a datagram through a system call: its addresses, in the kernel's form.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "sys/socket_address.hpp"

namespace tickloop::detail {

/// Our end of a datagram that has come.
struct Arrival {
  Address to;
  /// The source for a reply, or no address if the kernel should choose. For a broadcast it is our
  /// address on that network.
  Address reply_from;
};

struct Datagram {
  int error = 0;
  std::size_t size = 0;      // This is its real length.
  std::string_view bytes{};  // These are fewer if it did not fit.
  Address peer{};
  const msghdr* header = nullptr;  // It lasts as long as the bytes.

  [[nodiscard]] bool is_whole() const noexcept { return error == 0 && bytes.size() == size; }
  /// For a socket that is bound to `bound`. Many programs never ask, so it is not worked out ahead.
  [[nodiscard]] Arrival arrival(const Address& bound) const noexcept;
};

/// The storage that a `msghdr` points to.
class Envelope {
 public:
  // NOLINTNEXTLINE(*-member-init): only the part of `control_` that is used is ever written.
  Envelope() noexcept {}
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;

  /// The header for receiving into `buffer`, with or without control messages.
  [[nodiscard]] msghdr to_receive(std::span<char> buffer, bool with_control) noexcept;
  /// Makes such a header ready for another datagram.
  void reset(msghdr& header) noexcept {
    peer_.get()->sa_family = AF_UNSPEC;  // For an unbound Unix sender, the kernel writes nothing.
    header.msg_namelen = sizeof(sockaddr_storage);
    header.msg_controllen = header.msg_control != nullptr ? control_.size() : 0;
  }
  /// What has come with that header. Throws `std::bad_alloc`, as a Unix sender's name needs memory.
  [[nodiscard]] Datagram received(const mmsghdr& header) {
    peer_.size() = header.msg_hdr.msg_namelen;
    const std::size_t size = header.msg_len;
    const std::string_view bytes(static_cast<char*>(piece_.iov_base),
                                 std::min(size, piece_.iov_len));
    return {0, size, bytes, peer_.address(), &header.msg_hdr};
  }
  /// The same for an entry of the error queue.
  [[nodiscard]] Datagram received_error(const msghdr& header);

  /// The header for sending, unless `from` and `to` are of different families. `from` may be no
  /// address. Throws `std::invalid_argument` for a name.
  [[nodiscard]] std::optional<msghdr> to_send(const Address& from, std::string_view bytes,
                                              const Address& to);
  /// Turns what `to_send` gave into a header that sends `total` bytes from the same place, as a
  /// train of datagrams of the same size. The last may be shorter.
  [[nodiscard]] msghdr to_send_train(msghdr header, std::size_t total) noexcept;
  [[nodiscard]] const SocketAddress& peer() const noexcept { return peer_; }

 private:
  msghdr describe(std::span<char> bytes) noexcept;
  template <class Value>
  void attach(msghdr& header, int level, int type, const Value& value) noexcept;

  iovec piece_{};
  iovec train_{};
  SocketAddress peer_;
  // There is room for whatever else the program may have asked for through `fd()`.
  alignas(cmsghdr) std::array<char, 512> control_;
};

}  // namespace tickloop::detail
