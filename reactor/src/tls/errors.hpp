// The errors of TLS, in words that say what to mend.
#pragma once

#include <tickloop/tls.hpp>

namespace tickloop::tls::detail {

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
};

std::error_code code_of(Fault fault) noexcept;
/// From a result of `SSL_get_verify_result`.
std::error_code verification_error(long result) noexcept;
/// The oldest error in this thread's queue, which it empties.
std::error_code take_openssl_error() noexcept;

}  // namespace tickloop::tls::detail
