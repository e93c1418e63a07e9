// Making sockets, and getting and setting their options.
#pragma once

#include <tickloop/net/address.hpp>

#include "base/descriptor.hpp"

namespace tickloop::detail {

/// A non-blocking socket of `type`, for a numeric address.
Descriptor open_socket(const Address& address, int type);
void set_option(int fd, int level, int name, int value, const Address& subject);

/// Returns and clears the socket's pending error, which is an `errno` value or zero.
int take_socket_error(int fd) noexcept;
bool is_connected_to_itself(int fd);
/// Makes `close` send a reset in place of a FIN.
void reset_on_close(int fd) noexcept;

}  // namespace tickloop::detail
