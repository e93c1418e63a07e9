// Judging one peer's certificate, by both the profile and what the program has set in the SSL_CTX.
//
// OpenSSL verifies against one store, and there are two: the profile's authorities, and the store
// of the SSL_CTX, which holds only what the program put there. So each connection gets an empty
// store that has the options of the program's, and looks things up in both.
#pragma once

#include <limits>

#include "tls/profile.hpp"

namespace tickloop::tls::detail {

/// A server's verify mode, changed so that no client finishes a handshake without a certificate.
inline int requiring_certificate(int mode) noexcept {
  return (mode | SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT) & ~SSL_VERIFY_POST_HANDSHAKE;
}

class Verifier {
 public:
  explicit Verifier(const Profiles& profiles) noexcept
      : profiles_(&profiles), profile_(profiles.main.get()) {}

  /// Makes `ssl` judge its peer by `profile`: first the main one, and then perhaps a name's. False
  /// if memory runs out.
  bool attach(SSL* ssl, const Profile& profile) noexcept;
  [[nodiscard]] const Profile& profile() const noexcept { return *profile_; }

 private:
  static Verifier& of(const X509_STORE_CTX* check) noexcept;
  static int on_verdict(int good, X509_STORE_CTX* check) noexcept;

  [[nodiscard]] Owned<X509_STORE> make_store() const noexcept;
  [[nodiscard]] X509_STORE* programs_store() const noexcept;
  /// Whether the profile is a name's, with other authorities than the main one.
  [[nodiscard]] bool stands_alone() const noexcept;
  /// Calls `ask` with each store of trusted certificates, until one has an answer.
  template <class Ask>
  auto ask_trusted(Ask ask) const noexcept;
  int find_issuer(X509** issuer, X509* certificate) const noexcept;
  bool extend(STACK_OF(X509) * chain, STACK_OF(X509) * sent) const noexcept;
  bool collect_our_lists(const X509_NAME* issuer, STACK_OF(X509_CRL) * found) const noexcept;
  Owned<STACK_OF(X509_CRL)> find_lists(const X509_NAME* issuer) noexcept;
  int check_chain(X509_STORE_CTX* check) noexcept;

  const Profiles* profiles_;
  const Profile* profile_;
  // The first moment at which the verdict could change.
  std::time_t good_until_ = std::numeric_limits<std::time_t>::max();
};

}  // namespace tickloop::tls::detail
