// A client is a dialer, a back-off and a set of at most one connection.
#include <tickloop/net/client.hpp>

#include "net/backoff.hpp"
#include "net/dialer.hpp"
#include "stream/connection_set.hpp"
#include "sys/errors.hpp"
#include "sys/socket_address.hpp"

namespace tickloop {
namespace {

using detail::Stream;
using SocketHook = Callback<void(int, const Address&)>;

class ClientImpl final : public detail::ConnectionSet,
                         private detail::Dialer::Owner,
                         private detail::ReadyItem {
 public:
  ClientImpl(Loop& loop, const Address& address, Handlers handlers,
             const ConnectionOptions& connection_options, const ClientOptions& options)
      : ConnectionSet(loop, std::move(handlers), connection_options, false),
        options_(options),
        backoff_(detail::positive(options.first_delay, "first_delay"),
                 detail::positive(options.max_delay, "max_delay")),
        delay_timer_(loop, [this] { schedule(Action::dial); }) {
    add_address(address);
    require_tls_role(false);
    detail::Dialer::check(options);
    detail::not_negative(options.reset_after, "reset_after");
  }

  void add_address(const Address& address) {
    detail::require_address(address);
    addresses_.push_back(address);
  }

  void set_socket_hook(SocketHook hook) {
    socket_hook_ = std::make_shared<SocketHook>(std::move(hook));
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

  [[nodiscard]] Connection* connection() const noexcept {
    return stream_ != nullptr && stream_->is_open() ? stream_ : nullptr;
  }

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
    dialer_ = {};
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
      dialer_ = detail::ImplPtr(new detail::Dialer(core(), addresses_, options_, *this));
    } catch (const std::bad_alloc&) {
      core().schedule_for_next_turn(*this);
      throw;
    }
  }

  void prepare_socket(int fd, const Address& target) override {
    const KeepAlive keep_alive(*this);
    configure_socket(fd, target);
    // We hold a share, since the hook may replace itself.
    if (const auto hook = socket_hook_; hook && *hook) (*hook)(fd, target);
  }

  void on_connected(detail::StreamSocket socket, const Address& peer,
                    const Address& wanted) override {
    const KeepAlive keep_alive(*this);
    dialer_ = {};
    try {
      stream_ =
          &add_stream(socket, peer, wanted.family() == Address::Family::local ? "" : wanted.host());
    } catch (const std::system_error& error) {
      return on_dial_failed(error);
    } catch (const std::bad_alloc&) {
      return on_dial_failed(detail::system_failure(ENOMEM, "connect", to_string(peer)));
    }
    opened_at_ = core().now();
    stream_->open();
  }

  void on_dial_failed(const std::system_error& error) override {
    const KeepAlive keep_alive(*this);
    dialer_ = {};
    schedule_what_follows();
    report(error);
  }

  void on_stream_ended() noexcept override {
    const bool lasted = core().now() - opened_at_ >= options_.reset_after.get();
    if (lasted && stream_->state().announced()) backoff_.reset();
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

  std::vector<Address> addresses_;
  std::shared_ptr<SocketHook> socket_hook_;
  ClientOptions options_;
  detail::Backoff backoff_;
  Action afterwards_ = Action::none;  // What follows when the attempt or the connection ends.
  Action scheduled_ = Action::none;   // What we are in the ready queue for.
  Timer delay_timer_;
  detail::ImplPtr dialer_;
  Stream* stream_ = nullptr;
  TimePoint opened_at_;
};

ClientImpl& client(const detail::ImplPtr& impl) { return static_cast<ClientImpl&>(*impl); }

}  // namespace

Client::Client(Loop& loop, const Address& address, Handlers handlers,
               const ConnectionOptions& connection_options, const ClientOptions& client_options)
    : impl_(
          new ClientImpl(loop, address, std::move(handlers), connection_options, client_options)) {}

void Client::add_address(const Address& address) {
  if (impl_) client(impl_).add_address(address);
}

void Client::before_connect(Callback<void(int, const Address&)> callback) {
  if (impl_) client(impl_).set_socket_hook(std::move(callback));
}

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
