// What the datagram sockets for callbacks and for coroutines have in common.
#pragma once

#include <memory>
#include <optional>
#include <tickloop/net/udp_socket.hpp>

#include "net/datagram_outbox.hpp"

namespace tickloop::detail {

/// A socket, its batches, and the reporting of its errors. A report runs a program's handler, so
/// the owner must keep this alive meanwhile.
///
/// The loop has one batch to receive into, which a port borrows until it calls `end_receiving`. If
/// an exception leaves datagrams in it, the port keeps it, and the loop gets another.
class DatagramPort {
 public:
  /// A flood must leave time for the other descriptors.
  static constexpr std::size_t batch = ReceiveBatch::most;

  /// `on_outbox_due` must call `send_gathered` and `report_failed_sends`. Without `on_error`,
  /// errors go to the loop.
  DatagramPort(Loop& loop, const Address& address, const UdpOptions& options, Task on_outbox_due,
               ErrorLog::Handler on_error = {});
  DatagramPort(const DatagramPort&) = delete;
  DatagramPort& operator=(const DatagramPort&) = delete;
  ~DatagramPort() { give_back(); }

  void close() noexcept;
  /// False once it is closed, or the loop is gone.
  [[nodiscard]] bool is_open() const noexcept { return socket_ && core_.loop() != nullptr; }
  [[nodiscard]] const DatagramSocket& socket() const noexcept { return *socket_; }
  [[nodiscard]] Core& core() const noexcept { return *core_.get(); }

  /// The next datagram, for which it may fetch as many as `most`. Its error is EAGAIN if there is
  /// nothing to take now. Its bytes last until the next call of this or of `end_receiving`.
  Datagram receive(std::size_t most) noexcept try {
    // What had been fetched at a fork is the parent's, or both processes would handle it.
    const bool has_one = fetched() > 0 && !fetched_by_.forked();
    if (const int error = has_one ? 0 : fetch(most); error != 0) return {.error = error};
    return received_->take();
  } catch (const std::bad_alloc&) {
    return {.error = ENOMEM};
  }
  /// How many have been fetched and not taken.
  [[nodiscard]] std::size_t fetched() const noexcept { return received_ ? received_->size() : 0; }
  /// Whether it is worth calling `receive` again without waiting for an event.
  [[nodiscard]] bool may_have_more() const noexcept {
    return fetched() > 0 || (received_ && received_->was_full());
  }
  /// False if datagrams have been fetched and not taken. No event will announce those.
  bool end_receiving() noexcept;
  /// For a receive that gave no whole datagram. EAGAIN is not reported.
  void report_failure(const Datagram& datagram);
  /// The socket polls as failed until its error queue is empty. True if that held an error.
  bool report_queued_errors();

  /// `from` may be no address. With the option `gather`, the datagram may wait for others.
  [[nodiscard]] std::error_code send(const Address& from, std::string_view bytes,
                                     const Address& to);
  /// The same, but it is never gathered.
  [[nodiscard]] std::error_code send_now(const Address& from, std::string_view bytes,
                                         const Address& to);
  /// False if some have found no room. Call it again once the socket is writable.
  [[nodiscard]] bool send_gathered() noexcept { return !outbox_ || outbox_->drain_or_wait(); }
  void report_failed_sends();
  /// What a send on an inert handle gives.
  static std::error_code send_without_socket(const Address& to) noexcept {
    return {to == Address() ? EDESTADDRREQ : EBADF, std::system_category()};
  }
  static bool lacks_room(std::error_code error) noexcept {
    return error.value() == EAGAIN || error.value() == ENOBUFS;
  }

 private:
  struct Spare {
    std::unique_ptr<ReceiveBatch> batch;  // It is null while it is borrowed.
    std::optional<std::size_t> longest;   // The most that any socket has needed room for.
  };

  [[nodiscard]] int fetch(std::size_t most);
  void borrow();
  void give_back() noexcept;
  template <class Subject>
  void report(int error, std::string_view call, Subject subject) const;

  CoreRef core_;
  std::optional<DatagramSocket> socket_;
  ErrorLog::Handler on_error_;
  std::size_t capacity_;
  Spare& spare_;
  std::unique_ptr<ReceiveBatch> received_;
  ForkDetector fetched_by_;
  std::unique_ptr<DatagramOutbox> outbox_;  // It is null unless the socket gathers.
};

}  // namespace tickloop::detail
