#include "common/tls.hpp"

namespace example {
namespace {

using tickloop::tls::Context;
using tickloop::tls::Settings;

#ifdef EXAMPLES_HAVE_TLS
Context server_context(const Settings& settings) { return Context::server(settings); }
Context client_context(const Settings& settings) { return Context::client(settings); }
void reload(Context& context) { context.reload(); }
#else
[[noreturn]] void ask_for_openssl() {
  throw std::runtime_error("TLS needs OpenSSL 3: install libssl-dev, and build this program again");
}
Context server_context(const Settings& /*settings*/) { ask_for_openssl(); }
Context client_context(const Settings& /*settings*/) { ask_for_openssl(); }
void reload(Context& /*context*/) { ask_for_openssl(); }
#endif

}  // namespace

ServerTls::ServerTls(Flags& flags) {
  flags.add_path("--tls-cert", settings_.certificate,
                 "Serve TLS with this PEM certificate chain; SIGHUP reloads it");
  flags.add_path("--tls-key", settings_.key, "Its private key, unless that is in the same file");
}

const Context* ServerTls::load() {
  if (!settings_.certificate.empty()) return &context_.emplace(server_context(settings_));
  if (!settings_.key.empty()) throw std::invalid_argument("--tls-key needs --tls-cert");
  return nullptr;
}

std::optional<tickloop::Signal> ServerTls::reload_on_hangup(tickloop::Loop& loop) {
  if (!context_) return std::nullopt;
  return std::make_optional<tickloop::Signal>(loop, SIGHUP, [context = *context_]() mutable {
    try {
      reload(context);
    } catch (const std::exception& error) {
      report_failure_after("not reloaded: ", error);
    }
  });
}

ClientTls::ClientTls(Flags& flags) {
  flags.add_switch("--tls", wanted_, "Use TLS, and trust the system's roots");
  flags.add_path("--tls-ca", settings_.ca, "Use TLS, and trust only these PEM certificates");
}

const Context* ClientTls::load() {
  if (!wanted_ && settings_.ca.empty()) return nullptr;
  return &context_.emplace(client_context(settings_));
}

}  // namespace example
