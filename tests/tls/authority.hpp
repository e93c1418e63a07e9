// Keys and certificates, made afresh for each test, and a server and clients that use them.
#pragma once

#include <openssl/ssl.h>

#include <tickloop/tls.hpp>

#include "support/peer.hpp"

namespace test {

/// What `write` puts in a BIO.
std::string written_by(const std::function<void(BIO*)>& write);

/// `text` with `with` in place of each `old`.
std::string replaced(std::string_view text, char old, std::string_view with);
inline std::string with_line_ends(std::string_view text, std::string_view end) {
  return replaced(text, '\n', end);
}

struct Identity {
  struct Wishes {
    std::string names = "DNS:localhost,IP:127.0.0.1";  // The subjectAltName.
    const Identity* issuer = nullptr;                  // Without one it signs itself.
    bool is_authority = false;
    bool expired = false;
    bool rsa = false;
    std::time_t until = 0;             // When it expires, if not in a day.
    const Identity* key_of = nullptr;  // Without one it has a new key.
    const char* list_at = nullptr;     // Its crlDistributionPoints.
  };

  Identity(const std::string& common_name, const Wishes& wishes);

  /// The key as PKCS#8, or in its own older format; encrypted, if there is a password.
  [[nodiscard]] std::string key_pem(bool traditional = false,
                                    const std::string& password = {}) const;
  [[nodiscard]] std::string certificate_pem() const;
  [[nodiscard]] std::string certificate_der() const;
  /// This authority's revocation list, issued `age` seconds ago and good for a day or `until` then.
  [[nodiscard]] std::shared_ptr<X509_CRL> list(const std::vector<const Identity*>& revoked = {},
                                               std::time_t until = 0, long age = 3600) const;
  [[nodiscard]] std::string list_pem(const std::vector<const Identity*>& revoked = {},
                                     std::time_t until = 0, long age = 3600) const;

  /// Settings with the certificate and the key as text.
  [[nodiscard]] tls::Settings in_memory() const {
    return {.certificate_pem = certificate_pem(), .key_pem = key_pem()};
  }

  std::shared_ptr<EVP_PKEY> key;
  std::shared_ptr<X509> certificate;
};

/// A folder for a test's files, with a root authority that clients trust.
class Credentials {
 public:
  Credentials();
  ~Credentials() { std::filesystem::remove_all(folder_); }

  /// Writes a file, and returns its path.
  [[nodiscard]] std::string file(const std::string& name, std::string_view text) const;
  /// Settings with a new certificate from the root.
  [[nodiscard]] tls::Settings issue(const std::string& name,
                                    const std::string& names = Identity::Wishes().names) const;
  [[nodiscard]] tls::Settings settings_for(const std::string& name, const Identity& identity) const;

  const Identity root{"root", {.names = "", .is_authority = true}};
  std::string root_file;

 private:
  std::filesystem::path folder_;
};

class TlsTest : public ServerTest, public Credentials {
 protected:
  /// Starts an echo server, which keeps its errors.
  void serve(const tls::Context& context, ConnectionOptions options = {});
  /// What a client gets back for "hello", or the message of its error.
  std::string exchange(const tls::Context& context, const Address& address);
  std::string exchange(const tls::Context& context) { return exchange(context, server.address()); }
  [[nodiscard]] tls::Context trusting(const std::string& server_name = {}) const {
    return tls::Context::client({.ca = root_file, .server_name = server_name});
  }

  std::vector<std::string> server_errors;
  std::optional<tls::Info> client_saw;
  std::optional<tls::Info> server_saw;
};

}  // namespace test
