// The kernel's form of an address, and the look-up that gives a name's addresses.
#pragma once

#include <sys/socket.h>

#include <cstring>
#include <tickloop/net/address.hpp>

namespace tickloop::detail {

/// Throws `std::invalid_argument` if the address is empty.
void require_address(const Address& address);

class SocketAddress {
 public:
  /// Room for a system call to fill.
  SocketAddress() noexcept = default;
  /// Throws `std::invalid_argument` for a name or no address.
  explicit SocketAddress(const Address& address);

  /// From a `sockaddr_in` or the like.
  template <class Specific>
  static SocketAddress of(const Specific& address) noexcept {
    SocketAddress result;
    std::memcpy(&result.storage_, &address, sizeof(address));
    result.size_ = sizeof(address);
    return result;
  }
  /// As a `sockaddr_in` or the like.
  template <class Specific>
  [[nodiscard]] Specific as() const noexcept {
    Specific result{};
    std::memcpy(&result, &storage_, sizeof(result));
    return result;
  }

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

}  // namespace tickloop::detail
