#include "net/datagram_port.hpp"

#include "sys/errors.hpp"

namespace tickloop::detail {
namespace {

// The kernel allocates a datagram in one piece, and cannot make one of this size.
constexpr std::size_t max_datagram_capacity = std::size_t{16} << 20U;

std::error_code code_of(int error) noexcept {
  return error == 0 ? std::error_code() : std::error_code(error, std::system_category());
}

}  // namespace

DatagramPort::DatagramPort(Loop& loop, const Address& address, const UdpOptions& options,
                           Task on_outbox_due, ErrorLog::Handler on_error)
    : core_(Core::of(loop)),
      socket_(std::in_place, core_->kernel(), address,
              BindOptions{options.reuse_port, options.ipv6_only, options.remove_stale}),
      on_error_(std::move(on_error)),
      capacity_(std::min(options.max_datagram, max_datagram_capacity)),
      spare_(core_->scratch<Spare>()) {
  // A Unix receiver that has no room would hold up the datagrams for all the others.
  if (options.gather && socket_->is_ip())
    outbox_ = std::make_unique<DatagramOutbox>(loop, *socket_, std::move(on_outbox_due));
  if (spare_.longest >= capacity_) return;
  borrow();  // So a receive does not have to allocate.
  give_back();
  spare_.longest = capacity_;
}

void DatagramPort::close() noexcept {
  outbox_.reset();
  socket_.reset();
}

template <class Subject>
void DatagramPort::report(int error, std::string_view call, Subject subject) const {
  core_->report(core_->errors().describe([&] { return system_failure(error, call, subject()); }),
                on_error_);
}

void DatagramPort::borrow() {
  const bool suits = spare_.batch && spare_.batch->has_room_for(capacity_);
  received_ = suits ? std::move(spare_.batch) : std::make_unique<ReceiveBatch>(capacity_);
}

/// Of two batches, the loop keeps the one that suits every socket.
void DatagramPort::give_back() noexcept {
  if (!received_) return;
  if (!spare_.batch || !spare_.batch->has_room_for(capacity_)) std::swap(spare_.batch, received_);
  received_.reset();
}

int DatagramPort::fetch(std::size_t most) {
  if (!received_) borrow();
  fetched_by_ = {};
  const int error = received_->fetch(*socket_, capacity_, most);
  return error == EINTR ? EAGAIN : error;
}

bool DatagramPort::end_receiving() noexcept {
  if (is_open() && fetched() > 0) return false;
  give_back();
  return true;
}

void DatagramPort::report_failure(const Datagram& datagram) {
  if (datagram.error == 0) {
    return report(EMSGSIZE, "recvfrom",
                  [&] { return fmt::format("{} bytes from {}", datagram.size, datagram.peer); });
  }
  // With IP_RECVERR set, the error is in the queue as well, and must be reported only once.
  if (datagram.error == EAGAIN || report_queued_errors()) return;
  report(datagram.error, "recvfrom", [&] { return to_string(socket_->address()); });
}

bool DatagramPort::report_queued_errors() {
  bool found = false;
  for (std::size_t i = 0; i < batch && is_open(); ++i) {
    const std::optional<Datagram> failed = socket_->take_queued_error();
    if (!failed) break;
    found = found || failed->error != 0;
    if (failed->error != 0)
      report(failed->error, "sendto", [&] { return to_string(failed->peer); });
  }
  return found;
}

std::error_code DatagramPort::send(const Address& from, std::string_view bytes, const Address& to) {
  if (outbox_ && to != Address() && outbox_->can_take(bytes.size(), to))
    return code_of(outbox_->add(from, bytes, to));
  return send_now(from, bytes, to);
}

std::error_code DatagramPort::send_now(const Address& from, std::string_view bytes,
                                       const Address& to) {
  if (to == Address()) return code_of(EDESTADDRREQ);
  // It must not overtake those that have been gathered.
  return code_of(outbox_ && !outbox_->drain() ? EAGAIN : socket_->send(from, bytes, to));
}

void DatagramPort::report_failed_sends() {
  // A handler that sends again may fail again, so the rest waits for the next turn.
  for (std::size_t i = 0; i < batch && is_open() && outbox_; ++i) {
    const auto failed = outbox_->take_failure();
    if (!failed) return;
    report(failed->error, "sendto", [&] { return to_string(failed->to); });
  }
}

}  // namespace tickloop::detail
