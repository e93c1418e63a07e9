#include "net/acceptor.hpp"

#include <algorithm>
#include <array>

#include "base/errors.hpp"
#include "core/core.hpp"
#include "net/socket_address.hpp"

namespace tickloop::detail {
namespace {

constexpr std::chrono::milliseconds retry_delay{100};

/// The errors of a connection that died in the backlog. The listener itself is well.
bool concerns_one_connection(int error) {
  constexpr std::array errors{ECONNABORTED, EINTR,      EPERM,       ETIMEDOUT,
                              ENETDOWN,     EPROTO,     ENOPROTOOPT, ENONET,
                              EHOSTUNREACH, EOPNOTSUPP, EHOSTDOWN,   ENETUNREACH};
  return std::find(errors.begin(), errors.end(), error) != errors.end();
}

}  // namespace

Acceptor::Acceptor(Loop& loop, HandleImpl& impl, Owner& owner)
    : impl_(impl), owner_(owner), retry_(loop, [this] { on_ready(); }) {}

void Acceptor::start(std::unique_ptr<BoundSocket> listener) {
  if (retry_.loop() == nullptr) return;
  watcher_ = Watcher(*retry_.loop(), listener->fd(), Io::read, [this](Io) { accept_some(); });
  listener_ = std::move(listener);
}

void Acceptor::close() noexcept {
  watcher_ = {};
  listener_.reset();
  retry_.stop();
  unlink();
}

void Acceptor::accept_some() {
  constexpr int batch = 64;  // A rush of newcomers must leave time for everyone else.
  const HandleImpl::KeepAlive keep_alive(impl_);
  // The interest is gone once we have paused, or a handler has closed us or destroyed the loop.
  for (int i = 0; i < batch && watcher_.interest(); ++i) {
    if (!owner_.has_room()) return watcher_.set(Io::none);
    if (!accept_one()) return;
  }
}

/// False if there is no point in trying again now.
bool Acceptor::accept_one() {
  try {
    SocketAddress peer;
    Descriptor socket(
        ::accept4(listener_->fd(), peer.get(), &peer.size(), SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      const int error = errno;
      if (error == EAGAIN || concerns_one_connection(error)) return error != EAGAIN;
      throw system_failure(error, "accept4", to_string(listener_->address()));
    }
    owner_.add_connection(socket, peer.address());
  } catch (const std::system_error& error) {
    pause_after(error);
    return false;
  } catch (const std::bad_alloc&) {
    pause_after(system_failure(ENOMEM, "accept4", to_string(listener_->address())));
    return false;
  }
  owner_.on_accept();
  return true;
}

/// We are out of descriptors or memory. The listener stays ready, so watching it would spin.
void Acceptor::pause_after(const std::system_error& error) {
  retry_.start(retry_delay);
  watcher_.set(Io::none);
  owner_.on_accept_error(error);
}

void Acceptor::on_room() noexcept {
  if (watcher_.loop() != nullptr && !watcher_.interest() && !retry_.active()) {
    Core::of(*watcher_.loop()).schedule(*this);
  }
}

/// Watches the listener again.
void Acceptor::on_ready() {
  const HandleImpl::KeepAlive keep_alive(impl_);
  try {
    watcher_.set(Io::read);
  } catch (const std::system_error& error) {
    pause_after(error);
  }
}

}  // namespace tickloop::detail
