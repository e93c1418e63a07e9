// Reading certificates, keys and revocation lists from files and texts as people have them.
#pragma once

#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "tls/openssl.hpp"
#include "tls/source.hpp"

namespace tickloop::tls::detail {

/// OpenSSL passes in silence over a block whose first line is not just as it expects. So we find
/// the blocks, and give it one at a time. Every failure is a `std::system_error` of one line, which
/// names the source and the cause, and quotes nothing from it.
class PemFile {
 public:
  explicit PemFile(const Source& source);
  PemFile(const PemFile&) = delete;
  PemFile& operator=(const PemFile&) = delete;
  ~PemFile();

  /// There is at least one, and they are in the file's order.
  [[nodiscard]] std::vector<Owned<X509>> certificates() const;
  /// There is at least one. These alone may also be DER, which is how authorities publish them.
  [[nodiscard]] std::vector<Owned<X509_CRL>> revocation_lists() const;
  [[nodiscard]] Owned<EVP_PKEY> private_key(const std::string& password) const;

  /// It tells whether the file has changed between two readings.
  [[nodiscard]] std::size_t hash() const noexcept { return std::hash<std::string>()(text_); }

  [[noreturn]] void fail(std::error_code cause) const;

 private:
  struct Block {
    /// The block as OpenSSL would have written it.
    [[nodiscard]] Owned<BIO> open() const;

    std::string_view label;
    std::string_view body;
  };

  explicit PemFile(std::string description) noexcept : description_(std::move(description)) {}

  void read(const std::string& path);
  void unescape() noexcept;
  void find_blocks();
  /// Parses each block whose label ends with `kind`.
  template <class T, class Parse>
  std::vector<Owned<T>> parse_all(std::string_view kind, Parse parse) const;
  /// The first block whose label ends with `kind`, or null.
  [[nodiscard]] const Block* find(std::string_view kind) const noexcept;
  /// Says what the file holds in place of what was wanted, or else gives `otherwise`.
  [[noreturn]] void fail_for_lack(Fault otherwise) const;
  [[nodiscard]] bool holds(std::string_view marker) const noexcept {
    return text_.find(marker) != std::string::npos;
  }
  /// Every kind of DER file has an object identifier, whose tag is 6, and no text has that byte.
  [[nodiscard]] bool holds_der() const noexcept { return holds("\x06"); }

  std::string description_;
  std::string text_;
  std::vector<Block> blocks_;
};

}  // namespace tickloop::tls::detail
