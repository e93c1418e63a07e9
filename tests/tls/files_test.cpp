// Files as people have them, and the one line that a wrong one gets.
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>
#include <openssl/x509v3.h>

#include "tls/authority.hpp"

namespace test {
namespace {

class TlsFiles : public TlsTest {
 protected:
  /// Each way that two PEM files reach us as one.
  static std::vector<std::string> joined(const std::string& first, const std::string& second) {
    const std::string mark = "\xEF\xBB\xBF";
    const std::string cut = first.substr(0, first.size() - 1);
    std::vector<std::string> forms{cut + second,
                                   mark + first + mark + second,
                                   mark + cut + mark + second,
                                   first + "# no newline" + second,
                                   first + "subject=CN = a " + second,
                                   first + std::string(1, '\0') + second + "\x1A",
                                   "# It starts with -----BEGIN X-----.\n" + first + second};
    for (const char* end : {"\r", "\r\r\n", "\n\n", "\r\n\t"})
      forms.push_back(with_line_ends(first + second, end));
    return forms;
  }

  static void expect_refusal(const tls::Settings& settings, std::string_view cause) {
    EXPECT_TRUE(contains(
        message_of<std::system_error>([&] { return tls::Context::server(settings); }), cause));
    EXPECT_EQ(ERR_peek_error(), 0U);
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

TEST_F(TlsFiles, NoBlockIsLostHoweverFilesAreJoined) {
  const std::string key = file("key", leaf.key_pem());
  for (const std::string& text : joined(leaf.certificate_pem(), middle.certificate_pem())) {
    serve(tls::Context::server({file("chain", text), key}));
    EXPECT_EQ(exchange(trusting()), "hello") << text;
  }
  for (const std::string& text : joined(chain, leaf.key_pem(true, "secret"))) {
    serve(tls::Context::server({file("both", text), "", "secret"}));
    EXPECT_EQ(exchange(trusting()), "hello") << text;
  }
  for (const std::string& text :
       joined(Identity("x", {}).certificate_pem(), root.certificate_pem()))
    EXPECT_EQ(exchange(tls::Context::client({.ca = file("ca", text)})), "hello") << text;
  for (const std::string& text : joined(middle.list_pem(), root.list_pem({&middle}))) {
    const auto context = tls::Context::client({.ca = root_file, .crl = file("crl", text)});
    EXPECT_TRUE(contains(exchange(context), "revoked")) << text;
  }
}

TEST_F(TlsFiles, ABlockThatIsCommentedOutIsNotTrusted) {
  serve(tls::Context::server(issue("server")));
  const std::string other = Identity("other", {}).certificate_pem();
  const std::string pem = root.certificate_pem();
  const std::array forms{other + "#" + with_line_ends(pem, "\n#"),
                         "# " + with_line_ends(pem, "\n# ") + "\n" + other,
                         "// " + with_line_ends(pem, "\n// ") + "\n" + other,
                         "; From -----BEGIN X----- to -----END X-----.\n" + other};
  for (const std::string& text : forms)
    EXPECT_TRUE(contains(exchange(tls::Context::client({.ca = file("ca", text)})), "refused"));
}

TEST_F(TlsFiles, ACommentNeverHidesAListInSilence) {
  const std::string list = root.list_pem({&middle});
  const std::string commented = "# " + with_line_ends(list, "\n# ") + "\n";
  tls::Settings settings = issue("server");
  settings.ca = root_file;
  for (const std::string& part :
       {commented + list.substr(1), "### root ###" + list, "# root " + list, "########" + list}) {
    settings.crl = file("crl", middle.list_pem() + part);
    expect_refusal(settings, "damaged");
  }
}

TEST_F(TlsFiles, APartThatCannotBeReadIsNeverPassedOver) {
  const std::string good = root.certificate_pem();
  tls::Settings settings = issue("server");
  for (const auto& [part, cause] : {std::pair(good.substr(1), "damaged"),
                                    {good.substr(0, 200), "damaged"},
                                    {good.substr(0, 26) + good.substr(27), "damaged"},
                                    {good.substr(0, 99) + good.substr(199), "damaged"},
                                    {root.certificate_der(), "mixes DER"}}) {
    for (const std::string& text : {part + good, good + part}) {
      settings.ca = file("ca", text);
      expect_refusal(settings, cause);
    }
  }
}

TEST_F(TlsFiles, AnotherKindOfFileIsNamedForWhatItIsInEverySetting) {
  const std::shared_ptr<PKCS7> bundle(PKCS7_new(), PKCS7_free);
  PKCS7_set_type(bundle.get(), NID_pkcs7_signed);
  PKCS7_content_new(bundle.get(), NID_pkcs7_data);
  PKCS7_add_certificate(bundle.get(), leaf.certificate.get());
  const std::string pkcs7 = written_by([&](BIO* out) { PEM_write_bio_PKCS7(out, bundle.get()); });
  const std::shared_ptr<X509_REQ> request(
      X509_to_X509_REQ(leaf.certificate.get(), leaf.key.get(), EVP_sha256()), X509_REQ_free);
  std::string wide;
  for (const char c : chain) wide += {c, '\0'};
  const auto block = [](const char* label) {
    return fmt::format("-----BEGIN {0}-----\nb3BlbnNzaC1rZXktdjEA\n-----END {0}-----\n", label);
  };
  tls::Settings good = issue("server");
  good.ca = root_file;
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {pkcs7, "pkcs7 -print_certs"},
           {written_by([&](BIO* out) { i2d_PKCS7_bio(out, bundle.get()); }), "PKCS#7"},
           {"\xFF\xFE" + wide, "UTF-16"},
           {std::string("\xFE\xFF\0", 3) + wide, "UTF-16"},
           {chain + wide, "UTF-16"},
           {block("OPENSSH PRIVATE KEY"), "ssh-keygen"},
           {"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 alice\n", "SSH"},
           {"PuTTY-User-Key-File-3: ssh-rsa\n", "SSH"},
           {written_by([&](BIO* out) { PEM_write_bio_X509_REQ(out, request.get()); }), "request"},
           {block("NEW CERTIFICATE REQUEST"), "request"},
           {written_by([&](BIO* out) { PEM_write_bio_PUBKEY(out, leaf.key.get()); }), "public key"},
           {"0 is not DER", "not PEM"}}) {
    for (const auto setting : {&tls::Settings::certificate, &tls::Settings::key, &tls::Settings::ca,
                               &tls::Settings::crl}) {
      tls::Settings settings = good;
      settings.*setting = file("wrong", text);
      expect_refusal(settings, cause);
    }
  }
  for (const std::string& text : {chain, leaf.certificate_der()}) {
    good.crl = file("crl", text);
    expect_refusal(good, "no revocation list");
  }
  good.ca = file("ca", chain + pkcs7);
  expect_refusal(good, "PKCS#7");
}

TEST_F(TlsFiles, ALegacyCipherIsNotBlamedOnThePassword) {
  using Provider = std::shared_ptr<OSSL_PROVIDER>;
  const std::shared_ptr<OSSL_LIB_CTX> library(OSSL_LIB_CTX_new(), OSSL_LIB_CTX_free);
  OSSL_PROVIDER* const loaded = OSSL_PROVIDER_load(library.get(), "legacy");
  if (loaded == nullptr) GTEST_SKIP() << "there is no legacy provider to make such keys with";
  const Provider legacy(loaded, OSSL_PROVIDER_unload);
  const Provider usual(OSSL_PROVIDER_load(library.get(), "default"), OSSL_PROVIDER_unload);
  if (OSSL_PROVIDER_available(nullptr, "legacy") == 1) GTEST_SKIP() << "the system reads such keys";
  const std::shared_ptr<EVP_CIPHER> des(EVP_CIPHER_fetch(library.get(), "DES-CBC", nullptr),
                                        EVP_CIPHER_free);
  const std::shared_ptr<PKCS8_PRIV_KEY_INFO> plain(EVP_PKEY2PKCS8(leaf.key.get()),
                                                   PKCS8_PRIV_KEY_INFO_free);
  const std::string certificate = file("chain", chain);
  for (const int scheme : {-1, NID_pbeWithMD5AndDES_CBC, NID_pbe_WithSHA1And40BitRC2_CBC}) {
    const std::shared_ptr<X509_SIG> sealed(
        PKCS8_encrypt_ex(scheme, scheme < 0 ? des.get() : nullptr, "secret", -1, nullptr, 0, 1,
                         plain.get(), library.get(), nullptr),
        X509_SIG_free);
    const std::string text = written_by([&](BIO* out) { PEM_write_bio_PKCS8(out, sealed.get()); });
    expect_refusal({certificate, file("key", text), "secret"}, "legacy cipher");
  }
  const std::string text = written_by([&](BIO* out) {
    PEM_write_bio_PrivateKey_traditional(out, leaf.key.get(), des.get(), nullptr, 0, nullptr,
                                         const_cast<char*>("secret"));
  });
  expect_refusal({certificate, file("key", text), "secret"}, "legacy cipher");
  expect_refusal({certificate, file("key", leaf.key_pem(true, "secret")), "guess"}, "is wrong");
}

TEST_F(TlsFiles, ABadSettingOrAContextForTheOtherSideIsRefused) {
  const auto refusal = [](auto action) { return message_of<std::logic_error>(action); };
  auto client_side = trusting();
  const auto server_side = tls::Context::server(issue("server"));
  EXPECT_TRUE(contains(refusal([] { return tls::Context::server({}); }), "needs a certificate"));
  EXPECT_TRUE(
      contains(refusal([] { return tls::Context::client({.protocols = {""}}); }), "1 to 255"));
  const tls::Settings wordy{.protocols = std::vector(300, std::string(255, 'x'))};
  EXPECT_TRUE(contains(refusal([&] { return tls::Context::client(wordy); }), "32 KiB"));
  EXPECT_TRUE(contains(refusal([&] { serve(client_side); }), "Context::server"));
  EXPECT_TRUE(contains(refusal([&] { exchange(server_side, "1"); }), "Context::client"));
  EXPECT_TRUE(contains(refusal([&] { client_side.add_name("a", {}); }), "for a server"));
}

TEST_F(TlsFiles, ACertificatesExtensionsAreParsedBeforeThreadsCanShareIt) {
  serve(tls::Context::server(issue("server")));
  const auto context = trusting();
  // An extension that is deleted before any check is still known only if it was parsed on loading.
  const auto probe = [](X509_STORE_CTX* check, void* /*unused*/) {
    const X509_NAME* name = X509_get_issuer_name(X509_STORE_CTX_get0_cert(check));
    STACK_OF(X509)* found = X509_STORE_CTX_get_lookup_certs(check)(check, name);
    X509* issuer = sk_X509_value(found, 0);
    X509_EXTENSION_free(
        X509_delete_ext(issuer, X509_get_ext_by_NID(issuer, NID_subject_key_identifier, -1)));
    const bool known = X509_get0_subject_key_id(issuer) != nullptr;
    sk_X509_pop_free(found, X509_free);
    return known ? 1 : 0;
  };
  SSL_CTX_set_cert_verify_callback(context.native_handle(), probe, nullptr);
  EXPECT_EQ(exchange(context), "hello");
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
