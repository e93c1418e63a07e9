// What a server or client does when something happens on a connection.
#pragma once

#include <cstdint>
#include <string_view>
#include <system_error>
#include <tickloop/callback.hpp>
#include <tickloop/detail/format.hpp>
#include <tickloop/net/connection.hpp>
#include <tickloop/net/input.hpp>

namespace tickloop {

/// Why a connection ended. After the first three, everything sent has reached the kernel.
/// Printable with fmt.
enum class CloseReason : std::uint8_t {
  closed,           ///< We finished first, by `close` or `shutdown`.
  peer_closed,      ///< The peer finished first.
  shutdown,         ///< `Server::shutdown` closed it.
  aborted,          ///< `abort` was called.
  error,            ///< A call failed, the peer reset, or bytes were lost; the code says how.
  idle_timeout,     ///< The peer was silent for `idle_timeout`.
  send_timeout,     ///< The peer took nothing from the queue for `send_timeout`.
  linger_timeout,   ///< It was to close, and time ran out with output unsent or work unfinished.
  input_overflow,   ///< `on_data` left more than `max_input`.
  output_overflow,  ///< The queue would have passed `max_output`.
};

/// Whether it is one of those three. Any thread. Never throws.
[[nodiscard]] constexpr bool is_clean(CloseReason reason) noexcept {
  return reason <= CloseReason::shutdown;
}

/// The reason in words, such as "idle timeout". Any thread. Never throws.
[[nodiscard]] std::string_view to_string(CloseReason reason) noexcept;

/// One set serves all of a server's connections, and any may be left out. They run on the loop's
/// thread, never inside a constructor, a destructor or a `Connection` method. Each may make any
/// call, even destroy the server or client. An exception leaves `run`, and the connection goes on,
/// except that one from `on_end` aborts it.
struct Handlers {
  /// The first for each connection.
  Callback<void(Connection&)> on_open{};
  /// Bytes have arrived. Without this handler they are discarded.
  Callback<void(Connection&, Input&)> on_data{};
  /// The peer has finished sending; the input is what `on_data` left. Without this handler the
  /// connection is closed once it is not in use. With it, you may go on sending, and must `close`
  /// when done.
  Callback<void(Connection&, Input&)> on_end{};
  /// The queue has emptied after passing `high_water`.
  Callback<void(Connection&)> on_drain{};
  /// Either direction has been silent for `heartbeat`. It runs once an interval.
  Callback<void(Connection&)> on_heartbeat{};
  /// The last for each connection: exactly once for each `on_open`, unless the owner or the loop is
  /// destroyed first. The code is set only for `CloseReason::error`.
  Callback<void(Connection&, CloseReason, std::error_code)> on_close{};
  /// An accept, a connect or a TLS handshake failed. The message says which, and names the address.
  /// Without this handler the error goes to `Loop::on_error`.
  Callback<void(const std::system_error&)> on_error{};
};

}  // namespace tickloop

template <>
struct fmt::formatter<tickloop::CloseReason> : tickloop::detail::TextFormatter {};
