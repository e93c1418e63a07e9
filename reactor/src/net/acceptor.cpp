#include "net/acceptor.hpp"

#include <algorithm>
#include <array>

#include "loop/core.hpp"
#include "sys/errors.hpp"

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
    : core_(Core::of(loop)), impl_(impl), owner_(owner), retry_(loop, [this] { on_ready(); }) {}

void Acceptor::start(std::unique_ptr<BoundSocket> listener, bool inherited) {
  if (core_.loop() != nullptr) {
    watcher_ = Watcher(*core_.loop(), listener->fd(), Io::read, [this](Io) { admit_some(); });
  }
  if (inherited) listener->take_ownership();
  address_ = listener->address();
  listener_ = std::move(listener);
  backlog_predates_us_ = inherited;
}

int Acceptor::lend() noexcept {
  if (!listener_ || finishing_) return -1;
  lent_ = true;
  listener_->lend();
  return listener_->fd();
}

void Acceptor::finish() noexcept {
  if (finishing_) return;
  if (lent_ || core_.loop() == nullptr) return close();
  // After a fork, the backlog is for the processes that run the loop.
  if (core_->is_inherited() || (listener_ && !listener_->is_served_by(core_->poller().epoll())))
    return close();
  finishing_ = true;
  watcher_ = {};
  empty_backlog();
  on_room();
}

void Acceptor::close() noexcept {
  watcher_ = {};
  listener_.reset();
  for (Caller& caller : waiting_) {
    if (caller.socket.disown(core_->poller().epoll(), true)) caller.socket.end(true);
  }
  waiting_.clear();
  retry_.stop();
  unlink();
}

/// Returns an `errno` value, or zero.
int Acceptor::accept(Caller& caller) {
  const int error = listener_->accept(caller.socket, caller.peer);
  if (error == EAGAIN) backlog_predates_us_ = false;
  caller.has_our_options = !backlog_predates_us_;
  return error;
}

/// Closing a listener resets the callers in its backlog, so we accept them first. If we run out of
/// descriptors or memory the listener stays open, and `admit_one` goes on from there.
void Acceptor::empty_backlog() noexcept {
  constexpr int most = 1 << 16;  // Newcomers must not keep us here for ever.
  try {
    for (int count = 0; listener_ && count < most; ++count) {
      std::list<Caller> one(1);
      const int error = accept(one.front());
      if (error == EAGAIN) break;
      if (error != 0 && !concerns_one_connection(error)) return;
      if (error == 0) waiting_.splice(waiting_.end(), one);
    }
    listener_.reset();
  } catch (const std::bad_alloc&) {
    // The listener stays open.
  }
}

void Acceptor::admit_some() {
  constexpr int batch = 64;  // A rush of newcomers must leave time for everyone else.
  const HandleImpl::KeepAlive keep_alive(impl_);
  // Once we are finishing no event will bring us back, so we come back unasked.
  const Finally come_back([this] {
    if (finishing_ && owner_.has_room()) on_room();
    if (finishing_ && !has_callers()) owner_.on_last_caller();
  });
  // A handler may close us, or destroy the loop.
  for (int i = 0; i < batch && core_.loop() != nullptr && has_callers(); ++i) {
    if (!owner_.has_room()) return watcher_.set(Io::none);
    if (!admit_one()) return;
  }
}

/// False if there is no point in trying again now.
bool Acceptor::admit_one() {
  try {
    Caller caller;
    if (!waiting_.empty()) {
      caller = std::move(waiting_.front());
      waiting_.pop_front();
    } else if (const int error = accept(caller); error == EAGAIN) {
      if (finishing_) listener_.reset();
      return false;
    } else if (error != 0) {
      if (concerns_one_connection(error)) return true;
      throw system_failure(error, "accept4", to_string(address_));
    }
    owner_.add_connection(caller);
  } catch (const std::system_error& error) {
    pause_after(error);
    return false;
  } catch (const std::bad_alloc&) {
    pause_after(system_failure(ENOMEM, "accept4", to_string(address_)));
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
  if (has_callers() && core_.loop() != nullptr && !watcher_.interest() && !retry_.active()) {
    core_->schedule_for_next_turn(*this);
  }
}

/// Goes on after a pause.
void Acceptor::on_ready() {
  if (finishing_) return admit_some();
  const HandleImpl::KeepAlive keep_alive(impl_);
  try {
    watcher_.set(Io::read);
  } catch (const std::system_error& error) {
    pause_after(error);
  }
}

}  // namespace tickloop::detail
