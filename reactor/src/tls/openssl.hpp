// Ownership of OpenSSL's objects, and its errors in words that say what to mend.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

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
};

std::error_code code_of(Fault fault) noexcept;
/// From a result of `SSL_get_verify_result`.
std::error_code verification_error(long result) noexcept;
/// The oldest error in this thread's queue, which it empties.
std::error_code take_openssl_error() noexcept;

}  // namespace tickloop::tls::detail
