#include "net/dialer.hpp"

#include "base/errors.hpp"
#include "base/thread.hpp"
#include "net/socket.hpp"

namespace tickloop::detail {

Dialer::Dialer(Loop& loop, Address address, Duration timeout, Connected connected, Failed failed)
    : address_(std::move(address)),
      timeout_(timeout),
      connected_(std::move(connected)),
      failed_(std::move(failed)),
      self_(std::make_shared<Dialer*>(this)),
      timer_(loop, [this] { on_timer(); }) {
  timer_.start_at(loop.now());
}

/// Each stage starts with this, so if `bad_alloc` cuts one short, the timer still ends it.
void Dialer::set_timeout() {
  timer_.start(timeout_ == Duration::zero() ? Duration::max() : timeout_);
}

void Dialer::on_timer() {
  set_timeout();
  if (stage_ == Stage::waiting) return start_lookup();
  if (stage_ == Stage::resolving) {
    *self_ = nullptr;
    note(system_failure(ETIMEDOUT, "getaddrinfo", address_.host()));
  } else {
    note(ETIMEDOUT);
  }
  try_next();
}

void Dialer::start_lookup() {
  stage_ = Stage::resolving;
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
    note(error);
  }
  try_next();
}

void Dialer::on_lookup(Lookup lookup) {
  if (lookup.error) note(*lookup.error);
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
        note(errno);
        continue;
      }
      watcher_ = Watcher(*timer_.loop(), socket_.get(), Io::write, [this](Io) { on_ready(); });
      return;
    } catch (const std::system_error& error) {
      note(error);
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
    note(error);
    return try_next();
  }
  const Connected connected = std::move(connected_);
  connected(std::move(socket_), address);
}

/// The first address is the best one, so its error says the most.
void Dialer::note(const std::system_error& error) {
  if (!first_error_) first_error_ = error;
}

void Dialer::note(int error) {
  note(system_failure(error, "connect", to_string(addresses_[tried_ - 1])));
}

}  // namespace tickloop::detail
