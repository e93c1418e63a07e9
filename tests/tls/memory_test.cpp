// Certificates, keys and trust that are given as text, and rotating them.
#include <openssl/pem.h>

#include "support/seeds.hpp"
#include "tls/trust.hpp"

namespace test {
namespace {

using Setting = std::tuple<std::string, std::string tls::Settings::*, tls::Pem tls::Settings::*>;

class TlsMemory : public TlsTrust {
 protected:
  /// A server that lets in alice, and has revoked bob.
  [[nodiscard]] tls::Settings strict(const Identity& identity) const {
    tls::Settings settings = identity.in_memory();
    settings.ca_pem = root_pem;
    settings.crl_pem = middle.list_pem({&bob});
    return settings;
  }

  void expect_strict(const std::string& name = "localhost") {
    EXPECT_EQ(verdict_on({alice, middle}, name), "new");
    EXPECT_TRUE(contains(verdict_on({bob, middle}, name), "revoked"));
    EXPECT_TRUE(contains(verdict_on({}, name), "did not return a certificate"));
  }

  /// The subject of the certificate that alice is shown under `name`, or her error.
  std::string shown(const std::string& name = "localhost") {
    const std::string outcome = exchange(tls::Context::client(
        {.server_name = name,
         .certificate_pem = alice.certificate_pem() + middle.certificate_pem() + alice.key_pem(),
         .ca_pem = root_pem}));
    return outcome == "hello" ? client_saw->peer_subject : outcome;
  }

  static std::string refusal_of(const tls::Settings& settings) {
    return message_of<std::exception>([&] { return tls::Context::server(settings); });
  }

  static std::string base64_of(const std::string& bytes) {
    std::vector<unsigned char> text(2 * bytes.size() + 8);
    const int size =
        EVP_EncodeBlock(text.data(), reinterpret_cast<const unsigned char*>(bytes.data()),
                        static_cast<int>(bytes.size()));
    return {text.begin(), text.begin() + size};
  }

  /// `text`, after a random journey through editors, shells and JSON.
  static std::string worn(std::string text, Random& random) {
    const auto one_of = [&](std::vector<std::string> all) { return all[random.below(all.size())]; };
    if (random.below(2) == 0) text.pop_back();
    text = replaced(text, '/', one_of({"/", "\\/"}));
    text = replaced(text, '+', one_of({"+", "\\u002B"}));
    text = replaced(text, '=', one_of({"=", "\\u003d"}));
    text = with_line_ends(text, one_of({"\n", "\r\n", "\r", "\\n", "\\r\\n", "\\\\n", "\\u000a",
                                        "\\n\\\n", "\\n\n", " "}) +
                                    one_of({"", "    ", "\t", "\\t"}));
    const std::string quote = one_of({"", "\"", "'"});
    return one_of({"", "\xEF\xBB\xBF", "\n  "}) + quote + text + quote;
  }

