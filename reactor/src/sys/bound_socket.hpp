// A socket that is bound to an address: a listener, or a datagram socket.
#pragma once

#include <optional>
#include <tickloop/net/address.hpp>

#include "sys/descriptor.hpp"
#include "sys/socket_file.hpp"

namespace tickloop::detail {

struct BindOptions {
  bool reuse_port = false;
  bool ipv6_only = false;
  bool remove_stale = false;
  unsigned file_mode = 0;
};

/// If it has a file, the last process to close the socket removes that.
class BoundSocket {
 public:
  BoundSocket(const Address& wanted, int type, const BindOptions& options);
  /// For a stream socket that someone else has bound. It is theirs until `take_ownership`.
  explicit BoundSocket(int fd);

  void take_ownership() noexcept { owned_ = Descriptor(fd_); }
  /// Another process may be given the socket.
  void mark_shared() noexcept {
    if (file_) file_->mark_shared();
  }

  [[nodiscard]] int fd() const noexcept { return fd_; }
  /// With the real port, if the kernel chose it.
  [[nodiscard]] const Address& address() const noexcept { return address_; }

 private:
  [[nodiscard]] bool has_file() const;

  Address address_;
  std::optional<SocketFile> file_;  // It comes before the descriptor, so it is destroyed after it.
  Descriptor owned_;
  int fd_ = -1;
};

}  // namespace tickloop::detail
