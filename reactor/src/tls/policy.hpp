// The versions, ciphers and options that a context starts with.
#pragma once

#include "tls/openssl.hpp"

namespace tickloop::tls::detail {

/// Narrows what the system's configuration has set in a new `SSL_CTX`, and never widens it. Throws
/// `std::system_error` if nothing is left.
void narrow_policy(SSL_CTX* context);

}  // namespace tickloop::tls::detail