  const Identity first{"first", {.names = "DNS:localhost,DNS:name", .issuer = &root}};
  const Identity second{"second", {.names = "DNS:localhost,DNS:name", .issuer = &root}};
  const std::vector<Setting> settings_with_text{
      {"certificate", &tls::Settings::certificate, &tls::Settings::certificate_pem},
      {"key", &tls::Settings::key, &tls::Settings::key_pem},
      {"ca", &tls::Settings::ca, &tls::Settings::ca_pem},
      {"crl", &tls::Settings::crl, &tls::Settings::crl_pem}};
};

TEST_F(TlsMemory, TextAsPeopleHaveItGivesWhatCleanTextDoes) {
  const Identity leaf("leaf", {.issuer = &middle});
  for_each_seed(30, [&](Random& random) {
    const std::string password = random.below(2) == 0 ? "secret" : "";
    // What matters is the second block of each.
    serve(tls::Context::server(
        {.password = password,
         .certificate_pem = worn(leaf.certificate_pem() + middle.certificate_pem(), random),
         .key_pem = worn(leaf.key_pem(random.below(2) == 0, password), random),
         .ca_pem = worn(first.certificate_pem() + root_pem, random),
         .crl_pem = worn(root.list_pem() + middle.list_pem({&bob}), random)}));
    EXPECT_EQ(shown(), "CN=leaf");
    EXPECT_TRUE(contains(verdict_on({bob, middle}), "revoked"));
  });
}

TEST_F(TlsMemory, TextsMixWithFilesAndMayHaveNoLineEndsOrBeDer) {
  const auto list = middle.list({&bob});
  serve(tls::Context::server(
      {.certificate = file("first", first.certificate_pem()),
       .key_pem = with_line_ends(first.key_pem(), ""),
       .ca_pem = with_line_ends(second.certificate_pem() + root_pem, ""),
       .crl_pem = written_by([&](BIO* out) { i2d_X509_CRL_bio(out, list.get()); })}));
  expect_strict();
}

TEST_F(TlsMemory, AnEmptyTextNeverTurnsACheckOff) {
  auto context = tls::Context::server(strict(first));
  for (const auto& [name, path, text] : settings_with_text) {
    for (const char* empty : {static_cast<const char*>(nullptr), "", " \r\n"}) {
      tls::Settings settings = strict(first);
      settings.*text = empty;
      for (const std::function<void()>& load : std::vector<std::function<void()>>{
               [&] { std::ignore = tls::Context::server(settings); },
               [&] { std::ignore = tls::Context::client(settings); },
               [&] { context.add_name("name", settings); }, [&] { context.reload(settings); }}) {
        EXPECT_TRUE(contains(message_of<std::system_error>(load), name + "_pem: it is empty"));
      }
    }
  }
}

TEST_F(TlsMemory, AWrongTextGetsItsSettingAndTheCause) {
  const std::string key = first.key_pem();
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"/srv/site.key", "key_pem: it is not PEM"},
           {"\"\"", "key_pem: it is not PEM"},
           {base64_of(key), "key_pem: it is PEM that has been encoded again"},
           {key.substr(0, key.find('\n')), "key_pem: a PEM block in it is damaged"},
           {with_line_ends(key, "n"), "key_pem: a PEM block in it is damaged"},
           {std::string(5'000'000, 'x'), "key_pem: File too large"},
           {second.key_pem(), "key_pem for certificate_pem: the key does not match"}}) {
    EXPECT_TRUE(
        contains(refusal_of({.certificate_pem = first.certificate_pem(), .key_pem = text}), cause));
  }
  for (const auto& [name, path, text] : settings_with_text) {
    tls::Settings settings = strict(first);
    settings.*path = root_file;
    EXPECT_TRUE(contains(refusal_of(settings), name + "_pem, and not both"));
  }
}

TEST_F(TlsMemory, ACommentHidesNoListOnceLineEndsAreLost) {
  tls::Settings settings = strict(first);
  settings.crl_pem = with_line_ends(middle.list_pem() + "# root\n" + root.list_pem({&middle}), " ");
  EXPECT_TRUE(contains(refusal_of(settings), "were its line ends lost?"));
}

TEST_F(TlsMemory, AKeyThatIsGivenAsAFilesNameIsNeverShown) {
  const std::string pem = first.key_pem();
  const std::string der = written_by([&](BIO* out) { i2d_PrivateKey_bio(out, first.key.get()); });
  std::string hex;
  for (const char c : der.substr(7, 32)) hex += fmt::format("{:02x}", static_cast<std::uint8_t>(c));
  const std::string body = base64_of(der);
  for (const auto& [name, path, text] : settings_with_text) {
    for (const std::string& key :
         {pem, with_line_ends(pem, "\\n"), with_line_ends(pem, " "), "/srv/" + pem, base64_of(pem),
          body, body.substr(0, 64), der, hex, std::string(R"({"kty":"EC","d":"a-b_c"})")}) {
      tls::Settings settings = strict(first);
      settings.*text = {};
      settings.*path = key;
      const std::string message = refusal_of(settings);
      EXPECT_TRUE(contains(message, "give text as " + name + "_pem"));
      for (std::size_t at = 0; at + 8 <= key.size(); ++at)
        ASSERT_EQ(message.find(key.substr(at, 8)), std::string::npos) << message;
    }
  }
}

TEST_F(TlsMemory, ARealFilesNameIsStillShownAndAnOddOneStillLoads) {
  const std::string missing = file("a", "") + "-b/Projects/service/deployment/certificates/server";
  EXPECT_TRUE(contains(refusal_of({missing}), missing));
  serve(tls::Context::server(
      {file(std::string(64, '7') + "-----", first.certificate_pem() + first.key_pem())}));
  EXPECT_EQ(shown(), "CN=first");
}

