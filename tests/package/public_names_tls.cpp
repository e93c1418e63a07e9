// Uses every public name of the TLS layer, as public_names.cpp does for the rest.
#include <tickloop/net/connection_options.hpp>
#include <tickloop/tls.hpp>

namespace public_names {

using namespace tickloop;

bool use_tls(Connection& connection, std::error_code error) {
  const tls::Settings settings{.certificate = "",
                               .key = "",
                               .password = "",
                               .ca = "",
                               .server_name = "",
                               .protocols = {"h2"},
                               .handshake_timeout = std::chrono::seconds(1),
                               .crl = "",
                               .certificate_pem = "",
                               .key_pem = std::string(),
                               .ca_pem = std::string_view(),
                               .crl_pem = tls::Pem()};
  tls::Context context = tls::Context::server(settings);
  context = tls::Context::client();
  context = tls::Context::client(settings);
  context = tls::Context::client_without_verification();
  context = tls::Context::client_without_verification(settings);
  context.reload();
  context.reload(settings);
  context.add_name("name", settings);
  const Encryption* encryption = &context;
  const ConnectionOptions options{.tls = encryption};
  static_assert(std::is_trivially_copyable_v<ConnectionOptions>);
  if (error == tls::make_error_code(tls::Errc::truncated)) return false;
  tls::start(connection, context);
  tls::start(connection, context, "name");
  const tls::Info info = tls::info(connection).value();
  const std::string text =
      info.version + info.cipher + info.protocol + info.server_name + info.peer_subject;
  return error == tls::Errc::truncated && context.native_handle() != nullptr &&
         options.tls != nullptr && text.empty() && info.peer_dns_names == info.peer_ip_addresses &&
         info.peer_uris == info.peer_emails;
}

}  // namespace public_names
