// The seam between the library and a kernel that is not Linux: a simulated host's.
//
// A descriptor's number says whose it is. Simulated ones start at 2^30, where Linux has none, and
// their high bits name the host. So a connection needs no field to find its kernel, and a real one
// pays one comparison for each call. calls.hpp makes that comparison.
#pragma once

#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <span>
#include <string_view>
#include <tickloop/callback.hpp>
#include <tickloop/net/address.hpp>
#include <tickloop/time.hpp>
#include <vector>

#include "sys/registry.hpp"

namespace tickloop::detail {

class Kernel {
 public:
  static constexpr int first_descriptor = 1 << 30;
  static constexpr int descriptors_each = 1 << 16;
  static constexpr int most_kernels = first_descriptor / descriptors_each;

  /// The kernel that `fd` belongs to, or null for Linux.
  static Kernel* of(int fd) noexcept {
    if (fd < first_descriptor) [[likely]]
      return nullptr;
    return kernels[static_cast<std::size_t>(fd - first_descriptor) / descriptors_each];
  }
  /// A small number that tells `fd` from the other descriptors of its kernel.
  static std::size_t index_of(int fd) noexcept {
    return static_cast<std::size_t>(of(fd) == nullptr ? fd : fd % descriptors_each);
  }

  /// The kernel of the host whose code this thread is running, or null. It is only for resolving a
  /// name, which is given neither a loop nor a descriptor, and for refusing what would be real.
  static Kernel* running() noexcept;
  /// Sets that, for as long as it lives.
  class Running {
   public:
    explicit Running(Kernel* kernel) noexcept;
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running();

   private:
    Kernel* former_;
  };

  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  // These are the system calls of the same names. They fail with -1 and `errno`, and never wait.

  virtual int socket(int domain, int type) noexcept = 0;
  virtual int bind(int fd, const sockaddr* address, socklen_t size) noexcept = 0;
  virtual int listen(int fd, int backlog) noexcept = 0;
  virtual int accept(int fd, sockaddr* address, socklen_t* size) noexcept = 0;
  virtual int connect(int fd, const sockaddr* address, socklen_t size) noexcept = 0;
  virtual int shutdown(int fd, int how) noexcept = 0;
  virtual ssize_t recvmsg(int fd, msghdr* message, int flags) noexcept = 0;
  virtual ssize_t sendmsg(int fd, const msghdr* message) noexcept = 0;
  virtual int getsockname(int fd, sockaddr* address, socklen_t* size) noexcept = 0;
  virtual int getpeername(int fd, sockaddr* address, socklen_t* size) noexcept = 0;
  virtual int getsockopt(int fd, int level, int name, void* value, socklen_t* size) noexcept = 0;
  virtual int setsockopt(int fd, int level, int name, const void* value,
                         socklen_t size) noexcept = 0;
  virtual int ioctl(int fd, unsigned long request, int* value) noexcept = 0;
  virtual int close(int fd) noexcept = 0;
  /// Returns the descriptor's readiness, as the flags of an epoll event.
  virtual std::uint32_t poll(int fd) noexcept = 0;
  virtual int epoll_create() noexcept = 0;
  virtual int epoll_ctl(int fd, int operation, int target, const epoll_event* event) noexcept = 0;
  virtual int epoll_wait(int fd, std::span<epoll_event> events) noexcept = 0;
  virtual int eventfd() noexcept = 0;
  virtual int eventfd_write(int fd) noexcept = 0;
  virtual int timerfd_create(clockid_t clock) noexcept = 0;
  /// The deadline is absolute, and a step of the wall clock always cancels.
  virtual int timerfd_settime(int fd, TimePoint deadline) noexcept = 0;
  virtual int timerfd_read(int fd) noexcept = 0;
  /// The descriptor has an edge each time that the host gets the signal. While one is open, the
  /// signal's default action is not taken.
  virtual int signalfd(int number) noexcept = 0;
  // These four are made of `recvmsg` and `sendmsg`.
  [[gnu::cold]] ssize_t recvfrom(int fd, void* buffer, std::size_t size, int flags, sockaddr* from,
                                 socklen_t* from_size) noexcept;
  [[gnu::cold]] ssize_t sendto(int fd, const void* bytes, std::size_t size, const sockaddr* to,
                               socklen_t to_size) noexcept;
  [[gnu::cold]] int recvmmsg(int fd, std::span<mmsghdr> messages, int flags) noexcept;
  [[gnu::cold]] int sendmmsg(int fd, std::span<mmsghdr> messages) noexcept;

  // The rest stands in for whatever else would differ from one run to the next.

  [[nodiscard]] virtual const std::string& host_name() const noexcept = 0;
  /// The steady clock. The reference lasts as long as the kernel.
  [[nodiscard]] virtual const TimePoint& now() const noexcept = 0;
  [[nodiscard]] virtual TimePoint read_clock(clockid_t clock) const noexcept = 0;
  /// Until when the host was waiting for work. That is now, unless it has been stalled.
  [[nodiscard]] virtual TimePoint waited_until() const noexcept = 0;
  virtual std::uint64_t random() noexcept = 0;
  /// Empty if no host has the name.
  [[nodiscard]] virtual std::vector<Address> resolve(std::string_view name) const = 0;
  /// Does what another thread would have done: on this one, after a seeded delay, and only if the
  /// host has not gone down by then.
  virtual void run_later(Task task) = 0;
  /// The same, but after the tasks that were given to this call before.
  virtual void run_in_order(Task task) = 0;
  /// Whether this is the network's thread. If it is not, the network's run fails and says why.
  [[nodiscard]] virtual bool admits_this_thread() noexcept = 0;
  /// The socket is to carry TLS, whose bytes and sizes are never the same twice.
  virtual void mark_encrypted(int fd) noexcept = 0;
  /// What all the hosts of a network share.
  virtual Registry& shared() noexcept = 0;

 protected:
  /// Throws `std::length_error` if the process has too many.
  Kernel();
  ~Kernel();

  /// The lowest of this kernel's descriptors.
  [[nodiscard]] int base() const noexcept { return base_; }

 private:
  static std::array<std::atomic<Kernel*>, most_kernels> kernels;

  int base_;
};

}  // namespace tickloop::detail
