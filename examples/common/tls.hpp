// The TLS flags of the example programs. Without OpenSSL they still parse, and say what to install.
#pragma once

#include <optional>
#include <tickloop/tls.hpp>

#include "common/program.hpp"

namespace example {

/// Adds `--tls-cert` and `--tls-key`.
class ServerTls {
 public:
  explicit ServerTls(Flags& flags);

  /// Reads the files, once the flags are parsed, and throws if they cannot be used. The result is
  /// for `ConnectionOptions::tls`, and is null if TLS was not asked for.
  [[nodiscard]] const tickloop::tls::Context* load();
  /// While the result lives, SIGHUP reads the files again. If that fails, it prints one line and
  /// keeps the old ones. Without TLS, SIGHUP is left as it was.
  [[nodiscard]] std::optional<tickloop::Signal> reload_on_hangup(tickloop::Loop& loop);

 private:
  tickloop::tls::Settings settings_;
  std::optional<tickloop::tls::Context> context_;
};

/// Adds `--tls` and `--tls-ca`.
class ClientTls {
 public:
  explicit ClientTls(Flags& flags);

  /// As `ServerTls::load`.
  [[nodiscard]] const tickloop::tls::Context* load();

 private:
  bool wanted_ = false;
  tickloop::tls::Settings settings_;
  std::optional<tickloop::tls::Context> context_;
};

}  // namespace example
