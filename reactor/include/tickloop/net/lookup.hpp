// Resolves a name without blocking the loop.
//
//   Lookup lookup(loop, "example.com:53",
//                 [](std::vector<Address> found, std::error_code error) { ... });
#pragma once

#include <system_error>
#include <tickloop/loop.hpp>
#include <tickloop/net/address.hpp>
#include <vector>

namespace tickloop {

/// Look-ups of one name share one call of getaddrinfo, with each other and with clients. A process
/// makes at most 16 calls at once, and further names wait. Destroying a look-up cancels it, and
/// never blocks; for a timeout, destroy it from a timer. It moves and does not copy. Loop thread
/// only.
class Lookup {
 public:
  /// An inert look-up, as one is after a move.
  Lookup() noexcept = default;
  /// Runs `callback` once, from the loop, with the numeric addresses, best first, or with an error.
  /// They have the port of `address`, and an address that is no name gives just itself. Throws
  /// `std::invalid_argument` if the address or the callback is empty, and `std::bad_alloc`.
  [[nodiscard]] Lookup(Loop& loop, const Address& address,
                       Callback<void(std::vector<Address>, std::error_code)> callback);

 private:
  detail::ImplPtr impl_;
};

}  // namespace tickloop
