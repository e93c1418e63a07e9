// Making sockets, and getting and setting their options.
#pragma once

#include <tickloop/net/address.hpp>
#include <tickloop/time.hpp>

#include "sys/descriptor.hpp"

namespace tickloop::detail {

/// A non-blocking socket of `type`, for a numeric address.
Descriptor open_socket(const Address& address, int type);
void set_option(int fd, int level, int name, int value, const Address& subject);

/// Has the kernel probe a silent peer, and give up after about `limit`. It does not probe
/// while output is waiting, so `Deadlines` covers that case.
void set_keepalive(int fd, Duration limit, const Address& subject);
/// Checks that the program's descriptor is a stream socket. `call` is for the error's message.
void require_stream_socket(int fd, std::string_view call);
/// Makes the program's descriptor non-blocking, and closed on exec, as ours are.
void make_nonblocking(int fd);
int get_option(int fd, int name);

/// Returns and clears the socket's pending error, which is an `errno` value or zero.
int take_socket_error(int fd) noexcept;
bool is_connected_to_itself(int fd);
/// Makes `close` send a reset in place of a FIN, or undoes that.
void reset_on_close(int fd, bool reset = true) noexcept;

}  // namespace tickloop::detail
