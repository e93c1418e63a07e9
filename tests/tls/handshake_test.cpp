// Who is let in, who is refused, and how long a handshake may take.
#include "tls/authority.hpp"

namespace test {
namespace {

using Handshakes = TlsTest;

TEST_F(Handshakes, ABadCertificateIsRefusedWithItsCauseAndNoOnOpen) {
  const Identity middle("middle", {.names = "", .issuer = &root, .is_authority = true});
  for (const auto& [identity, name, cause] :
       std::vector<std::tuple<Identity, std::string, std::string>>{
           {{"a", {.issuer = &root}}, "other", "hostname mismatch"},
           {{"a", {.issuer = &root}}, "127.0.0.2", "IP address mismatch"},
           {{"localhost", {.names = "", .issuer = &root}}, "localhost", "hostname mismatch"},
           {{"a", {.names = "DNS:w*.example.com", .issuer = &root}},
            "www.example.com",
            "hostname mismatch"},
           {{"a", {.names = "DNS:a.example.com", .issuer = &root}},
            ".example.com",
            "no valid name"},
           {{"a", {.issuer = &root}}, ".", "no valid name"},
           {{"a", {.issuer = &root, .expired = true}}, "", "expired"},
           {{"a", {}}, "", "self-signed"},
           {{"a", {.issuer = &middle}}, "", "intermediate"}}) {
    serve(tls::Context::server(settings_for("bad", identity)));
    EXPECT_TRUE(contains(exchange(trusting(name)), cause));
    EXPECT_FALSE(client_saw);
    EXPECT_TRUE(opened.empty() && closed.empty());
  }
  EXPECT_TRUE(contains(exchange(tls::Context::client()), "refused"));
  EXPECT_EQ(exchange(tls::Context::client_without_verification()), "hello");
}

TEST_F(Handshakes, TrustingAnIntermediateLetsInWhatItIssuedAndNothingElseOfItsRoot) {
  const Identity middle("middle", {.names = "", .issuer = &root, .is_authority = true});
  const auto trust = tls::Context::client({.ca = file("middle.pem", middle.certificate_pem())});
  serve(tls::Context::server(settings_for("below", Identity("a", {.issuer = &middle}))));
  EXPECT_EQ(exchange(trust), "hello");
  serve(tls::Context::server(issue("beside")));
  EXPECT_TRUE(contains(exchange(trust), "refused"));
}

TEST_F(Handshakes, ANameIsCheckedHoweverItIsWrittenAndAnAddressIsNotSentAsOne) {
  serve(tls::Context::server(issue("a", "DNS:localhost,IP:127.0.0.1,IP:fe80::1")));
  for (const auto& [name, sent] :
       {std::pair("", ""), {" LocalHost. ", "localhost"}, {"[fe80::1%lo]", ""}}) {
    EXPECT_EQ(exchange(trusting(name)), "hello");
    EXPECT_EQ(server_saw->server_name, sent);
  }
  EXPECT_EQ(exchange(trusting(), {"localhost", server.address().port()}), "hello");
  EXPECT_EQ(server_saw->server_name, "localhost");
  EXPECT_EQ(client_saw->version, "TLSv1.3");
  EXPECT_EQ(client_saw->cipher, server_saw->cipher);
}

TEST_F(Handshakes, AUnixAddressHasNoNameToCheck) {
  const auto context = tls::Context::server(issue("a"));
  server = Server(loop, fmt::format("unix:@tickloop-tls-{}", ::getpid()), {.on_data = echo},
                  {.tls = &context});
  EXPECT_TRUE(contains(exchange(trusting()), "set server_name"));
  EXPECT_EQ(exchange(trusting("localhost")), "hello");
}

TEST_F(Handshakes, TheServersFavouriteProtocolWinsAndNoneInCommonIsRefused) {
  tls::Settings settings = issue("a");
  settings.protocols = {"h2", "http/1.1"};
  serve(tls::Context::server(settings));
  EXPECT_EQ(exchange(tls::Context::client({.ca = root_file, .protocols = {"http/1.1", "h2"}})),
            "hello");
  EXPECT_EQ(client_saw->protocol + server_saw->protocol, "h2h2");
  EXPECT_TRUE(contains(exchange(tls::Context::client({.ca = root_file, .protocols = {"imap"}})),
                       "no application protocol"));
}

TEST_F(Handshakes, ANameHasItsOwnCertificateAndIsNoWayAroundClientCertificates) {
  for (const bool set_on_main : {true, false}) {
    tls::Settings main = issue("main");
    tls::Settings second = issue("second", "DNS:*.example.com");
    (set_on_main ? main : second).ca = root_file;
    auto context = tls::Context::server(main);
    serve(context);
    context.add_name("*.Example.com", second);
    EXPECT_TRUE(contains(exchange(trusting("www.example.com")), "wants a client certificate"));
    EXPECT_EQ(exchange(trusting()) == "hello", !set_on_main);

    tls::Settings alice = issue("alice");
    alice.ca = root_file;
    alice.server_name = "www.example.com";
    EXPECT_EQ(exchange(tls::Context::client(alice)), "hello");
    EXPECT_EQ(client_saw->peer_subject + server_saw->peer_subject, "CN=secondCN=alice");
    alice = settings_for("mallory", Identity("alice", {}));
    alice.server_name = "www.example.com";
    EXPECT_TRUE(
        contains(exchange(tls::Context::client_without_verification(alice)), "does not trust"));
  }
}

/// OpenSSL's own client, on a plain socket, which can resume a session.
class Resumption : public TlsTest, public testing::WithParamInterface<int> {
 protected:
  /// "new", "resumed" or "refused".
  std::string visit(const char* name) {
    const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
    SSL_CTX_set_max_proto_version(context.get(), GetParam());
    const Peer socket(server.address());
    const std::shared_ptr<SSL> ssl(SSL_new(context.get()), SSL_free);
    SSL_set_fd(ssl.get(), socket.fd());
    SSL_set_tlsext_host_name(ssl.get(), name);
    SSL_set_connect_state(ssl.get());
    if (session) SSL_set_session(ssl.get(), session.get());
    if (identity) {
      SSL_use_certificate(ssl.get(), identity->certificate.get());
      SSL_use_PrivateKey(ssl.get(), identity->key.get());
    }
    char byte = 'x';
    const auto succeeds = [&](auto call) {
      int result = 0;
      run_until(loop, [&] {
        return (result = call()) > 0 || SSL_get_error(ssl.get(), result) != SSL_ERROR_WANT_READ;
      });
      return result > 0;
    };
    std::signal(SIGPIPE, SIG_IGN);
    if (!succeeds([&] { return SSL_write(ssl.get(), &byte, 1); }) ||
        !succeeds([&] { return SSL_read(ssl.get(), &byte, 1); }))
      return "refused";
    session.reset(SSL_get1_session(ssl.get()), SSL_SESSION_free);
    SSL_shutdown(ssl.get());
    return SSL_session_reused(ssl.get()) == 1 ? "resumed" : "new";
  }

