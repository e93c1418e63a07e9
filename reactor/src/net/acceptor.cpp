#include "net/acceptor.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "loop/core.hpp"
#include "sys/errors.hpp"

namespace tickloop::detail {
namespace {

/// The errors of a connection that died in the backlog. The listener itself is well.
bool concerns_one_connection(int error) {
  constexpr std::array errors{ECONNABORTED, EINTR,      EPERM,       ETIMEDOUT,
                              ENETDOWN,     EPROTO,     ENOPROTOOPT, ENONET,
                              EHOSTUNREACH, EOPNOTSUPP, EHOSTDOWN,   ENETUNREACH};
  return std::find(errors.begin(), errors.end(), error) != errors.end();
}

}  // namespace

Acceptor::Acceptor(Loop& loop, HandleImpl& impl, Owner& owner)
    : core_(Core::of(loop)), impl_(impl), owner_(owner) {}

void Acceptor::start(std::unique_ptr<BoundSocket> listener, bool inherited) {
  if (core_.loop() != nullptr) {
    watcher_ = SoleWatcher(*core_.loop(), listener->fd(), Io::read, [this](Io) { admit_some(); });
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
  unlink();
}

/// Returns an `errno` value, or zero.
int Acceptor::accept(Caller& caller) {
  const int error = listener_->accept(caller.socket, caller.peer);
  // With no descriptor left, the call fails whether or not anyone is waiting.
  if (finishing_ && error != 0 && !concerns_one_connection(error) && listener_->backlog() == 0)
    return EAGAIN;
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
    if (listener_->backlog() == 0) listener_.reset();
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
    if (i > 0 && i < 8 && is_known_empty()) return;
    if (!admit_one()) return;
  }
}

/// Linux makes a socket before it looks at the backlog, so an `accept` that finds nobody costs nine
/// times what this does. In a rush it is rare, so we ask only after each of the first few callers.
bool Acceptor::is_known_empty() const noexcept {
  // In these two cases, `accept` has more to do once it has found the backlog empty.
  return !finishing_ && !backlog_predates_us_ && !is_readable(listener_->fd());
}

/// If the step runs out of descriptors or memory, we report that and return false. The listener
/// stays ready, so we stop watching it for a while, or we would spin.
template <class Step>
bool Acceptor::pause_unless(Step step) {
  std::optional<std::system_error> failure;
  try {
    step();
    return true;
  } catch (const std::system_error& error) {
    failure = error;
  } catch (const std::bad_alloc&) {
    failure = core_->errors().describe(
        [this] { return system_failure(ENOMEM, "accept4", to_string(address_)); });
  }
  core_->schedule_retry(*this);
  watcher_.set(Io::none);
  owner_.on_accept_error(*failure);
  return false;
}

/// False if there is no point in trying again now.
bool Acceptor::admit_one() {
  int error = 0;
  const bool went_well = pause_unless([&] {
    Caller caller;
    const Finally reset_if_not_taken([&] {
      if (caller.socket.fd() >= 0) caller.socket.end(true);
    });
    if (waiting_.empty()) {
      error = accept(caller);
    } else {
      caller = std::move(waiting_.front());
      waiting_.pop_front();
    }
    if (error == 0) return owner_.add_connection(caller);
    if (error != EAGAIN && !concerns_one_connection(error))
      throw system_failure(error, "accept4", to_string(address_));
  });
  if (!went_well) return false;
  if (error == EAGAIN && finishing_) listener_.reset();
  if (error == 0) owner_.on_accept();
  return error != EAGAIN;
}

void Acceptor::on_room() noexcept {
  if (has_callers() && core_.loop() != nullptr && !watcher_.interest()) {
    core_->schedule_for_next_turn(*this);
  }
}

/// Goes on after a pause.
void Acceptor::on_ready() {
  if (finishing_) return admit_some();
  const HandleImpl::KeepAlive keep_alive(impl_);
  pause_unless([this] { watcher_.set(Io::read); });
}

}  // namespace tickloop::detail
