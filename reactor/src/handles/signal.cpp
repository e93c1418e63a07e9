// Each watched signal has one eventfd for the process, which its handler writes. Each `Signal`
// watches a duplicate of that eventfd, edge-triggered, so the handler needs no list of loops.
#include <fcntl.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <mutex>
#include <tickloop/signal.hpp>

#include "base/descriptor.hpp"
#include "base/errors.hpp"
#include "base/finally.hpp"
#include "base/fork.hpp"
#include "core/core.hpp"

namespace tickloop {
namespace {

using detail::checked;
using detail::Descriptor;

struct Channel {
  std::atomic<int> fd = -1;
  std::atomic<unsigned> deliveries = 0;
  std::atomic<unsigned> handlers_running = 0;
  std::size_t subscribers = 0;  // this and the next are under the mutex
  struct sigaction former {};
};

// Signal actions belong to the process, so this has to be global.
constinit std::mutex channels_mutex;
constinit std::array<Channel, NSIG> channels;

void on_signal(int number) {
  const int saved_errno = errno;
  Channel& channel = channels[static_cast<std::size_t>(number)];
  ++channel.handlers_running;
  ++channel.deliveries;
  if (const int fd = channel.fd; fd >= 0) ::eventfd_write(fd, 1);
  --channel.handlers_running;
  errno = saved_errno;
}

class Subscription {
 public:
  explicit Subscription(int number) : number_(number) {
    const std::string subject = fmt::format("signal {}", number);
    if (number <= 0 || number >= NSIG) throw detail::system_failure(EINVAL, "sigaction", subject);
    const std::lock_guard lock(channels_mutex);
    seen_ = channel().deliveries;
    const bool first = channel().subscribers == 0;
    if (first) channel().fd = checked(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "eventfd", subject);
    const detail::Finally undo([&] {
      if (channel().subscribers == 0) ::close(channel().fd.exchange(-1));
    });
    fd_ = Descriptor(checked(::fcntl(channel().fd, F_DUPFD_CLOEXEC, 0), "fcntl", subject));
    if (first) {
      struct sigaction action {};
      action.sa_handler = on_signal;
      action.sa_flags = SA_RESTART;
      checked(::sigaction(number, &action, &channel().former), "sigaction", subject);
    }
    ++channel().subscribers;
  }
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;

  ~Subscription() {
    // In a forked child, a thread that held the mutex or was in the handler will never finish.
    const bool forked = fork_.forked();
    const auto lock = forked ? std::unique_lock(channels_mutex, std::try_to_lock)
                             : std::unique_lock(channels_mutex);
    if (!lock || --channel().subscribers > 0) return;
    ::sigaction(number_, &channel().former, nullptr);
    const Descriptor original(channel().fd.exchange(-1));
    while (!forked && channel().handlers_running > 0) std::this_thread::yield();
  }

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }

  /// The eventfd is also ready for signals from before we came, and for a forked child's.
  bool take_delivery() noexcept {
    const unsigned deliveries = channel().deliveries;
    return std::exchange(seen_, deliveries) != deliveries;
  }

 private:
  [[nodiscard]] Channel& channel() const noexcept {
    return channels[static_cast<std::size_t>(number_)];
  }

  int number_;
  unsigned seen_ = 0;
  Descriptor fd_;
  detail::ForkDetector fork_;
};

}  // namespace

Signal::Signal(Loop& loop, int number, Task callback) {
  detail::require_callback(callback);
  detail::Core& core = detail::Core::of(loop);
  if (core.loop() == nullptr) return;
  auto subscription = std::make_unique<Subscription>(number);
  const int fd = subscription->fd();
  // The loop owns the subscription through this lambda, so it ends with the loop at the latest.
  core.poller().add(fd, Io::read, detail::Poller::Trigger::edge,
                    [subscription = std::move(subscription), callback = std::move(callback)](Io) {
                      if (subscription->take_delivery()) callback();
                    });
  watch_ = {core, detail::Registration::Kind::watch, fd};
}

}  // namespace tickloop
