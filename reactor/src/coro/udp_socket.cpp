#include <tickloop/coro/udp_socket.hpp>
#include <tickloop/watcher.hpp>

#include "loop/core.hpp"
#include "net/datagram_port.hpp"

namespace tickloop::co {
namespace detail {

using namespace tickloop::detail;

/// The handle and its waiting receives share this.
class UdpState final : public std::enable_shared_from_this<UdpState>, private ReadyItem {
 public:
  UdpState(Loop& loop, const Address& address, const UdpOptions& options)
      : port_(loop, address, options, [this] { on_outbox_due(); }),
        watcher_(loop, port_.socket().fd(), Io::none, [this](Io ready) { on_event(ready); }) {
    if (options.gather)
      room_watcher_ = Watcher(loop, port_.socket().fd(), Io::none, [this](Io) { on_outbox_due(); });
  }

  [[nodiscard]] DatagramPort& port() noexcept { return port_; }

  void close() noexcept {
    unlink();
    watcher_ = {};
    room_watcher_ = {};
    port_.close();
    receivers.release_all();
  }

  /// If it gives nothing, the first receiver will be woken when it is worth trying again.
  std::optional<Datagram> try_receive() {
    if (linked()) return std::nullopt;
    const Finally done([this] { port_.end_receiving(); });
    auto received = port_.receive(1);
    if (received.is_whole()) {
      Datagram datagram;
      datagram.bytes = received.bytes;
      latest_turn_ = port_.core().turn_number();
      datagram.from = latest_sender_ = received.peer;
      const Arrival arrival = received.arrival(port_.socket().address());
      datagram.to = arrival.to;
      datagram.reply_from_ = latest_source_ = arrival.reply_from;
      return datagram;
    }
    if (received.error != EAGAIN) {
      // The program's handler may do anything, so it must not run inside a poll.
      failed_ = std::move(received);
      Core::of(*watcher_.loop()).schedule(*this);
    } else if (!watcher_.interest()) {
      watcher_.set(Io::read);
    }
    return std::nullopt;
  }

  std::error_code send_to(std::string_view bytes, const Address& to) {
    if (to == latest_sender_ && latest_source_ != Address()) {
      // The datagram may be an old one, and the machine may have lost that address since.
      const std::error_code error = latest_turn_ == port_.core().turn_number()
                                        ? port_.send(latest_source_, bytes, to)
                                        : port_.send_now(latest_source_, bytes, to);
      if (!error || DatagramPort::lacks_room(error)) return error;
    }
    return port_.send({}, bytes, to);
  }

  static const Address& source_for(const Datagram& request) noexcept { return request.reply_from_; }

  WaitQueue receivers;

 private:
  /// The watcher is paused only here, so a loop of receives never has to change it.
  void on_event(Io ready) {
    const auto keep_alive = shared_from_this();
    receivers.empty() ? watcher_.set(Io::none) : receivers.wake_first();
    if (ready & Io::error) port_.report_queued_errors();
  }

  void on_ready() override {
    const auto keep_alive = shared_from_this();
    receivers.wake_first();
    port_.report_failure(failed_);
  }

  void on_outbox_due() {
    const auto keep_alive = shared_from_this();
    room_watcher_.set(port_.send_gathered() ? Io::none : Io::write);
    port_.report_failed_sends();
  }

  DatagramPort port_;
  Watcher watcher_;
  Watcher room_watcher_;
  tickloop::detail::Datagram failed_;  // It is yet to be reported while we are in the ready queue.
  Address latest_sender_;
  Address latest_source_;
  std::uint32_t latest_turn_ = 0;
};

namespace {

/// The queue of an inert socket, which nothing ever joins.
WaitQueue& no_receivers() noexcept { return immortal<WaitQueue>(); }

}  // namespace

ReceiveDatagram::ReceiveDatagram(const std::shared_ptr<UdpState>& socket) noexcept
    : QueuedOperation(socket, socket ? socket->receivers : no_receivers()) {}

ReceiveDatagram::Outcome ReceiveDatagram::poll(Fiber& fiber) {
  if (!state || !state->port().is_open()) throw system_failure(EBADF, "recvfrom");
  if (place.has_turn()) {
    if (fiber.must_pause()) {
      paused = is_ready_for(state->port().socket().fd(), Io::read);
    } else if (auto datagram = state->try_receive()) {
      return datagram;
    }
  }
  errand_.begin(fiber);
  return place.wait(fiber);
}

}  // namespace detail

UdpSocket::UdpSocket(Loop& loop, const Address& address, const UdpOptions& options)
    : state_(std::make_shared<detail::UdpState>(loop, address, options)) {}

UdpSocket& UdpSocket::operator=(UdpSocket&& other) noexcept {
  UdpSocket taken(std::move(other));
  std::swap(state_, taken.state_);
  return *this;
}

UdpSocket::~UdpSocket() {
  if (state_) state_->close();
}

std::error_code UdpSocket::send_to(std::string_view bytes, const Address& to) {
  return state_ ? state_->send_to(bytes, to) : send_from({}, bytes, to);
}

std::error_code UdpSocket::reply(const Datagram& request, std::string_view bytes) {
  return send_from(detail::UdpState::source_for(request), bytes, request.from);
}

std::error_code UdpSocket::send_from(const Address& local, std::string_view bytes,
                                     const Address& to) {
  return state_ ? state_->port().send(local, bytes, to)
                : tickloop::detail::DatagramPort::send_without_socket(to);
}

Address UdpSocket::address() const noexcept {
  return state_ ? state_->port().socket().address() : Address();
}

int UdpSocket::fd() const noexcept { return state_ ? state_->port().socket().fd() : -1; }

}  // namespace tickloop::co
