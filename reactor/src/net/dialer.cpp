#include "net/dialer.hpp"

#include <algorithm>

#include "sys/errors.hpp"

namespace tickloop::detail {
namespace {

/// Reorders a name's addresses so that IPv6 and IPv4 take turns, beginning with the best address.
std::vector<Address> alternate_families(std::vector<Address> addresses) {
  for (auto next = addresses.begin(); next != addresses.end() && ++next != addresses.end();) {
    const auto other = std::find_if(next, addresses.end(), [&](const Address& address) {
      return address.family() != next[-1].family();
    });
    if (other == addresses.end()) break;
    std::rotate(next, other, other + 1);
  }
  return addresses;
}

std::system_error connect_failure(int error, const Address& address) {
  if (address.family() == Address::Family::name) {
    return system_failure(error, "getaddrinfo", address.host());
  }
  return system_failure(error, "connect", to_string(address));
}

}  // namespace

void Dialer::check(const ClientOptions& options) {
  not_negative(options.connect_timeout, "connect_timeout");
  not_negative(options.attempt_delay, "attempt_delay");
}

Dialer::Dialer(Core& core, const std::vector<Address>& addresses, const ClientOptions& options,
               Owner& owner)
    : core_(core),
      options_(options),
      owner_(&owner),
      next_timer_(*core.loop(), [this] { core_->schedule(*this); }) {
  for (const Address& address : addresses) candidates_.push_back({address, address});
  core.schedule(*this);
}

void Dialer::on_release() noexcept {
  owner_ = nullptr;
  unlink();
  next_timer_.stop();
  for (Trial& trial : trials_) {
    if (trial.socket.disown(core_->poller().epoll(), false)) trial.socket.end(false);
  }
  trials_.clear();
}

/// Starts the next candidate, or gives up if every one has failed.
void Dialer::on_ready() {
  const KeepAlive keep_alive(*this);
  if (candidates_.empty() && !trials_.empty()) return;
  core_->schedule_for_next_turn(*this);  // We try again if the next lines run out of memory.
  if (candidates_.empty()) {
    return owner_->on_dial_failed(error_ ? *error_ : system_failure(ECANCELED, "connect"));
  }
  const auto trial = trials_.emplace(trials_.end());
  unlink();
  trial->candidate = std::move(candidates_.front());
  trial->rank = started_++;
  candidates_.pop_front();
  advance(trial, [&] { start(trial); });
}

/// Takes a trial one step on. A system error ends that trial alone. Any other exception does too,
/// and then leaves the loop.
template <class Action>
void Dialer::advance(TrialRef trial, Action action) {
  const KeepAlive keep_alive(*this);
  try {
    action();
  } catch (const std::system_error& error) {
    if (owner_ != nullptr) end_trial(trial, error);
  } catch (...) {
    if (owner_ != nullptr) end_trial(trial, std::nullopt);
    throw;
  }
}

void Dialer::start(TrialRef trial) {
  const Address address = trial->candidate.address;
  if (!candidates_.empty()) next_timer_.start(options_.attempt_delay);

  if (address.family() == Address::Family::name) {
    trial->lookup.emplace(*core_.get(), address, [this, trial](const Resolution& result) {
      advance(trial, [&] { on_resolved(trial, result); });
    });
    return start_timeout(trial);
  }
  StreamSocket socket(address);
  owner_->prepare_socket(socket.fd(), address);
  if (owner_ == nullptr || core_.loop() == nullptr) return;
  trial->socket = std::move(socket);
  start_timeout(trial);
  connect(trial);
}

void Dialer::start_timeout(TrialRef trial) {
  if (options_.connect_timeout == AnyDuration()) return;
  trial->timeout.start(*core_.loop(), options_.connect_timeout, [this, trial] {
    advance(trial, [&] { throw connect_failure(ETIMEDOUT, trial->candidate.address); });
  });
}

void Dialer::on_resolved(TrialRef trial, const Resolution& result) {
  auto position = candidates_.begin();
  for (const Address& address : alternate_families(result.addresses)) {
    position = candidates_.insert(position, {address, trial->candidate.wanted}) + 1;
  }
  end_trial(trial, result.error);
}

void Dialer::connect(TrialRef trial) {
  const Address& address = trial->candidate.address;
  const int error = trial->socket.connect(address);
  if (error == 0 || error == EINPROGRESS) {
    trial->watcher = Watcher(*core_.loop(), trial->socket.fd(), Io::write,
                             [this, trial](Io) { on_writable(trial); });
  } else if (error == EAGAIN && address.family() == Address::Family::local) {
    // The listener's backlog is full. Nothing is in progress, and no event will tell us of room.
    trial->retry = Timer(*core_.loop(), [this, trial] { advance(trial, [&] { connect(trial); }); });
    trial->retry.start(trial->retry_delay);
    trial->retry_delay = std::min<Duration>(2 * trial->retry_delay, std::chrono::milliseconds(50));
  } else {
    throw connect_failure(error, address);
  }
}

void Dialer::on_writable(TrialRef trial) {
  const KeepAlive keep_alive(*this);
  const Candidate candidate = trial->candidate;
  StreamSocket socket;
  advance(trial, [&] {
    trial->watcher = {};
    const int error = trial->socket.finish_connect();
    if (error != 0) throw connect_failure(error, candidate.address);
    socket = std::move(trial->socket);
  });
  if (socket.fd() >= 0)
    owner_->on_connected(std::move(socket), candidate.address, candidate.wanted);
}

void Dialer::end_trial(TrialRef trial, const std::optional<std::system_error>& error) noexcept {
  if (error && (!error_ || trial->rank < error_rank_)) {
    error_ = error;
    error_rank_ = trial->rank;
  }
  trial->socket.end(false);
  trials_.erase(trial);
  if (core_.loop() != nullptr) core_->schedule(*this);
}

}  // namespace tickloop::detail
