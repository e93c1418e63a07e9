// Reading certificates and keys from files as people have them.
#pragma once

#include <string>
#include <system_error>
#include <vector>

#include "tls/openssl.hpp"

namespace tickloop::tls::detail {

/// Every failure is a `std::system_error` of one line, which names the file and the cause.
class PemFile {
 public:
  /// `role` is the setting that names the file, such as "key".
  PemFile(std::string_view role, const std::string& path);
  PemFile(const PemFile&) = delete;
  PemFile& operator=(const PemFile&) = delete;
  ~PemFile();

  /// There is at least one, and they are in the file's order.
  [[nodiscard]] std::vector<Owned<X509>> certificates() const;
  [[nodiscard]] Owned<EVP_PKEY> private_key(const std::string& password) const;

  [[noreturn]] void fail(std::error_code cause) const;

 private:
  void read(const std::string& path);
  [[nodiscard]] Owned<BIO> open() const;
  [[nodiscard]] bool holds(std::string_view marker) const noexcept {
    return text_.find(marker) != std::string::npos;
  }

  std::string description_;
  std::string text_;
};

}  // namespace tickloop::tls::detail
