// The kernel's form of an address, and setting up sockets.
#pragma once

#include <sys/socket.h>
#include <sys/stat.h>

#include <string>
#include <tickloop/net/address.hpp>

#include "base/descriptor.hpp"
#include "base/fork.hpp"

namespace tickloop::detail {

class SocketAddress {
 public:
  /// Room for a system call to fill.
  SocketAddress() noexcept = default;
  /// Throws `std::invalid_argument` for a name or no address.
  explicit SocketAddress(const Address& address);

  static Address local_to(int fd);
  static Address peer_of(int fd);

  [[nodiscard]] sockaddr* get() noexcept { return reinterpret_cast<sockaddr*>(&storage_); }
  [[nodiscard]] socklen_t& size() noexcept { return size_; }
  [[nodiscard]] int domain() const noexcept { return storage_.ss_family; }
  [[nodiscard]] Address address() const;

 private:
  sockaddr_storage storage_{};
  socklen_t size_ = sizeof(storage_);
};

/// A non-blocking socket of `type`, for a numeric address.
Descriptor open_socket(const Address& address, int type);
void set_option(int fd, int level, int name, int value, const Address& subject);

bool is_connected_to_itself(int fd);
/// Makes `close` send a reset in place of a FIN.
void reset_on_close(int fd) noexcept;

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
