#include <tickloop/net/udp_socket.hpp>
#include <tickloop/timer.hpp>

#include "loop/handle_impl.hpp"
#include "loop/sole_watcher.hpp"
#include "net/datagram_port.hpp"
#include "sys/errors.hpp"

namespace tickloop {

using namespace detail;

namespace {

class UdpImpl final : public HandleImpl, private ReadyItem {
 public:
  UdpImpl(Loop& loop, const Address& address, UdpHandlers handlers, const UdpOptions& options)
      : port_(
            loop, address, options, [this] { on_outbox_due(); }, std::move(handlers.on_error)),
        handlers_(std::move(handlers)),
        watcher_(loop, socket().fd(), Io::read, [this](Io ready) { on_event(ready); }),
        room_timer_(loop, [this] { on_event(Io::write); }) {}

  [[nodiscard]] const DatagramSocket& socket() const noexcept { return port_.socket(); }
  [[nodiscard]] Address destination() const noexcept {
    return current_ != nullptr ? current_->arrival(socket().address()).to : Address();
  }

  /// A reply to the datagram that is being handled leaves from the address that it came to.
  [[nodiscard]] Address source_for(const Address& to) const noexcept {
    const bool is_reply = socket().is_wildcard() && current_ != nullptr && current_->peer == to;
    return is_reply ? current_->arrival(socket().address()).reply_from : Address();
  }

  std::error_code send(const Address& from, std::string_view bytes, const Address& to) {
    const std::error_code error = port_.send(from, bytes, to);
    if (!error) room_delay_ = first_room_delay;
    if (DatagramPort::lacks_room(error) && handlers_.on_writable) wait_for_room(error.value());
    return error;
  }

 private:
  static constexpr Duration first_room_delay = std::chrono::milliseconds(1);

  void on_release() noexcept override {
    unlink();
    watcher_ = {};
    room_timer_ = {};
    port_.close();
  }

  void wait_for_room(int error) {
    owes_writable_ = true;
    if (error == EAGAIN && socket().is_ip()) return watcher_.set(Io::read | Io::write);
    // What is full is a Unix receiver's queue or a device's, while our socket polls as writable. So
    // all we can do is try again after a while.
    if (room_timer_.active()) return;
    room_timer_.start(room_delay_);
    room_delay_ = std::min<Duration>(2 * room_delay_, std::chrono::milliseconds(50));
  }

  void on_room() {
    if (!port_.send_gathered()) return watcher_.set(Io::read | Io::write);
    watcher_.set(Io::read);
    room_timer_.stop();
    if (std::exchange(owes_writable_, false)) handlers_.on_writable();
  }

  void on_event(Io ready) {
    const KeepAlive keep_alive(*this);
    if (ready & Io::write) on_room();
    if (ready & Io::error) port_.report_queued_errors();
    if (ready & Io::read) receive_some(DatagramPort::batch);
  }

  /// A handler has thrown, and left datagrams that had been fetched.
  void on_ready() override {
    const KeepAlive keep_alive(*this);
    receive_some(port_.fetched());
  }

  void on_outbox_due() {
    const KeepAlive keep_alive(*this);
    on_room();
    port_.report_failed_sends();
  }

  void receive_some(std::size_t most) {
    const Finally done([this] {
      current_ = nullptr;
      if (!port_.end_receiving()) port_.core().schedule(*this);
    });
    for (std::size_t left = most; left > 0 && port_.is_open(); --left) {
      const Datagram datagram = port_.receive(left);
      current_ = datagram.is_whole() ? &datagram : nullptr;
      if (current_ == nullptr) {
        port_.report_failure(datagram);
      } else if (handlers_.on_datagram) {
        handlers_.on_datagram(datagram.bytes, datagram.peer);
      }
      if (!port_.may_have_more()) return;
    }
  }

  DatagramPort port_;
  UdpHandlers handlers_;
  const Datagram* current_ = nullptr;  // This is set while `on_datagram` runs.
  SoleWatcher watcher_;
  Timer room_timer_;
  Duration room_delay_ = first_room_delay;
  bool owes_writable_ = false;
};

UdpImpl& udp(const ImplPtr& impl) { return static_cast<UdpImpl&>(*impl); }

}  // namespace

UdpSocket::UdpSocket(Loop& loop, const Address& address, UdpHandlers handlers,
                     const UdpOptions& options)
    : impl_(new UdpImpl(loop, address, std::move(handlers), options)) {}

std::error_code UdpSocket::send_to(std::string_view bytes, const Address& to) {
  return send_from(impl_ ? udp(impl_).source_for(to) : Address(), bytes, to);
}

std::error_code UdpSocket::send_from(const Address& local, std::string_view bytes,
                                     const Address& to) {
  return impl_ ? udp(impl_).send(local, bytes, to) : DatagramPort::send_without_socket(to);
}

Address UdpSocket::destination() const noexcept {
  return impl_ ? udp(impl_).destination() : Address();
}

Address UdpSocket::address() const noexcept {
  return impl_ ? udp(impl_).socket().address() : Address();
}

int UdpSocket::fd() const noexcept { return impl_ ? udp(impl_).socket().fd() : -1; }

}  // namespace tickloop
