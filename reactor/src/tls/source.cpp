#include "tls/source.hpp"

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <stdexcept>

namespace tickloop::tls {
namespace detail {
namespace {

/// Whether `name` has as long a stretch of base64 or hexadecimal as the shortest key takes. A path
/// can be made of the same characters, but has few capitals and digits.
bool has_encoded_bytes(std::string_view name) noexcept {
  int length = 0;
  int capitals_and_digits = 0;
  for (const char c : name) {
    ++length;
    if ((c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9')) {
      ++capitals_and_digits;
    } else if ((c < 'a' || c > 'z') && c != '+' && c != '/' && c != '\\') {
      length = capitals_and_digits = 0;
    }
    if (length >= 40 && capitals_and_digits >= 12) return true;
  }
  return false;
}

/// This covers PEM, JSON, several lines of anything, binary data, and a key with no marks around
/// it.
bool may_be_a_secret(std::string_view name) noexcept {
  // A real name that was read with its line end is better shown.
  name = name.substr(0, name.find_last_not_of("\r\n") + 1);
  return name.find("-----") != std::string_view::npos ||
         name.find("\":") != std::string_view::npos ||
         std::ranges::any_of(name, [](unsigned char c) { return c < ' '; }) ||
         has_encoded_bytes(name);
}

void resolve(const Source& source, std::string& path) {
  if (path.empty()) return;
  if (source.text != nullptr)
    throw std::invalid_argument(fmt::format("give {0} or {0}_pem, and not both", source.setting));
  if (may_be_a_secret(path) && ::access(path.c_str(), F_OK) != 0) {
    const std::error_code cause(errno, std::system_category());
    throw std::system_error(cause, fmt::format("{0} (not shown, since it looks like a file's "
                                               "contents and not its name; give text as {0}_pem)",
                                               source.setting));
  }
  path = std::filesystem::absolute(path);
}

struct WipedText {
  explicit WipedText(std::string_view given) : text(given) {}
  ~WipedText() { OPENSSL_cleanse(text.data(), text.size()); }

  std::string text;
};

}  // namespace

Source Source::certificate(const Settings& settings) noexcept {
  return {"certificate", settings.certificate, settings.certificate_pem.text_.get()};
}

Source Source::key(const Settings& settings) noexcept {
  return {"key", settings.key, settings.key_pem.text_.get()};
}

Source Source::ca(const Settings& settings) noexcept {
  return {"ca", settings.ca, settings.ca_pem.text_.get()};
}

Source Source::crl(const Settings& settings) noexcept {
  return {"crl", settings.crl, settings.crl_pem.text_.get()};
}

std::string Source::description() const {
  return text != nullptr ? fmt::format("{}_pem", setting) : fmt::format("{} {}", setting, path);
}

void resolve_sources(Settings& settings) {
  resolve(Source::certificate(settings), settings.certificate);
  resolve(Source::key(settings), settings.key);
  resolve(Source::ca(settings), settings.ca);
  resolve(Source::crl(settings), settings.crl);
}

}  // namespace detail

Pem::Pem(std::string_view text) {
  const auto copy = std::make_shared<detail::WipedText>(text);
  text_ = {copy, &copy->text};
}

}  // namespace tickloop::tls
