#include "tls/tickets.hpp"

#include <openssl/core_names.h>
#include <openssl/rand.h>

#include <algorithm>
#include <cstring>

#include "tls/engine.hpp"

namespace tickloop::tls::detail {
namespace {

std::optional<std::time_t> deadline_of(SSL_SESSION* session) noexcept {
  void* data = nullptr;
  std::size_t size = 0;
  std::time_t deadline = 0;
  if (SSL_SESSION_get0_ticket_appdata(session, &data, &size) != 1 || size != sizeof deadline)
    return std::nullopt;
  std::memcpy(&deadline, data, size);
  return deadline;
}

int on_new_ticket(SSL* ssl, void* /*unused*/) noexcept {
  return limit_session(ssl, std::numeric_limits<std::time_t>::max()) ? 1 : 0;
}

SSL_TICKET_RETURN on_offered_ticket(SSL* /*ssl*/, SSL_SESSION* session,
                                    const unsigned char* /*key_name*/, std::size_t /*size*/,
                                    SSL_TICKET_STATUS status, void* /*unused*/) noexcept {
  const bool decrypted = status == SSL_TICKET_SUCCESS || status == SSL_TICKET_SUCCESS_RENEW;
  if (!decrypted || std::time(nullptr) >= deadline_of(session).value_or(0))
    return SSL_TICKET_RETURN_IGNORE_RENEW;
  return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
}

/// The keys are the profile's, since those of the `SSL_CTX` would outlast every reload. Returns 0
/// for another profile's ticket, 1 to use a ticket, and 2 to renew it too.
int set_ticket_keys(SSL* ssl, unsigned char* key_name, unsigned char* iv, EVP_CIPHER_CTX* cipher,
                    EVP_MAC_CTX* mac, int sealing) noexcept {
  const Profile& profile = Engine::of(ssl).verifier().profile();
  if (sealing == 1) {
    std::copy(profile.id.begin(), profile.id.end(), key_name);
    if (RAND_bytes(iv, EVP_MAX_IV_LENGTH) != 1) return -1;
  } else if (!std::equal(profile.id.begin(), profile.id.end(), key_name)) {
    return 0;
  }
  const std::array digest{
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, const_cast<char*>("SHA256"), 0),
      OSSL_PARAM_construct_end()};
  const auto& mac_key = profile.ticket_mac_key;
  if (EVP_MAC_init(mac, mac_key.data(), mac_key.size(), digest.data()) != 1 ||
      EVP_CipherInit_ex(cipher, EVP_aes_256_cbc(), nullptr, profile.ticket_cipher_key.data(), iv,
                        sealing) != 1)
    return -1;
  // A client of TLS 1.3 should use each ticket only once.
  return sealing == 0 && SSL_version(ssl) >= TLS1_3_VERSION ? 2 : 1;
}

}  // namespace

void prepare_tickets(SSL_CTX* context) {
  // Clients resume by ticket, which costs us no memory.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  require_success(SSL_CTX_set_session_ticket_cb(context, on_new_ticket, on_offered_ticket, nullptr),
                  "SSL_CTX_set_session_ticket_cb");
  require_success(SSL_CTX_set_tlsext_ticket_key_evp_cb(context, set_ticket_keys),
                  "SSL_CTX_set_tlsext_ticket_key_evp_cb");
}

bool limit_session(const SSL* ssl, std::time_t deadline) noexcept {
  SSL_SESSION* session = SSL_get_session(ssl);
  const std::time_t now = std::time(nullptr);
  // The first ticket's lifetime caps all that follow from it, as RFC 8446 section 4.6.1 asks.
  deadline =
      std::min(deadline, deadline_of(session).value_or(now + SSL_SESSION_get_timeout(session)));
  // This tells the client, and also holds for a session cache that the program has turned on.
  SSL_SESSION_set_timeout(session, std::max<long>(deadline - now, 0));
  return SSL_SESSION_set1_ticket_appdata(session, &deadline, sizeof deadline) == 1;
}

}  // namespace tickloop::tls::detail
