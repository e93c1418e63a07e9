// Ownership of OpenSSL's objects, and its errors in words that say what to mend.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <ctime>
#include <memory>
#include <new>
#include <tickloop/tls.hpp>

namespace tickloop::tls::detail {

struct Free {
  void operator()(BIO* bio) const noexcept { BIO_free(bio); }
  void operator()(EVP_PKEY* key) const noexcept { EVP_PKEY_free(key); }
  void operator()(SSL* ssl) const noexcept { SSL_free(ssl); }
  void operator()(SSL_CTX* context) const noexcept { SSL_CTX_free(context); }
  void operator()(X509* certificate) const noexcept { X509_free(certificate); }
  void operator()(PKCS7* bundle) const noexcept { PKCS7_free(bundle); }
  void operator()(X509_CRL* list) const noexcept { X509_CRL_free(list); }
  void operator()(ASN1_INTEGER* number) const noexcept { ASN1_INTEGER_free(number); }
  void operator()(X509_NAME* name) const noexcept { X509_NAME_free(name); }
  void operator()(X509_STORE* store) const noexcept { X509_STORE_free(store); }
  void operator()(X509_STORE_CTX* check) const noexcept { X509_STORE_CTX_free(check); }
  void operator()(ISSUING_DIST_POINT* scope) const noexcept { ISSUING_DIST_POINT_free(scope); }
  // A stack owns its members.
  void operator()(CRL_DIST_POINTS* all) const noexcept { CRL_DIST_POINTS_free(all); }
  void operator()(GENERAL_NAMES* all) const noexcept { GENERAL_NAMES_free(all); }
  void operator()(STACK_OF(X509) * all) const noexcept { sk_X509_pop_free(all, X509_free); }
  void operator()(STACK_OF(X509_CRL) * all) const noexcept {
    sk_X509_CRL_pop_free(all, X509_CRL_free);
  }
  void operator()(STACK_OF(X509_NAME) * all) const noexcept {
    sk_X509_NAME_pop_free(all, X509_NAME_free);
  }
};

template <class T>
using Owned = std::unique_ptr<T, Free>;

/// For the result of a call that fails only for lack of memory.
template <class T>
Owned<T> own(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return Owned<T>(object);
}

/// These share a category with `Errc`, and follow on from it.
enum class Fault : std::uint8_t {
  left_in_handshake = 16,
  bad_name,
  empty_file,
  der_file,
  not_pem,
  no_certificate,
  key_for_certificate,
  no_key,
  certificate_for_key,
  damaged,
  needs_password,
  wrong_password,
  key_mismatch,
  utf16,
  der_among_pem,
  pkcs7,
  request,
  public_key,
  ssh_key,
  legacy_cipher,
  no_list,
  delta_list,
  no_cipher,
  trust_changed,
  empty_text,
  base64,
  block_in_comment,
};

std::error_code code_of(Fault fault) noexcept;
/// From a result of `SSL_get_verify_result`.
std::error_code verification_error(long result) noexcept;
/// The oldest error in this thread's queue, which it empties.
std::error_code take_openssl_error() noexcept;

inline void require_success(long result, const char* call) {
  if (result != 1) throw std::system_error(take_openssl_error(), call);
}

/// Zero for a date that is missing or malformed.
inline std::time_t time_of(const ASN1_TIME* date) noexcept {
  std::tm fields{};
  return date != nullptr && ASN1_TIME_to_tm(date, &fields) == 1 ? ::timegm(&fields) : 0;
}

}  // namespace tickloop::tls::detail
