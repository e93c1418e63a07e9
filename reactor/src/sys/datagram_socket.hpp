// The system calls of a datagram socket, for one datagram or for a batch.
#pragma once

#include <bitset>
#include <memory>

#include "sys/bound_socket.hpp"
#include "sys/envelope.hpp"

namespace tickloop::detail {

class DatagramSocket : public BoundSocket {
 public:
  DatagramSocket(Kernel* kernel, const Address& wanted, const BindOptions& options);

  [[nodiscard]] bool is_ip() const noexcept { return address().family() != Address::Family::local; }
  /// Only then do we have to ask the kernel where a datagram was sent.
  [[nodiscard]] bool is_wildcard() const noexcept { return wildcard_; }

  /// Takes an entry from the error queue, which only a program's own socket options fill. Its
  /// `error` is zero if it is some other notice, such as a timestamp.
  [[nodiscard]] std::optional<Datagram> take_queued_error() const;
  /// `from` may be no address. Returns an `errno` value, or zero.
  [[nodiscard]] int send(const Address& from, std::string_view bytes, const Address& to) const;
  /// Whether the program has asked for every error, with IP_RECVERR or IPV6_RECVERR.
  [[nodiscard]] bool queues_errors() const noexcept;
  /// Whether the kernel can split a train, and the program has not asked it for a split of its own.
  [[nodiscard]] bool takes_trains() const noexcept;

 private:
  bool wildcard_;
};

/// The datagrams that one `recvmmsg` has fetched. Any socket may use it while it is empty.
class ReceiveBatch {
 public:
  static constexpr std::size_t most = 32;

  /// It has room for `most` datagrams of 64 KiB, and in any case for one of `longest` bytes. Only
  /// the pages that they touch take memory.
  explicit ReceiveBatch(std::size_t longest);

  [[nodiscard]] bool has_room_for(std::size_t length) const noexcept {
    return stride_for(length) <= room_;
  }
  /// Fetches up to `count` datagrams, and keeps `length` bytes of each. Returns an `errno` value,
  /// or zero.
  [[nodiscard]] int fetch(const DatagramSocket& socket, std::size_t length,
                          std::size_t count) noexcept;
  [[nodiscard]] std::size_t size() const noexcept { return fetched_ - next_; }
  /// Whether the last fetch got all that it asked for, so that the socket may have more.
  [[nodiscard]] bool was_full() const noexcept { return was_full_; }
  /// The next datagram. Its bytes last until the next fetch. If this throws, it is dropped.
  [[nodiscard]] Datagram take() {
    const std::size_t index = next_++;
    return envelopes_[index].received(headers_[index]);
  }

 private:
  /// The extra cache line keeps the starts of the datagrams out of each other's cache sets.
  static std::size_t stride_for(std::size_t length) noexcept { return (length / 64 + 1) * 64; }

  std::size_t room_;
  std::unique_ptr<char[]> bytes_;  // NOLINT(*-avoid-c-arrays): a vector would touch every page
  std::size_t next_ = 0;
  std::size_t fetched_ = 0;
  bool was_full_ = false;
  std::optional<std::size_t> length_;  // The headers are set for these two.
  bool with_control_ = false;
  std::array<mmsghdr, most> headers_{};
  std::array<Envelope, most> envelopes_;
};

/// Copies of the datagrams that one `sendmmsg` is to send.
///
/// Neighbours with the same addresses and size go as a *train*, which passes through most of the
/// kernel as one packet and is split at the end (UDP_SEGMENT). Over loopback, 32 small datagrams
/// then take a quarter of the CPU.
class SendBatch {
 public:
  static constexpr std::size_t most = 64;
  static constexpr std::size_t most_bytes = 65'000;  // So any train fits in one IP packet.

  // NOLINTNEXTLINE(*-member-init): leaving the bytes alone keeps their unused pages out of memory.
  SendBatch() noexcept {}

  [[nodiscard]] bool empty() const noexcept { return count_ == 0; }
  [[nodiscard]] bool has_room_for(std::size_t size) const noexcept {
    return count_ < most && size <= most_bytes - used_;
  }
  /// Takes what `DatagramSocket::send` does, and returns an `errno` value or zero.
  [[nodiscard]] int add(const Address& from, std::string_view bytes, const Address& to);
  /// Sends them in order. If one fails, it stays first, and this returns its `errno` value.
  [[nodiscard]] int send(const DatagramSocket& socket) noexcept;
  /// Gives up the first, and returns where it was to go.
  Address skip() noexcept;
  void clear() noexcept {
    next_ = count_ = used_ = 0;
    follows_.reset();
  }

 private:
  [[nodiscard]] std::size_t size_of(std::size_t index) const noexcept {
    return headers_[index].msg_iov->iov_len;
  }
  [[nodiscard]] std::size_t end_of_train(std::size_t first) const noexcept;
  [[nodiscard]] msghdr header_for(std::size_t first, std::size_t end) noexcept;

  std::size_t next_ = 0;
  std::size_t count_ = 0;
  std::size_t used_ = 0;
  Address last_from_;
  Address last_to_;
  std::bitset<most> follows_;  // Whether each has the addresses of the one before.
  std::array<msghdr, most> headers_{};
  std::array<mmsghdr, most> call_{};  // One entry is a datagram or a train.
  std::array<Envelope, most> envelopes_;
  std::array<char, most_bytes> bytes_;
};

}  // namespace tickloop::detail
