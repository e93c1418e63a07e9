#include <optional>
#include <tickloop/net/udp_socket.hpp>
#include <tickloop/watcher.hpp>

#include "base/errors.hpp"
#include "base/handle_impl.hpp"
#include "net/bound_socket.hpp"
#include "net/socket_address.hpp"

namespace tickloop {

namespace {

class Receiver final : public detail::HandleImpl {
 public:
  Receiver(Loop& loop, const Address& address, UdpHandlers handlers, const UdpOptions& options)
      : socket_(std::in_place, address, SOCK_DGRAM,
                detail::BindOptions{options.reuse_port, options.ipv6_only, options.remove_stale}),
        handlers_(std::move(handlers)),
        capacity_(std::min(options.max_datagram, max_capacity)),
        buffer_(new char[capacity_]),
        watcher_(loop, socket_->fd(), Io::read, [this](Io) { receive_some(); }) {}

  [[nodiscard]] const detail::BoundSocket& socket() const noexcept { return *socket_; }

 private:
  // The kernel allocates a datagram in one piece, and cannot make one of this size.
  static constexpr std::size_t max_capacity = std::size_t{16} << 20U;

  void on_release() noexcept override {
    watcher_ = {};
    socket_.reset();
  }

  void receive_some() {
    constexpr int batch = 32;  // so that a flood leaves time for the other descriptors
    const KeepAlive keep_alive(*this);
    for (int i = 0; i < batch && watcher_.loop() != nullptr; ++i) {
      detail::SocketAddress from;
      // With MSG_TRUNC the result is the datagram's real length.
      const ssize_t length =
          ::recvfrom(socket_->fd(), buffer_.get(), capacity_, MSG_TRUNC, from.get(), &from.size());
      const auto size = static_cast<std::size_t>(length);
      if (length < 0) {
        const int error = errno;
        if (error != EAGAIN && error != EINTR) report(error, to_string(socket_->address()));
        return;
      }
      if (size > capacity_) {
        report(EMSGSIZE, fmt::format("{} bytes from {}", size, from.address()));
      } else if (handlers_.on_datagram) {
        handlers_.on_datagram({buffer_.get(), size}, from.address());
      }
    }
  }

  void report(int error, const std::string& subject) const {
    if (handlers_.on_error) handlers_.on_error(detail::system_failure(error, "recvfrom", subject));
  }

  std::optional<detail::BoundSocket> socket_;
  UdpHandlers handlers_;
  std::size_t capacity_;
  std::unique_ptr<char[]> buffer_;  // NOLINT(*-avoid-c-arrays): a vector would touch every page
  Watcher watcher_;
};

const detail::BoundSocket& socket_of(const detail::ImplPtr& receiver) {
  return static_cast<Receiver&>(*receiver).socket();
}

}  // namespace

UdpSocket::UdpSocket(Loop& loop, const Address& address, UdpHandlers handlers,
                     const UdpOptions& options)
    : impl_(new Receiver(loop, address, std::move(handlers), options)) {}

std::error_code UdpSocket::send_to(std::string_view bytes, const Address& to) {
  if (to == Address()) return {EDESTADDRREQ, std::system_category()};
  detail::SocketAddress target(to);
  while (::sendto(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL, target.get(), target.size()) <
         0) {
    if (errno != EINTR) return {errno, std::system_category()};
  }
  return {};
}

Address UdpSocket::address() const noexcept {
  return impl_ ? socket_of(impl_).address() : Address();
}

int UdpSocket::fd() const noexcept { return impl_ ? socket_of(impl_).fd() : -1; }

}  // namespace tickloop
