// A server that asks for client certificates, and a client that can resume.
#pragma once

#include "tls/authority.hpp"

namespace test {

/// OpenSSL's own client, which keeps its last ticket.
struct Visitor {
  std::vector<Identity> chain;
  std::string name = "localhost";
  int version = TLS1_3_VERSION;
  std::shared_ptr<SSL_SESSION> session{};
  int authorities_named = 0;
  // These run once the server has accepted the socket, and once it has answered the ClientHello.
  std::function<void()> before_hello{};
  std::function<void()> after_hello{};
};

class TlsTrust : public TlsTest {
 protected:
  /// "new", "resumed" or "refused".
  std::string visit(Visitor& visitor) {
    const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
    SSL_CTX_set_max_proto_version(context.get(), visitor.version);
    SSL_CTX_set_max_cert_list(context.get(), 16384);  // Some clients take no longer message.
    SSL_CTX_set1_groups_list(context.get(), "X25519:P-256");
    if (visitor.before_hello) run_until(loop, [&] { return server.size() == 0; });
    const Peer socket(server.address());
    const std::shared_ptr<SSL> owned(SSL_new(context.get()), SSL_free);
    SSL* ssl = owned.get();
    SSL_set_fd(ssl, socket.fd());
    SSL_set_tlsext_host_name(ssl, visitor.name.c_str());
    SSL_set_connect_state(ssl);
    if (visitor.session) SSL_set_session(ssl, visitor.session.get());
    for (const Identity& each : visitor.chain) {
      if (&each == visitor.chain.data()) {
        SSL_use_cert_and_key(ssl, each.certificate.get(), each.key.get(), nullptr, 1);
      } else {
        SSL_add1_chain_cert(ssl, each.certificate.get());
      }
    }
    char byte = 'x';
    std::signal(SIGPIPE, SIG_IGN);
    if (visitor.before_hello) {
      EXPECT_TRUE(run_until(loop, [&] { return server.size() == 1; }));
      visitor.before_hello();
    }
    if (visitor.after_hello) {
      SSL_do_handshake(ssl);
      EXPECT_TRUE(run_until(loop, [&] { return ::recv(socket.fd(), &byte, 1, MSG_PEEK) == 1; }));
      visitor.after_hello();
    }
    for (const bool writing : {true, false}) {
      int result = 0;
      run_until(loop, [&] {
        result = writing ? SSL_write(ssl, &byte, 1) : SSL_read(ssl, &byte, 1);
        return result > 0 || SSL_get_error(ssl, result) != SSL_ERROR_WANT_READ;
      });
      if (result <= 0) return "refused";
    }
    visitor.session.reset(SSL_get1_session(ssl), SSL_SESSION_free);
    visitor.authorities_named = std::max(sk_X509_NAME_num(SSL_get0_peer_CA_list(ssl)), 0);
    SSL_shutdown(ssl);
    return SSL_session_reused(ssl) == 1 ? "resumed" : "new";
  }

  /// "new", or the server's error.
  std::string verdict_on(std::vector<Identity> chain, const std::string& name = "localhost",
                         int version = TLS1_3_VERSION) {
    server_errors.clear();
    Visitor visitor{std::move(chain), name, version};
    if (visit(visitor) == "new") return "new";
    EXPECT_TRUE(run_until(loop, [&] { return !server_errors.empty(); }));
    return server_errors.at(0);
  }

  /// A server's settings, with files of their own for the texts that are not empty.
  tls::Settings with(const std::string& ca, const std::string& crl = {}) {
    tls::Settings settings = site;
    if (!ca.empty()) settings.ca = file(fmt::format("ca{}", ++files_), ca);
    if (!crl.empty()) settings.crl = file(fmt::format("crl{}", ++files_), crl);
    return settings;
  }

  static void add_list(SSL_CTX* context, const std::shared_ptr<X509_CRL>& list) {
    X509_STORE_add_crl(SSL_CTX_get_cert_store(context), list.get());
    X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_CRL_CHECK);
  }

  const tls::Settings site = issue("site");
  const std::string root_pem = root.certificate_pem();
  const Identity middle{"middle", {.names = "", .issuer = &root, .is_authority = true}};
  const Identity alice{"alice", {.issuer = &middle}};
  const Identity bob{"bob", {.issuer = &middle}};

 private:
  int files_ = 0;
};

}  // namespace test
