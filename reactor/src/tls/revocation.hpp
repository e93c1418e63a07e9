// The lists of the setting `crl`, and the checking of a certificate against them.
#pragma once

#include <vector>

#include "tls/openssl.hpp"

namespace tickloop::tls::detail {

using RevocationLists = std::vector<Owned<X509_CRL>>;

/// Adds a reference to each list from `issuer` to `found`. False if memory runs out.
bool collect_lists(const RevocationLists& lists, const X509_NAME* issuer,
                   STACK_OF(X509_CRL) * found) noexcept;

/// Checks a certificate against all the lists that bear its issuer's name, and returns `X509_V_OK`
/// or why it is refused. OpenSSL would consult only one of them, and does not tell a list that it
/// cannot use from none.
///
/// Only lists that `issuer` has signed count, and if there are lists, one must. With no `issuer`
/// all count, since they come from the program's own file. Any of them can revoke, but a newer one
/// lifts a hold. If some cover the certificate, or `required` is set, a current one must cover it.
int check_revocation(STACK_OF(X509_CRL) * lists, X509* certificate, X509* issuer,
                     bool required) noexcept;

}  // namespace tickloop::tls::detail