TEST_F(TlsMemory, AReloadRotatesTheTextAndAFailedOneChangesNothing) {
  auto context = tls::Context::server(strict(first));
  serve(context);
  Visitor visitor{{alice, middle}};
  EXPECT_EQ(visit(visitor), "new");
  tls::Settings settings = strict(first);
  settings.certificate_pem = second.certificate_pem();
  EXPECT_THROW(context.reload(settings), std::system_error);
  EXPECT_EQ(shown(), "CN=first");
  EXPECT_EQ(visit(visitor), "resumed");

  settings.key_pem = second.key_pem();
  context.reload(settings);
  EXPECT_EQ(visit(visitor), "new");
  context.reload();
  EXPECT_EQ(shown(), "CN=second");
  expect_strict();
}

TEST_F(TlsMemory, AClientRotatesItsCertificateAndItsTrust) {
  serve(tls::Context::server(strict(first)));
  const auto settings = [&](const Identity& identity, const Identity& authority) {
    return tls::Settings{.server_name = "localhost",
                         .certificate_pem = identity.certificate_pem() + middle.certificate_pem(),
                         .key_pem = identity.key_pem(),
                         .ca_pem = authority.certificate_pem()};
  };
  auto context = tls::Context::client(settings(bob, second));
  EXPECT_TRUE(contains(exchange(context), "certificate is refused"));
  context.reload(settings(alice, root));
  EXPECT_EQ(exchange(context), "hello");
  EXPECT_EQ(server_saw->peer_subject, "CN=alice");
}

TEST_F(TlsMemory, ANameRotatesByItselfAndFollowsTheContextsTrust) {
  tls::Settings settings = strict(first);
  settings.crl_pem = middle.list_pem();
  auto context = tls::Context::server(settings);
  context.add_name("name", first.in_memory());
  serve(context);
  context.add_name("name", second.in_memory());
  EXPECT_EQ(verdict_on({bob, middle}, "name"), "new");
  context.reload(strict(first));
  EXPECT_EQ(shown(), "CN=first");
  EXPECT_EQ(shown("name"), "CN=second");
  expect_strict("name");
}

TEST_F(TlsMemory, ANamesOwnTrustHoldsOnAServerThatHasNone) {
  auto context = tls::Context::server(first.in_memory());
  context.add_name("name", strict(second));
  serve(context);
  EXPECT_EQ(verdict_on({}), "new");
  expect_strict("name");
}

TEST_F(TlsMemory, TheSameCaUnderANameIsNoWayAroundAMissingList) {
  auto context = tls::Context::server(strict(first));
  tls::Settings named = second.in_memory();
  named.ca_pem = with_line_ends(root_pem, "\r\n");
  context.add_name("name", named);
  serve(context);
  EXPECT_TRUE(contains(verdict_on({second}, "name"), "add the revocation list"));
}

TEST_F(TlsMemory, ARotationNeverDropsACheckOrIgnoresASetting) {
  const auto refusal = [](auto action) { return message_of<std::invalid_argument>(action); };
  auto context = tls::Context::server(strict(first));
  context.add_name("name", strict(first));
  tls::Settings settings = second.in_memory();
  for (const char* cause : {"leave out the ca", "leave out the crl"}) {
    EXPECT_TRUE(contains(refusal([&] { context.reload(settings); }), cause));
    // The name may fall back on the context's ca.
    EXPECT_TRUE(
        contains(refusal([&] { context.add_name("name", settings); }), "leave out the crl"));
    settings.ca = root_file;
  }
  auto open = tls::Context::server(first.in_memory());
  EXPECT_TRUE(contains(refusal([&] { open.reload(settings); }), "cannot add a ca"));
  open.add_name("name", settings);
  EXPECT_TRUE(
      contains(refusal([&] { open.add_name("name", second.in_memory()); }), "leave out the ca"));
  auto client = tls::Context::client_without_verification();
  for (const tls::Settings& changed :
       {tls::Settings{.server_name = "a"}, {.protocols = {"h2"}}, {.handshake_timeout = 1s}})
    EXPECT_TRUE(contains(refusal([&] { client.reload(changed); }), "cannot change"));
}

TEST_F(TlsMemory, AHandshakeUnderWayDoesNotOutlastARevocation) {
  auto context = tls::Context::server(strict(first));
  serve(context);
  tls::Settings settings = strict(first);
  settings.crl_pem = middle.list_pem({&alice});
  Visitor visitor{.chain = {alice, middle}, .after_hello = [&] { context.reload(settings); }};
  EXPECT_EQ(visit(visitor), "refused");
}

}  // namespace
}  // namespace test
