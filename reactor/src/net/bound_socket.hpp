// A socket that is bound to an address: a listener, or a datagram socket.
#pragma once

#include <sys/stat.h>

#include <string>
#include <tickloop/net/address.hpp>

#include "base/descriptor.hpp"
#include "base/fork.hpp"

namespace tickloop::detail {

struct BindOptions {
  bool reuse_port;
  bool ipv6_only;
  bool remove_stale;
};

/// A bound socket. If binding made a file, the destructor removes it.
class BoundSocket {
 public:
  BoundSocket(const Address& wanted, int type, const BindOptions& options);
  BoundSocket(const BoundSocket&) = delete;
  BoundSocket& operator=(const BoundSocket&) = delete;
  ~BoundSocket();

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }
  /// With the real port, if the kernel chose it.
  [[nodiscard]] const Address& address() const noexcept { return address_; }

 private:
  Descriptor fd_;
  Address address_;
  std::string path_;
  struct stat file_ {};
  ForkDetector fork_;
};

}  // namespace tickloop::detail
