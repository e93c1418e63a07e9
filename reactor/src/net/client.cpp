#include <random>
#include <tickloop/net/client.hpp>

#include "base/descriptor.hpp"
#include "base/errors.hpp"
#include "net/dialer.hpp"
#include "net/hub.hpp"

namespace tickloop {
namespace {

using detail::Descriptor;
using detail::Stream;

class ClientHub final : public detail::Hub {
 public:
  ClientHub(Loop& loop, Address address, Handlers handlers,
            const ConnectionOptions& connection_options, const ClientOptions& options)
      : Hub(std::move(handlers), connection_options, false),
        address_(std::move(address)),
        options_(options),
        delay_(detail::positive(options.first_delay, "first_delay")),
        random_(seed()),
        timer_(loop, [this] { dial(); }) {
    if (address_ == Address()) throw std::invalid_argument("the address is empty");
    detail::not_negative(options.connect_timeout, "connect_timeout");
    detail::positive(options.max_delay, "max_delay");
    detail::not_negative(options.reset_after, "reset_after");
  }

  void connect() {
    if (stream_ != nullptr) {
      if (stream_->closing()) next_ = Next::connect;
    } else if (!dialer_ && !timer_.active()) {
      start_afresh();
    }
  }

  void close() noexcept {
    next_ = Next::rest;
    timer_.stop();
    dialer_.reset();
    if (stream_ != nullptr) stream_->close();
  }

  [[nodiscard]] Connection* connection() const noexcept { return stream_; }

 private:
  /// What follows when the attempt or the connection ends.
  enum class Next : std::uint8_t { rest, back_off, connect };

  /// Clients differ even if they start in one nanosecond, and no system call can fail.
  [[nodiscard]] std::uint_fast32_t seed() const {
    const auto ticks = std::chrono::steady_clock::now().time_since_epoch().count();
    std::seed_seq sequence{static_cast<std::uintptr_t>(ticks),
                           reinterpret_cast<std::uintptr_t>(this),
                           static_cast<std::uintptr_t>(::getpid())};
    return std::minstd_rand(sequence)();
  }

  void start_afresh() {
    timer_.start(Duration::zero());
    next_ = options_.reconnect ? Next::back_off : Next::rest;
    delay_ = options_.first_delay;
  }

  void dial() {
    timer_.start(delay_);  // stays if the next line throws
    dialer_ = std::make_unique<detail::Dialer>(
        *timer_.loop(), address_, options_.connect_timeout,
        [this](Descriptor socket, const Address& peer) { connected(std::move(socket), peer); },
        [this](const std::system_error& error) { failed(error); });
    timer_.stop();
  }

  void connected(Descriptor socket, const Address& peer) {
    const Guard guard(*this);
    try {
      set_no_delay(socket.get(), peer);
      stream_ = &add_stream(*timer_.loop(), socket.get(), peer);
    } catch (const std::system_error& error) {
      return failed(error);
    } catch (const std::bad_alloc&) {
      return failed(detail::system_failure(ENOMEM, "connect", to_string(peer)));
    }
    socket.release();
    dialer_.reset();
    opened_at_ = timer_.loop()->now();
    stream_->open();
  }

  void failed(const std::system_error& error) {
    const Guard guard(*this);
    dialer_.reset();
    go_on();
    report(error);
  }

  void stream_ending() override {
    if (timer_.loop()->now() - opened_at_ >= options_.reset_after.get())
      delay_ = options_.first_delay;
    go_on();
    stream_ = nullptr;
  }

  void go_on() {
    if (next_ == Next::connect) return start_afresh();
    if (next_ == Next::rest) return;
    const Duration limit = options_.max_delay;
    delay_ = std::min(delay_, limit);
    std::uniform_int_distribution<Duration::rep> jitter(delay_.count() - delay_.count() / 2,
                                                        delay_.count());
    timer_.start(Duration(jitter(random_)));
    delay_ += std::min(delay_, limit - delay_);
  }

  void close_sockets() noexcept override {
    timer_ = {};
    dialer_.reset();
    stream_ = nullptr;
    Hub::close_sockets();
  }

  Address address_;
  ClientOptions options_;
  Duration delay_;
  std::minstd_rand random_;
  Next next_ = Next::rest;
  Timer timer_;  // starts the next attempt
  std::unique_ptr<detail::Dialer> dialer_;
  Stream* stream_ = nullptr;
  TimePoint opened_at_;
};

ClientHub& client(const detail::LifelinePtr& hub) { return static_cast<ClientHub&>(*hub); }

}  // namespace

Client::Client(Loop& loop, const Address& address, Handlers handlers,
               const ConnectionOptions& connection_options, const ClientOptions& client_options)
    : hub_(new ClientHub(loop, address, std::move(handlers), connection_options, client_options)) {}

void Client::connect() {
  if (hub_) client(hub_).connect();
}

void Client::close() noexcept {
  if (hub_) client(hub_).close();
}

Connection* Client::connection() const noexcept {
  return hub_ ? client(hub_).connection() : nullptr;
}

}  // namespace tickloop
