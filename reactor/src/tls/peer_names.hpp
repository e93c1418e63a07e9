// The names in a peer's certificate, as text in which none can pass for another.
#pragma once

#include "tls/openssl.hpp"

namespace tickloop::tls::detail {

/// Fills in the subject and the alternative names.
void describe_peer(const X509* certificate, Info& info);

}  // namespace tickloop::tls::detail
