#include "common/listen.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <stdexcept>
#include <tickloop/loop_group.hpp>

namespace example {
namespace {

constexpr const char* address_and_descriptor = "give either --listen or --listen-fd, not both";

/// Why a server cannot use this descriptor, or nothing if it can.
std::string_view listener_fault(int fd) {
  int value = 0;
  socklen_t size = sizeof(value);
  if (::getsockopt(fd, SOL_SOCKET, SO_TYPE, &value, &size) < 0) {
    return errno == EBADF ? "is not open" : "is not a socket";
  }
  if (value != SOCK_STREAM) return "is not a stream socket";
  const bool listening = ::getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &value, &size) == 0 && value;
  return listening ? "" : "is not listening";
}

}  // namespace

void Listen::set_address(tickloop::Address address) {
  if (fd_) throw std::invalid_argument(address_and_descriptor);
  address_ = std::move(address);
  address_given_ = true;
}

void Listen::inherit(int fd) {
  if (address_given_) throw std::invalid_argument(address_and_descriptor);
  if (const std::string_view fault = listener_fault(fd); !fault.empty()) {
    throw std::invalid_argument(fmt::format("descriptor {} {}", fd, fault));
  }
  fd_ = fd;
}

void Listen::share() {
  shared_ = true;
  if (!fd_) address_ = tickloop::unused_address(address_);
}

tickloop::Server Listen::serve(tickloop::Loop& loop, tickloop::Handlers handlers,
                               const tickloop::ConnectionOptions& connection_options,
                               tickloop::ServerOptions server_options) {
  if (!fd_) {
    server_options.reuse_port = server_options.reuse_port || shared_;
    return {loop, address_, std::move(handlers), connection_options, server_options};
  }
  // Each server closes its descriptor, so all but the first get a duplicate.
  const int fd = std::exchange(fd_taken_, true) ? ::fcntl(*fd_, F_DUPFD_CLOEXEC, 0) : *fd_;
  if (fd < 0) throw std::system_error(errno, std::generic_category(), "cannot share the listener");
  try {
    return tickloop::Server::from_listener(loop, fd, std::move(handlers), connection_options,
                                           server_options);
  } catch (...) {
    ::close(fd);
    throw;
  }
}

}  // namespace example
