// Ownership of OpenSSL's objects.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <memory>
#include <new>

namespace tickloop::tls::detail {

struct Free {
  void operator()(BIO* bio) const noexcept { BIO_free(bio); }
  void operator()(EVP_PKEY* key) const noexcept { EVP_PKEY_free(key); }
  void operator()(SSL* ssl) const noexcept { SSL_free(ssl); }
  void operator()(SSL_CTX* context) const noexcept { SSL_CTX_free(context); }
  void operator()(X509* certificate) const noexcept { X509_free(certificate); }
};

template <class T>
using Owned = std::unique_ptr<T, Free>;

/// For the result of a call that fails only for lack of memory.
template <class T>
Owned<T> own(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return Owned<T>(object);
}

}  // namespace tickloop::tls::detail
