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

Dialer::Dialer(Core& core, const std::vector<Address>& addresses, Suspects suspects,
               const ClientOptions& options, Owner& owner)
    : core_(core),
      options_(options),
      owner_(&owner),
      suspects_(std::move(suspects)),
      next_timer_(*core.loop(), [this] { core_->schedule(*this); }) {
  for (const Address& address : addresses) candidates_.push_back({address, address});
  put_suspects_last();
  core.schedule(*this);
}

void Dialer::on_release() noexcept {
  owner_ = nullptr;
  drop_trials();
}

void Dialer::drop_trials() noexcept {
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
  if (candidates_.empty()) {
    return owner_->on_dial_failed(core_->errors().describe(
        [this] { return error_ ? *error_ : system_failure(ECANCELED, "connect"); }));
  }
  try {
    if (holds_suspect_back()) return;
    trials_.emplace_back();
  } catch (const std::bad_alloc&) {
    return core_->schedule_retry(*this);
  }
  const auto trial = std::prev(trials_.end());
  trial->candidate = std::move(candidates_.front());
  trial->rank = ++started_;
  last_start_ = core_->now();
  candidates_.pop_front();
  advance(trial, [&] { start(trial); });
}

/// Takes a trial one step on. A system error or a lack of memory ends that trial alone. Any other
/// exception does too, and then leaves the loop.
template <class Action>
void Dialer::advance(TrialRef trial, Action action) {
  const KeepAlive keep_alive(*this);
  try {
    action();
  } catch (const std::system_error& error) {
    if (owner_ != nullptr) end_trial(trial, error);
  } catch (const std::bad_alloc&) {
    if (owner_ != nullptr) end_trial(trial, core_->errors().no_memory());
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
  StreamSocket socket(core_->kernel(), address);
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
  put_suspects_last();
  end_trial(trial, result.error);
}

void Dialer::put_suspects_last() {
  for (const Address& suspect : suspects_.addresses) {
    auto next = candidates_.begin();
    for (std::size_t left = candidates_.size(); left > 0; --left) {
      if (next->address == suspect) {
        std::rotate(next, next + 1, candidates_.end());
      } else {
        ++next;
      }
    }
  }
}

/// If the next candidate is a suspect that must wait, this starts the timer for it.
bool Dialer::holds_suspect_back() {
  const auto& suspects = suspects_.addresses;
  if (trials_.empty() ||
      std::find(suspects.begin(), suspects.end(), candidates_.front().address) == suspects.end())
    return false;
  const TimePoint start =
      later_by(last_start_, std::chrono::milliseconds(250 << suspects_.failures));
  if (core_->now() >= start) return false;
  next_timer_.start_at(start);
  return true;
}

void Dialer::connect(TrialRef trial) {
  const Address& address = trial->candidate.address;
  const int error = trial->socket.connect(address);
  if (error == 0 || error == EINPROGRESS) {
    trial->watcher = SoleWatcher(*core_.loop(), trial->socket.fd(), Io::write,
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
    put_back_others(trial);
    socket = std::move(trial->socket);
  });
  if (socket.fd() < 0) return;
  drop_trials();
  owner_->on_connected(std::move(socket), candidate.address, candidate.wanted);
}

/// The trials that lose a race have not failed, so they start again if the winner does.
void Dialer::put_back_others(TrialRef winner) {
  for (auto trial = trials_.end(); trial != trials_.begin();) {
    if (--trial != winner) candidates_.push_front(trial->candidate);
  }
}

void Dialer::note_error(const std::system_error& error, std::size_t rank) noexcept {
  if (error_ && rank >= error_rank_) return;
  error_ = error;
  error_rank_ = rank;
}

void Dialer::end_trial(TrialRef trial, const std::optional<std::system_error>& error) noexcept {
  if (error) note_error(*error, trial->rank);
  trial->socket.end(false);
  trials_.erase(trial);
  if (core_.loop() != nullptr) core_->schedule(*this);
}

}  // namespace tickloop::detail
