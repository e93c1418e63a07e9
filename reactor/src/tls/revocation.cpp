#include "tls/revocation.hpp"

#include <algorithm>
#include <optional>

namespace tickloop::tls::detail {
namespace {

bool is_signed_by(X509_CRL* list, X509* issuer) noexcept {
  return (X509_get_key_usage(issuer) & KU_CRL_SIGN) != 0 &&
         X509_CRL_verify(list, X509_get0_pubkey(issuer)) == 1;
}

const GENERAL_NAMES* full_names(const DIST_POINT_NAME* point) noexcept {
  return point != nullptr && point->type == 0 ? point->name.fullname : nullptr;
}

/// Whether the certificate gives one of `names` as a place where its list is published.
bool points_to(const X509* certificate, const GENERAL_NAMES* names) noexcept {
  const Owned<CRL_DIST_POINTS> points(static_cast<CRL_DIST_POINTS*>(
      X509_get_ext_d2i(certificate, NID_crl_distribution_points, nullptr, nullptr)));
  for (int i = 0; i < sk_DIST_POINT_num(points.get()); ++i) {
    const GENERAL_NAMES* own = full_names(sk_DIST_POINT_value(points.get(), i)->distpoint);
    for (int j = 0; j < sk_GENERAL_NAME_num(own); ++j) {
      for (int k = 0; k < sk_GENERAL_NAME_num(names); ++k) {
        if (GENERAL_NAME_cmp(sk_GENERAL_NAME_value(own, j), sk_GENERAL_NAME_value(names, k)) == 0)
          return true;
      }
    }
  }
  return false;
}

/// Whether the list would name the certificate if it were revoked. An issuer may split its list by
/// the kind of certificate, by reason, or into parts that each certificate points to.
bool covers(const X509_CRL* list, X509* certificate) noexcept {
  if (X509_CRL_get_ext_by_NID(list, NID_issuing_distribution_point, -1) < 0) return true;
  const Owned<ISSUING_DIST_POINT> scope(static_cast<ISSUING_DIST_POINT*>(
      X509_CRL_get_ext_d2i(list, NID_issuing_distribution_point, nullptr, nullptr)));
  if (!scope || scope->onlyattr > 0 || scope->onlysomereasons != nullptr) return false;
  const bool is_authority = (X509_get_extension_flags(certificate) & EXFLAG_CA) != 0;
  if ((is_authority ? scope->onlyuser : scope->onlyCA) > 0) return false;
  return scope->distpoint == nullptr || points_to(certificate, full_names(scope->distpoint));
}

/// Returns `X509_V_OK`, or why the list cannot show that a certificate is good now.
int check_usable(const X509_CRL* list) noexcept {
  for (int i = -1; (i = X509_CRL_get_ext_by_critical(list, 1, i)) >= 0;) {
    if (i != X509_CRL_get_ext_by_NID(list, NID_issuing_distribution_point, -1) &&
        i != X509_CRL_get_ext_by_NID(list, NID_authority_key_identifier, -1))
      return X509_V_ERR_UNHANDLED_CRITICAL_CRL_EXTENSION;
  }
  const std::time_t now = std::time(nullptr);
  if (time_of(X509_CRL_get0_lastUpdate(list)) > now) return X509_V_ERR_CRL_NOT_YET_VALID;
  const ASN1_TIME* next = X509_CRL_get0_nextUpdate(list);
  return next != nullptr && time_of(next) <= now ? X509_V_ERR_CRL_HAS_EXPIRED : X509_V_OK;
}

bool is_hold(const X509_REVOKED* entry) noexcept {
  const Owned<ASN1_ENUMERATED> reason(static_cast<ASN1_ENUMERATED*>(
      X509_REVOKED_get_ext_d2i(entry, NID_crl_reason, nullptr, nullptr)));
  return reason && ASN1_ENUMERATED_get(reason.get()) == CRL_REASON_CERTIFICATE_HOLD;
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

int check_revocation(STACK_OF(X509_CRL) * lists, X509* certificate, X509* issuer,
                     bool required) noexcept {
  bool any_signed = false;
  int fault = required ? X509_V_ERR_UNABLE_TO_GET_CRL : X509_V_OK;
  // These are the dates of the newest list that holds it, and of the newest that is good for it.
  std::optional<std::time_t> held;
  std::optional<std::time_t> covered;
  for (int i = 0; i < sk_X509_CRL_num(lists); ++i) {
    X509_CRL* list = sk_X509_CRL_value(lists, i);
    if (issuer != nullptr && !is_signed_by(list, issuer)) continue;
    any_signed = true;
    const std::optional date = time_of(X509_CRL_get0_lastUpdate(list));
    if (X509_REVOKED* entry = nullptr; X509_CRL_get0_by_cert(list, &entry, certificate) == 1) {
      if (!is_hold(entry)) return X509_V_ERR_CERT_REVOKED;
      held = std::max(held, date);
    }
    if (!covers(list, certificate)) continue;
    fault = check_usable(list);
    if (fault == X509_V_OK) covered = std::max(covered, date);
  }
  if (sk_X509_CRL_num(lists) > 0 && !any_signed) return X509_V_ERR_CRL_SIGNATURE_FAILURE;
  if (held && held >= covered) return X509_V_ERR_CERT_REVOKED;
  return covered ? X509_V_OK : fault;
}

}  // namespace tickloop::tls::detail
