// Where a certificate, a key, a `ca` or a `crl` comes from: a file, or text in memory.
#pragma once

#include <string>
#include <string_view>
#include <tickloop/tls.hpp>

namespace tickloop::tls::detail {

/// A view of one pair of settings, such as `ca` and `ca_pem`.
struct Source {
  static Source certificate(const Settings& settings) noexcept;
  static Source key(const Settings& settings) noexcept;
  static Source ca(const Settings& settings) noexcept;
  static Source crl(const Settings& settings) noexcept;

  /// Text is given even if it is empty.
  [[nodiscard]] bool is_given() const noexcept { return text != nullptr || !path.empty(); }
  /// What a message calls it, such as "key /srv/site.key" or "key_pem".
  [[nodiscard]] std::string description() const;

  std::string_view setting;
  std::string_view path;
  const std::string* text;  // It is null for a file.
};

/// Makes the paths absolute, since a daemon may have changed directory by the time that it reloads.
/// Throws for a file that is also given as text, and for text that is given as a file's name. So
/// afterwards a path is safe to show.
void resolve_sources(Settings& settings);

}  // namespace tickloop::tls::detail