  std::shared_ptr<SSL_SESSION> session;
  std::optional<Identity> identity;
};

TEST_P(Resumption, WorksButNeverCarriesASessionToAStricterNameOrPastAReload) {
  auto context = tls::Context::server(issue("open"));
  tls::Settings strict = issue("strict");
  strict.ca = file("clients.pem", root.certificate_pem());
  context.add_name("strict", strict);
  serve(context);
  EXPECT_EQ(visit("open"), "new");
  EXPECT_EQ(visit("open"), "resumed");
  EXPECT_EQ(visit("strict"), "refused");

  session.reset();
  identity.emplace("alice", Identity::Wishes{.issuer = &root});
  EXPECT_EQ(visit("strict"), "new");
  EXPECT_EQ(visit("strict"), "resumed");
  EXPECT_EQ(server_saw->peer_subject, "CN=alice");
  strict.ca =
      file("clients.pem", Identity("another root", {.is_authority = true}).certificate_pem());
  context.reload();
  EXPECT_EQ(visit("strict"), "refused");
}

INSTANTIATE_TEST_SUITE_P(, Resumption, testing::Values(TLS1_2_VERSION, TLS1_3_VERSION));

TEST_F(Handshakes, ASilentOrDrippingClientHoldsItsSlotOnlyUntilTheTimeout) {
  serve(tls::Context::server(issue("a")), {.idle_timeout = 1s});
  const Peer silent(server.address());
  Peer dripping(server.address());
  for (const char byte : std::string("\x16\x03\x01\x02\x00"
                                     "abcd",
                                     9)) {
    say(dripping, {&byte, 1});
    loop.advance(1s);
  }
  EXPECT_EQ(server.size(), 2U);
  loop.advance(1s);
  EXPECT_EQ(server.size(), 0U);
  ASSERT_EQ(server_errors.size(), 2U);
  EXPECT_TRUE(contains(server_errors[0], "timed out"));
}

TEST_F(Handshakes, AClientWhoseServerIsSilentFailsOrIsClosedWithoutAWord) {
  const Port port;
  port.listen(8);
  const auto context = trusting();
  Client client(loop, port.address(),
                {.on_error = [this](const std::system_error& error) { log += error.what(); }},
                {.tls = &context});
  client.connect();
  loop.advance(1s);
  EXPECT_EQ(client.connection(), nullptr);
  client.close();
  client.connect();
  loop.advance(10s - 1ns);
  EXPECT_EQ(log, "");
  loop.advance(1ns);
  EXPECT_EQ(log, fmt::format("handshake with {}: Connection timed out", port.address()));
}

TEST_F(Handshakes, ACrowdIsSpreadOverManyTurnsAndAllGetIn) {
  serve(tls::Context::server(issue("a")));
  const auto context = trusting();
  std::vector<Client> clients(200);
  for (Client& client : clients)
    (client = Client(loop, server.address(), {}, {.tls = &context})).connect();
  std::size_t most_in_a_turn = 0;
  ASSERT_TRUE(run_until(loop, [&, before = std::size_t{0}]() mutable {
    most_in_a_turn = std::max(most_in_a_turn, opened.size() - std::exchange(before, opened.size()));
    return opened.size() == clients.size();
  }));
  EXPECT_GT(loop.stats().turns, 15U) << "the most in a turn were " << most_in_a_turn;
}

}  // namespace
}  // namespace test
