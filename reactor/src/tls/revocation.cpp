#include "tls/revocation.hpp"

#include <openssl/x509v3.h>

namespace tickloop::tls::detail {
namespace {

/// OpenSSL picks the newest list, and checks its signature, dates and scope.
int check_with_issuer(STACK_OF(X509_CRL) * lists, X509* certificate, X509* issuer) noexcept {
  const Owned<STACK_OF(X509)> trusted(sk_X509_new_null());
  const Owned<X509_STORE_CTX> check(X509_STORE_CTX_new());
  if (!trusted || !check || X509_add_cert(trusted.get(), issuer, X509_ADD_FLAG_UP_REF) != 1 ||
      X509_STORE_CTX_init(check.get(), nullptr, certificate, nullptr) != 1)
    return X509_V_ERR_OUT_OF_MEM;
  X509_STORE_CTX_set0_trusted_stack(check.get(), trusted.get());
  X509_STORE_CTX_set0_crls(check.get(), lists);
  X509_STORE_CTX_set_flags(check.get(), X509_V_FLAG_PARTIAL_CHAIN | X509_V_FLAG_CRL_CHECK);
  // The certificates' own signatures and dates have been checked already.
  X509_STORE_CTX_set_verify(check.get(), [](X509_STORE_CTX*) { return 1; });
  if (X509_verify_cert(check.get()) == 1) return X509_V_OK;
  const int error = X509_STORE_CTX_get_error(check.get());
  return error != X509_V_OK ? error : X509_V_ERR_UNSPECIFIED;
}

/// For a certificate that is trusted without its issuer. There is no key to check the lists with,
/// but they come from the program's own file, so we believe them.
int check_without_issuer(STACK_OF(X509_CRL) * lists, X509* certificate) noexcept {
  int verdict = X509_V_ERR_CRL_HAS_EXPIRED;
  for (int i = 0; i < sk_X509_CRL_num(lists); ++i) {
    X509_CRL* list = sk_X509_CRL_value(lists, i);
    const ASN1_TIME* next = X509_CRL_get0_nextUpdate(list);
    if (next != nullptr && time_of(next) <= std::time(nullptr)) continue;
    X509_REVOKED* entry = nullptr;
    if (X509_CRL_get0_by_cert(list, &entry, certificate) == 1) return X509_V_ERR_CERT_REVOKED;
    verdict = X509_V_OK;
  }
  return verdict;
}

}  // namespace

bool collect_lists(const RevocationLists& lists, const X509_NAME* issuer,
                   STACK_OF(X509_CRL) * found) noexcept {
  for (const Owned<X509_CRL>& list : lists) {
    if (X509_NAME_cmp(X509_CRL_get_issuer(list.get()), issuer) != 0) continue;
    if (sk_X509_CRL_push(found, list.get()) <= 0) return false;
    X509_CRL_up_ref(list.get());
  }
  return true;
}

int check_revocation(const RevocationLists& lists, STACK_OF(X509) * chain, bool required) noexcept {
  for (int depth = 0; depth < sk_X509_num(chain) && !lists.empty(); ++depth) {
    X509* certificate = sk_X509_value(chain, depth);
    X509* issuer = sk_X509_value(chain, depth + 1);
    if (depth > 0 && issuer == nullptr && X509_self_signed(certificate, 0) == 1) break;
    const Owned<STACK_OF(X509_CRL)> found(sk_X509_CRL_new_null());
    if (!found || !collect_lists(lists, X509_get_issuer_name(certificate), found.get()))
      return X509_V_ERR_OUT_OF_MEM;
    int verdict = X509_V_ERR_UNABLE_TO_GET_CRL;
    if (sk_X509_CRL_num(found.get()) > 0) {
      verdict = issuer != nullptr ? check_with_issuer(found.get(), certificate, issuer)
                                  : check_without_issuer(found.get(), certificate);
    }
    if (verdict == X509_V_ERR_UNABLE_TO_GET_CRL && (depth > 0 || !required)) continue;
    if (verdict != X509_V_OK) return verdict;
  }
  return X509_V_OK;
}

}  // namespace tickloop::tls::detail
