// The lists of the setting `crl`, and the checking of a chain against them.
#pragma once

#include <vector>

#include "tls/openssl.hpp"

namespace tickloop::tls::detail {

using RevocationLists = std::vector<Owned<X509_CRL>>;

/// Adds a reference to each list from `issuer` to `found`. False if memory runs out.
bool collect_lists(const RevocationLists& lists, const X509_NAME* issuer,
                   STACK_OF(X509_CRL) * found) noexcept;

/// Checks a verified chain, which starts with the peer's certificate, and returns `X509_V_OK` or
/// why it is refused. An issuer with no list is passed over, unless it is the peer's own and
/// `required` is set. OpenSSL's flags offer only a list for every issuer, or no check of
/// intermediates.
int check_revocation(const RevocationLists& lists, STACK_OF(X509) * chain, bool required) noexcept;

}  // namespace tickloop::tls::detail
