#include "sys/kernel.hpp"

#include <stdexcept>

namespace tickloop::detail {
namespace {

constinit thread_local Kernel* running_kernel = nullptr;

/// Makes `call` for each message until it fails, and gives the result as Linux does.
template <class Call>
int for_each_message(std::span<mmsghdr> messages, Call call) noexcept {
  int count = 0;
  for (mmsghdr& message : messages) {
    const ssize_t length = call(message.msg_hdr);
    if (length < 0) return count > 0 ? count : -1;
    message.msg_len = static_cast<unsigned>(length);
    ++count;
  }
  return count;
}

}  // namespace

constinit std::array<std::atomic<Kernel*>, Kernel::most_kernels> Kernel::kernels{};

Kernel* Kernel::running() noexcept { return running_kernel; }
Kernel::Running::Running(Kernel* kernel) noexcept
    : former_(std::exchange(running_kernel, kernel)) {}
Kernel::Running::~Running() { running_kernel = former_; }

Kernel::Kernel() : base_(first_descriptor) {
  // Going on from the last place keeps the search short.
  static constinit std::atomic<unsigned> next = 0;
  for (int tries = 0; tries < most_kernels; ++tries) {
    const unsigned place = next++ % most_kernels;
    Kernel* none = nullptr;
    if (!kernels[place].compare_exchange_strong(none, this)) continue;
    base_ += static_cast<int>(place) * descriptors_each;
    return;
  }
  throw std::length_error(fmt::format("a process can simulate at most {} hosts", most_kernels));
}

Kernel::~Kernel() {
  kernels[static_cast<std::size_t>(base_ - first_descriptor) / descriptors_each] = nullptr;
}

ssize_t Kernel::recvfrom(int fd, void* buffer, std::size_t size, int flags, sockaddr* from,
                         socklen_t* from_size) noexcept {
  iovec piece{buffer, size};
  msghdr message{};
  message.msg_name = from;
  message.msg_namelen = from != nullptr ? *from_size : 0;
  message.msg_iov = &piece;
  message.msg_iovlen = 1;
  const ssize_t result = recvmsg(fd, &message, flags);
  if (from != nullptr) *from_size = message.msg_namelen;
  return result;
}

ssize_t Kernel::sendto(int fd, const void* bytes, std::size_t size, const sockaddr* to,
                       socklen_t to_size) noexcept {
  iovec piece{const_cast<void*>(bytes), size};
  msghdr message{};
  message.msg_name = const_cast<sockaddr*>(to);
  message.msg_namelen = to_size;
  message.msg_iov = &piece;
  message.msg_iovlen = 1;
  return sendmsg(fd, &message);
}

int Kernel::recvmmsg(int fd, std::span<mmsghdr> messages, int flags) noexcept {
  return for_each_message(messages, [&](msghdr& each) { return recvmsg(fd, &each, flags); });
}

int Kernel::sendmmsg(int fd, std::span<mmsghdr> messages) noexcept {
  return for_each_message(messages, [&](const msghdr& each) { return sendmsg(fd, &each); });
}

}  // namespace tickloop::detail
