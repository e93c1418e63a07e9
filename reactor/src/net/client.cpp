// A client is a dialer, a back-off and a set of at most one connection.
#include <tickloop/net/client.hpp>

#include "base/errors.hpp"
#include "net/backoff.hpp"
#include "net/connection_set.hpp"
#include "net/dialer.hpp"

namespace tickloop {
namespace {

using detail::Descriptor;
using detail::Stream;

class ClientImpl final : public detail::ConnectionSet, private detail::ReadyItem {
 public:
  ClientImpl(Loop& loop, Address address, Handlers handlers,
             const ConnectionOptions& connection_options, const ClientOptions& options)
      : ConnectionSet(loop, std::move(handlers), connection_options, false),
        address_(std::move(address)),
        options_(options),
        backoff_(detail::positive(options.first_delay, "first_delay"),
                 detail::positive(options.max_delay, "max_delay")),
        delay_timer_(loop, [this] { schedule(Action::dial); }) {
    if (address_ == Address()) throw std::invalid_argument("the address is empty");
    detail::not_negative(options.connect_timeout, "connect_timeout");
    detail::not_negative(options.reset_after, "reset_after");
  }

  void connect() noexcept {
    if (stream_ != nullptr) {
      if (stream_->closing()) afterwards_ = Action::dial;
    } else if (!dialer_ && !delay_timer_.active() && !ReadyItem::linked()) {
      start_afresh();
    }
  }

  void close() noexcept {
    stop_connecting();
    if (stream_ != nullptr) stream_->close();
  }

  [[nodiscard]] Connection* connection() const noexcept { return stream_; }

 private:
  enum class Action : std::uint8_t { none, back_off, dial };

  void start_afresh() noexcept {
    afterwards_ = options_.reconnect ? Action::back_off : Action::none;
    backoff_.reset();
    if (!has_loop()) return;
    scheduled_ = Action::dial;
    core().schedule_for_next_turn(*this);
  }

  void stop_connecting() noexcept {
    afterwards_ = Action::none;
    ReadyItem::unlink();
    delay_timer_.stop();
    dialer_.reset();
  }

  /// Both actions can run out of memory. They are done from the ready queue, and not by those who
  /// ask for them, so that there is one place that tries again.
  void schedule(Action action) noexcept {
    scheduled_ = action;
    core().schedule(*this);
  }

  void on_ready() override {
    const KeepAlive keep_alive(*this);
    try {
      if (scheduled_ == Action::back_off) return delay_timer_.start(backoff_.next());
      dialer_ = std::make_unique<detail::Dialer>(
          *core().loop(), address_, options_.connect_timeout,
          [this](Descriptor socket, const Address& peer) { on_connected(std::move(socket), peer); },
          [this](const std::system_error& error) { on_failed(error); });
    } catch (const std::bad_alloc&) {
      core().schedule_for_next_turn(*this);
      throw;
    }
    dialer_->start();
  }

  void on_connected(Descriptor socket, const Address& peer) {
    const KeepAlive keep_alive(*this);
    try {
      configure_socket(socket.get(), peer);
      stream_ = &add_stream(socket.get(), peer);
    } catch (const std::system_error& error) {
      return on_failed(error);
    } catch (const std::bad_alloc&) {
      return on_failed(detail::system_failure(ENOMEM, "connect", to_string(peer)));
    }
    socket.release();
    dialer_.reset();
    opened_at_ = core().now();
    stream_->open();
  }

  void on_failed(const std::system_error& error) {
    const KeepAlive keep_alive(*this);
    dialer_.reset();
    schedule_what_follows();
    report(error);
  }

  void on_stream_ended() noexcept override {
    if (core().now() - opened_at_ >= options_.reset_after.get()) backoff_.reset();
    stream_ = nullptr;
    schedule_what_follows();
  }

  void schedule_what_follows() noexcept {
    if (afterwards_ == Action::dial) return start_afresh();
    if (afterwards_ == Action::back_off) schedule(Action::back_off);
  }

  void on_release() noexcept override {
    stop_connecting();
    stream_ = nullptr;
    ConnectionSet::on_release();
  }

  Address address_;
  ClientOptions options_;
  detail::Backoff backoff_;
  Action afterwards_ = Action::none;  // What follows when the attempt or the connection ends.
  Action scheduled_ = Action::none;   // What we are in the ready queue for.
  Timer delay_timer_;
  std::unique_ptr<detail::Dialer> dialer_;
  Stream* stream_ = nullptr;
  TimePoint opened_at_;
};

ClientImpl& client(const detail::ImplPtr& impl) { return static_cast<ClientImpl&>(*impl); }

}  // namespace

Client::Client(Loop& loop, const Address& address, Handlers handlers,
               const ConnectionOptions& connection_options, const ClientOptions& client_options)
    : impl_(
          new ClientImpl(loop, address, std::move(handlers), connection_options, client_options)) {}

void Client::connect() {
  if (impl_) client(impl_).connect();
}

void Client::close() noexcept {
  if (impl_) client(impl_).close();
}

Connection* Client::connection() const noexcept {
  return impl_ ? client(impl_).connection() : nullptr;
}

}  // namespace tickloop
