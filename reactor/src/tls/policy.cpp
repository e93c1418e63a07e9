#include "tls/policy.hpp"

namespace tickloop::tls::detail {
namespace {

/// For TLS 1.2 we take only ciphers with forward secrecy and authenticated encryption, as 1.3 does.
bool is_good_for_tls12(const SSL_CIPHER* cipher) noexcept {
  const int kind = SSL_CIPHER_get_cipher_nid(cipher);
  return SSL_CIPHER_get_kx_nid(cipher) == NID_kx_ecdhe &&
         (kind == NID_aes_128_gcm || kind == NID_aes_256_gcm || kind == NID_chacha20_poly1305);
}

/// Whether any cipher suits the versions and the security level.
bool has_usable_cipher(SSL_CTX* context) {
  const Owned<SSL> trial = own(SSL_new(context));
  STACK_OF(SSL_CIPHER)* usable = SSL_get1_supported_ciphers(trial.get());
  const bool any = sk_SSL_CIPHER_num(usable) > 0;
  sk_SSL_CIPHER_free(usable);
  return any;
}

}  // namespace

void narrow_policy(SSL_CTX* context) {
  // Setting a list replaces the system's, so ours is made of the system's members, in their order.
  std::string names;
  const STACK_OF(SSL_CIPHER)* allowed = SSL_CTX_get_ciphers(context);
  for (int i = 0; i < sk_SSL_CIPHER_num(allowed); ++i) {
    const SSL_CIPHER* cipher = sk_SSL_CIPHER_value(allowed, i);
    if (is_good_for_tls12(cipher)) names.append(SSL_CIPHER_get_name(cipher)).append(":");
  }
  if (!names.empty())
    require_success(SSL_CTX_set_cipher_list(context, names.c_str()), "SSL_CTX_set_cipher_list");
  const int least = names.empty() ? TLS1_3_VERSION : TLS1_2_VERSION;
  if (SSL_CTX_get_min_proto_version(context) < least)
    require_success(SSL_CTX_set_min_proto_version(context, least), "SSL_CTX_set_min_proto_version");
  // OpenSSL 3.0 defaults to level 1 unless a distribution raises it, and that accepts 1024-bit RSA.
  if (SSL_CTX_get_security_level(context) < 2) SSL_CTX_set_security_level(context, 2);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
  if (!has_usable_cipher(context)) {
    ERR_clear_error();
    throw std::system_error(code_of(Fault::no_cipher), "the system's OpenSSL configuration");
  }
}

}  // namespace tickloop::tls::detail
