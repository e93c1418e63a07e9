#include "net/dialer.hpp"

#include "base/errors.hpp"
#include "base/thread.hpp"
#include "net/socket_address.hpp"
#include "net/socket_setup.hpp"

namespace tickloop::detail {

Dialer::Dialer(Loop& loop, Address address, Duration timeout, Connected connected, Failed failed)
    : address_(std::move(address)),
      timeout_(timeout),
      connected_(std::move(connected)),
      failed_(std::move(failed)),
      self_(std::make_shared<Dialer*>(this)),
      timer_(loop, [this] { on_timer(); }) {}

/// Each stage starts with this, so if `bad_alloc` cuts one short, the timer still ends it.
void Dialer::set_timeout() {
  timer_.start(timeout_ == Duration::zero() ? Duration::max() : timeout_);
}

void Dialer::on_timer() {
  set_timeout();
  if (stage_ == Stage::resolving) {
    *self_ = nullptr;
    record_error(system_failure(ETIMEDOUT, "getaddrinfo", address_.host()));
  } else {
    record_error(ETIMEDOUT);
  }
  try_next();
}

void Dialer::start() {
  set_timeout();
  if (address_.family() != Address::Family::name || address_.host() == "localhost") {
    return on_lookup({address_.resolve(), {}});
  }
  // Detached, because getaddrinfo cannot be interrupted, and no destructor may wait for it.
  auto look_up = [address = address_, self = self_, mailbox = timer_.loop()->mailbox()] {
    try {
      Lookup lookup;
      try {
        lookup.addresses = address.resolve();
      } catch (const std::system_error& error) {
        lookup.error = error;
      }
      mailbox.post([self, lookup = std::move(lookup)]() mutable {
        if (*self != nullptr) (*self)->on_lookup(std::move(lookup));
      });
    } catch (const std::bad_alloc&) {
      // No way is left to tell the loop, whose timeout ends the attempt.
    }
  };
  try {
    start_quiet_thread(std::move(look_up)).detach();
    return;
  } catch (const std::system_error& error) {
    record_error(error);
  }
  try_next();
}

void Dialer::on_lookup(Lookup lookup) {
  if (lookup.error) record_error(*lookup.error);
  addresses_ = std::move(lookup.addresses);
  try_next();
}

void Dialer::try_next() {
  while (tried_ < addresses_.size()) {
    watcher_ = {};
    socket_ = {};
    stage_ = Stage::connecting;
    const Address& address = addresses_[tried_++];
    set_timeout();
    try {
      socket_ = open_socket(address, SOCK_STREAM);
      SocketAddress target(address);
      // EAGAIN, from a Unix socket whose backlog is full, means that nothing is in progress.
      if (::connect(socket_.get(), target.get(), target.size()) < 0 && errno != EINPROGRESS) {
        record_error(errno);
        continue;
      }
      watcher_ = Watcher(*timer_.loop(), socket_.get(), Io::write, [this](Io) { on_ready(); });
      return;
    } catch (const std::system_error& error) {
      record_error(error);
    }
  }
  const std::system_error error = *first_error_;
  const Failed failed = std::move(failed_);
  failed(error);
}

void Dialer::on_ready() {
  watcher_ = {};
  const Address address = addresses_[tried_ - 1];
  try {
    int error = 0;
    socklen_t size = sizeof(error);
    checked(::getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size), "getsockopt");
    // With nobody on a local port, the kernel may pick that very port for our end.
    if (error == 0 && is_connected_to_itself(socket_.get())) {
      reset_on_close(socket_.get());  // or TIME_WAIT would keep the real server from its port
      error = ECONNREFUSED;
    }
    if (error != 0) throw system_failure(error, "connect", to_string(address));
  } catch (const std::system_error& error) {
    record_error(error);
    return try_next();
  }
  const Connected connected = std::move(connected_);
  connected(std::move(socket_), address);
}

/// The first address is the best one, so its error says the most.
void Dialer::record_error(const std::system_error& error) {
  if (!first_error_) first_error_ = error;
}

void Dialer::record_error(int error) {
  record_error(system_failure(error, "connect", to_string(addresses_[tried_ - 1])));
}

}  // namespace tickloop::detail
