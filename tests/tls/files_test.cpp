// Files as people have them, and the one line that a wrong one gets.
#include "tls/authority.hpp"

namespace test {
namespace {

class TlsFiles : public TlsTest {
 protected:
  static std::string with_line_ends(std::string_view text, std::string_view end) {
    std::string result;
    for (const char c : text) result += c == '\n' ? end : std::string_view(&c, 1);
    return result;
  }

  const Identity middle{"middle", {.names = "", .issuer = &root, .is_authority = true}};
  const Identity leaf{"leaf", {.issuer = &middle}};
  const std::string chain = leaf.certificate_pem() + middle.certificate_pem();
};

TEST_F(TlsFiles, EveryUsualFormLoads) {
  const Identity rsa("rsa", {.issuer = &root, .rsa = true});
  const std::string key = leaf.key_pem();
  for (const auto& [certificate, key_text, password] : std::vector<std::array<std::string, 3>>{
           {chain, key, ""},
           {with_line_ends(chain, "\r\n"), with_line_ends(key, "\r\n"), ""},
           {with_line_ends(chain, " \n  "), with_line_ends(key, "\t\n "), ""},
           {"\xEF\xBB\xBF" + chain,
            "Bag Attributes\n  localKeyID: 01\n" + key.substr(0, key.size() - 1), ""},
           {key + chain, "", ""},
           {chain + key, "", ""},
           {chain, leaf.key_pem(true), ""},
           {rsa.certificate_pem(), rsa.key_pem(true), ""},
           {chain, leaf.key_pem(false, "secret"), "secret"},
           {chain, with_line_ends(leaf.key_pem(true, "secret"), "\r\n"), "secret"}}) {
    SCOPED_TRACE(certificate + key_text);
    serve(tls::Context::server(
        {file("chain", certificate), key_text.empty() ? "" : file("key", key_text), password}));
    EXPECT_EQ(exchange(trusting()), "hello");
  }
}

TEST_F(TlsFiles, AWrongOneGetsOneLineThatNamesItAndTheCause) {
  const std::string good = file("chain.pem", chain);
  const std::string key = file("key.pem", leaf.key_pem());
  const std::string locked = file("locked.pem", leaf.key_pem(false, "secret"));
  for (const auto& [settings, name, cause] :
       std::vector<std::tuple<tls::Settings, std::string, std::string>>{
           {{good, key + "x"}, "key.pemx", "No such file"},
           {{testing::TempDir(), key}, "certificate /", "Is a directory"},
           {{"/dev/zero", key}, "/dev/zero", "too large"},
           {{file("empty", ""), key}, "empty", "it is empty"},
           {{file("text", "hello"), key}, "text", "not PEM"},
           {{file("leaf.der", leaf.certificate_der()), key}, "leaf.der", "DER"},
           {{file("cut", chain.substr(0, chain.size() - 99)), key}, "cut", "damaged"},
           {{key, good}, "key.pem", "swapped"},
           {{good}, "chain.pem", "no private key"},
           {{good, file("other.pem", middle.key_pem())}, "other.pem", "does not match"},
           {{good, locked}, "locked.pem", "no password"},
           {{good, locked, "guess"}, "locked.pem", "password is wrong"},
           {{good, key, "", key}, "ca /", "no certificate"}}) {
    const std::string message =
        message_of<std::system_error>([given = settings] { return tls::Context::server(given); });
    EXPECT_TRUE(contains(message, name));
    EXPECT_TRUE(contains(message, cause));
    EXPECT_EQ(message.find('\n'), std::string::npos);
  }
}

TEST_F(TlsFiles, ABadSettingOrAContextForTheOtherSideIsRefused) {
  const auto refusal = [](auto action) { return message_of<std::logic_error>(action); };
  auto client_side = trusting();
  const auto server_side = tls::Context::server(issue("server"));
  EXPECT_TRUE(contains(refusal([] { return tls::Context::server({}); }), "needs a certificate"));
  EXPECT_TRUE(
      contains(refusal([] { return tls::Context::client({.protocols = {""}}); }), "1 to 255"));
  EXPECT_TRUE(contains(refusal([&] { serve(client_side); }), "Context::server"));
  EXPECT_TRUE(contains(refusal([&] { exchange(server_side, "1"); }), "Context::client"));
  EXPECT_TRUE(contains(refusal([&] { client_side.add_name("a", {}); }), "for a server"));
}

TEST_F(TlsFiles, AReloadServesNewHandshakesAndAFailedOneChangesNothing) {
  const tls::Settings settings = settings_for("site", Identity("old", {.issuer = &root}));
  auto context = tls::Context::server(settings);
  serve(context);
  const Identity renewed("new", {.issuer = &root});
  EXPECT_EQ(file("site.pem", renewed.certificate_pem()), settings.certificate);
  EXPECT_THROW(context.reload(), std::system_error);
  EXPECT_EQ(exchange(trusting()), "hello");
  EXPECT_EQ(client_saw->peer_subject, "CN=old");
  EXPECT_EQ(file("site.key", renewed.key_pem()), settings.key);
  context.reload();
  EXPECT_EQ(exchange(trusting()), "hello");
  EXPECT_EQ(client_saw->peer_subject, "CN=new");
}

}  // namespace
}  // namespace test
