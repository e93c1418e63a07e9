
#include <fmt/format.h>

#include "tls/openssl.hpp"

namespace tickloop::tls {
namespace detail {
namespace {

std::string describe_fault(int code) {
  if (code == static_cast<int>(Errc::truncated))
    return "the peer ended the connection without close_notify";
  switch (static_cast<Fault>(code)) {
    case Fault::left_in_handshake:
      return "the peer left during the handshake; does it speak TLS?";
    case Fault::trust_changed:
      return "the ca or crl changed during the handshake; the next one will use the new ones";
    case Fault::bad_name:
      return "there is no valid name to check the certificate against; set server_name";
    case Fault::empty_file:
      return "it is empty";
    case Fault::empty_text:
      return "it is empty; is the variable or secret that it comes from set?";
    case Fault::base64:
      return "it is PEM that has been encoded again as base64; decode it first";
    case Fault::block_in_comment:
      return "a whole PEM block in it is on the line of a comment; were its line ends lost?";
    case Fault::der_file:
      return "it is DER or PKCS#12, and not PEM; convert it with openssl x509, pkey or pkcs12";
    case Fault::not_pem:
      return "it is not PEM: no line starts with -----BEGIN";
    case Fault::no_certificate:
      return "it holds no certificate";
    case Fault::key_for_certificate:
      return "it holds a private key and no certificate; are the two swapped?";
    case Fault::no_key:
      return "it holds no private key";
    case Fault::certificate_for_key:
      return "it holds a certificate and no private key; give the key as key or key_pem";
    case Fault::damaged:
      return "a PEM block in it is damaged or cut short, or only its first line is in a comment";
    case Fault::needs_password:
      return "it is encrypted, and no password was given";
    case Fault::wrong_password:
      return "the password is wrong";
    case Fault::key_mismatch:
      return "the key does not match the first certificate";
    case Fault::utf16:
      return "it holds UTF-16 text; save it as ASCII or UTF-8";
    case Fault::der_among_pem:
      return "it mixes DER with PEM; convert each part to PEM before joining them";
    case Fault::pkcs7:
      return "it holds a PKCS#7 bundle, which has no private key and must be unpacked; use openssl "
             "pkcs7 -print_certs, with -inform DER if it is binary";
    case Fault::request:
      return "it holds a certificate request; give the certificate that the authority issued for "
             "it, and the private key that it was made with";
    case Fault::public_key:
      return "it holds a public key; give the certificate, and the private key that goes with it";
    case Fault::ssh_key:
      return "it holds a key for OpenSSH or another SSH program; give the certificate and its own "
             "key, or convert a copy of an OpenSSH private key with ssh-keygen -p -m PKCS8";
    case Fault::legacy_cipher:
      return "it is encrypted with a legacy cipher, such as DES or RC2; encrypt it anew with "
             "openssl pkey -provider legacy -provider default -aes256";
    case Fault::no_list:
      return "it holds no revocation list, or one that is damaged";
    case Fault::delta_list:
      return "it holds a delta list; give only the authority's complete list";
    case Fault::no_cipher:
      return "it allows neither TLS 1.3, nor TLS 1.2 with ECDHE and AES-GCM or ChaCha20; see "
             "openssl.cnf, or the file that OPENSSL_CONF names";
  }
  return "unknown TLS error";
}

std::string describe_verification(int code) {
  const char* advice = "";
  switch (code) {
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
      advice = "; its subjectAltName must list the name or address that was asked for";
      break;
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
      advice = "; renew it, or check this machine's clock";
      break;
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
      advice = "; to trust it, give it as the ca";
      break;
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
      advice = "; either the peer left out an intermediate, or its root is not trusted here";
      break;
    case X509_V_ERR_UNABLE_TO_GET_CRL:
    case X509_V_ERR_DIFFERENT_CRL_SCOPE:
      advice = "; add the revocation list of its issuer to the crl, and reload";
      break;
    case X509_V_ERR_CRL_HAS_EXPIRED:
    case X509_V_ERR_CRL_NOT_YET_VALID:
    case X509_V_ERR_CRL_SIGNATURE_FAILURE:
      advice = "; put the authority's current revocation list in the crl, and reload";
      break;
    default:
      break;
  }
  return fmt::format("the peer's certificate is refused: {}{}", X509_verify_cert_error_string(code),
                     advice);
}

std::string describe_openssl(int code) {
  const auto packed = static_cast<unsigned long>(code);
  const char* reason = ERR_reason_error_string(packed);
  const char* advice = "";
  switch (ERR_GET_LIB(packed) == ERR_LIB_SSL ? ERR_GET_REASON(packed) : 0) {
    case SSL_R_WRONG_VERSION_NUMBER:
    case SSL_R_HTTP_REQUEST:
      advice = "; the peer is not speaking TLS";
      break;
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_TLSV1_ALERT_PROTOCOL_VERSION:
      advice = "; both ends need TLS 1.2 or later";
      break;
    case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
      advice = "; the server wants a client certificate";
      break;
    case SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE:
      advice = "; the peer wants a client certificate, or shares no cipher with us";
      break;
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
      advice = "; the peer does not trust the issuer of our certificate";
      break;
    default:
      break;
  }
  return reason != nullptr ? fmt::format("{}{}", reason, advice)
                           : fmt::format("OpenSSL error {:#x}", packed);
}

class DescribedCategory final : public std::error_category {
 public:
  DescribedCategory(const char* name, std::string (*describe)(int)) noexcept
      : name_(name), describe_(describe) {}
  [[nodiscard]] const char* name() const noexcept override { return name_; }
  [[nodiscard]] std::string message(int code) const override { return describe_(code); }

 private:
  const char* name_;
  std::string (*describe_)(int);
};

}  // namespace

std::error_code code_of(Fault fault) noexcept {
  static const DescribedCategory category("tls", describe_fault);
  return {static_cast<int>(fault), category};
}

std::error_code verification_error(long result) noexcept {
  static const DescribedCategory category("tls certificate", describe_verification);
  return {static_cast<int>(result), category};
}

std::error_code take_openssl_error() noexcept {
  static const DescribedCategory category("openssl", describe_openssl);
  const unsigned long packed = ERR_get_error();
  ERR_clear_error();
  if (packed == 0) return make_error_code(std::errc::protocol_error);
  if (ERR_SYSTEM_ERROR(packed)) return {ERR_GET_REASON(packed), std::system_category()};
  return {static_cast<int>(packed), category};
}

}  // namespace detail

std::error_code make_error_code(Errc error) noexcept {
  return detail::code_of(static_cast<detail::Fault>(error));
}

}  // namespace tickloop::tls
