#include "sys/fork.hpp"

#include <pthread.h>

#include <cstdlib>
#include <limits>

namespace tickloop::detail {
namespace {

/// It is never destroyed, since a thread or a static object may use the library during exit.
union Registry {
  Registry() noexcept : state() {}
  ~Registry() {}  // NOLINT(modernize-use-equals-default): a default one would be deleted.

  struct {
    std::mutex mutex;
    IntrusiveList<ForkGuard> guards;
  } state;
};

auto& registry() noexcept {
  static Registry instance;
  return instance.state;
}

}  // namespace

void ForkGuard::install_handlers() noexcept {
  static constexpr auto for_each = [](auto call) {
    const auto& guards = registry().guards;
    for (ForkGuard* guard = guards.first(); guard != nullptr; guard = guards.after(*guard)) {
      call(guard->participant_);
    }
  };
  const auto prepare = [] {
    registry().mutex.lock();
    if (ForkDetector::epoch() < std::numeric_limits<std::uint16_t>::max()) ++ForkDetector::forks;
    for_each([](ForkParticipant& each) { each.before_fork(); });
  };
  const auto in_parent = [] {
    for_each([](ForkParticipant& each) { each.after_fork(false); });
    registry().mutex.unlock();
  };
  const auto in_child = [] {
    ++ForkDetector::generation;
    for_each([](ForkParticipant& each) { each.after_fork(true); });
    for_each([](ForkParticipant& each) { each.start_child(); });
    registry().mutex.unlock();
  };
  const auto exiting = [] {
    const std::lock_guard lock(registry().mutex);
    for_each([](ForkParticipant& each) { each.before_exit(); });
  };
  [[maybe_unused]] static const int for_forks = ::pthread_atfork(prepare, in_parent, in_child);
  [[maybe_unused]] static const int for_exit = std::atexit(exiting);
}

ForkDetector::ForkDetector() noexcept : generation_(generation) { ForkGuard::install_handlers(); }

ForkGuard::ForkGuard(ForkParticipant& participant) noexcept : participant_(participant) {
  install_handlers();
  const std::lock_guard lock(registry().mutex);
  registry().guards.push_back(*this);
}

ForkGuard::~ForkGuard() {
  const std::lock_guard lock(registry().mutex);
  unlink();
}

}  // namespace tickloop::detail
