// Making connections of descriptors that the program has opened or inherited.
#pragma once

#include "stream/connection_set.hpp"

namespace tickloop::detail {

/// Throws `std::logic_error` if the loop or the descriptor is a simulated host's. Such a descriptor
/// always belongs to one of the library's handles, and cannot be duplicated.
void refuse_if_simulated(const Core& core, int fd, std::string_view call);

// The two calls that adopt throw what `Server::adopt` does, and have then taken nothing. `on_open`
// follows from the ready queue.

/// Takes over a connected stream socket, under its own number.
Stream& adopt_socket(ConnectionSet& set, int fd);

/// The descriptors of a connection's two directions. Either may be -1.
struct Ends {
  /// For one descriptor, whose access mode gives the directions. A terminal is open for both under
  /// each of the standard numbers, so for those we go by the number.
  static Ends of(int fd);
  /// Closes them, unless they are standard ones.
  void close() const noexcept;

  int input = -1;
  int output = -1;
};

/// The stream has descriptors of its own, so the caller is to `close` these.
Stream& adopt_ends(ConnectionSet& set, Ends ends);

}  // namespace tickloop::detail
