// How long a client may resume its session.
//
// Resuming checks no certificate, and in TLS 1.3 it earns a new ticket. So a session carries a
// deadline, which passes from each ticket to the next. After it, the client makes a full handshake.
#pragma once

#include "tls/openssl.hpp"

namespace tickloop::tls::detail {

/// Sets the callbacks with which a server's `SSL_CTX` makes and takes tickets.
void prepare_tickets(SSL_CTX* context);

/// Brings the deadline of a connection's session forward to `deadline`. False if memory runs out.
bool limit_session(const SSL* ssl, std::time_t deadline) noexcept;

}  // namespace tickloop::tls::detail
