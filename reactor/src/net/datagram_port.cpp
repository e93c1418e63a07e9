#include "net/datagram_port.hpp"

#include "loop/core.hpp"
#include "sys/errors.hpp"

namespace tickloop::detail {
namespace {

// The kernel allocates a datagram in one piece, and cannot make one of this size.
constexpr std::size_t max_datagram_capacity = std::size_t{16} << 20U;

}  // namespace

DatagramPort::DatagramPort(Loop& loop, const Address& address, const UdpOptions& options,
                           ErrorLog::Handler on_error)
    : core_(Core::of(loop)),
      socket_(std::in_place, core_->kernel(), address,
              BindOptions{options.reuse_port, options.ipv6_only, options.remove_stale}),
      on_error_(std::move(on_error)),
      capacity_(std::min(options.max_datagram, max_datagram_capacity)),
      buffer_(new char[capacity_]) {}

template <class Subject>
void DatagramPort::report(int error, std::string_view call, Subject subject) const {
  core_->report(core_->errors().describe([&] { return system_failure(error, call, subject()); }),
                on_error_);
}

Datagram DatagramPort::receive() {
  Datagram datagram = socket_->receive({buffer_.get(), capacity_});
  if (datagram.error == EINTR) datagram.error = EAGAIN;
  return datagram;
}

void DatagramPort::report_failure(const Datagram& datagram) {
  if (datagram.error == 0) {
    return report(EMSGSIZE, "recvfrom",
                  [&] { return fmt::format("{} bytes from {}", datagram.size, datagram.from); });
  }
  // With IP_RECVERR set, the error is in the queue as well, and must be reported only once.
  if (datagram.error == EAGAIN || report_queued_errors()) return;
  report(datagram.error, "recvfrom", [&] { return to_string(socket_->address()); });
}

bool DatagramPort::report_queued_errors() {
  bool found = false;
  for (int i = 0; i < batch && is_open(); ++i) {
    const std::optional<Datagram> failed = socket_->take_queued_error();
    if (!failed) break;
    found = found || failed->error != 0;
    if (failed->error != 0) report(failed->error, "sendto", [&] { return to_string(failed->to); });
  }
  return found;
}

std::error_code DatagramPort::send(const Address& from, std::string_view bytes,
                                   const Address& to) const {
  const int error = to == Address() ? EDESTADDRREQ : socket_->send(from, bytes, to);
  return error == 0 ? std::error_code() : std::error_code(error, std::system_category());
}

}  // namespace tickloop::detail
