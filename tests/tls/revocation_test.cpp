// Whom the lists of the setting `crl` refuse, and whom they let in.
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "tls/trust.hpp"

namespace test {
namespace {

/// Adds an extension, written as in OpenSSL's configuration, and signs the list again.
std::string extended(const Identity& issuer, const std::shared_ptr<X509_CRL>& list, int kind,
                     const char* value) {
  X509V3_CTX context;
  X509V3_set_ctx(&context, issuer.certificate.get(), nullptr, nullptr, list.get(), 0);
  X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, &context, kind, value);
  EXPECT_EQ(X509_CRL_add_ext(list.get(), extension, -1), 1);
  X509_EXTENSION_free(extension);
  X509_CRL_sign(list.get(), issuer.key.get(), EVP_sha256());
  return written_by([&](BIO* out) { PEM_write_bio_X509_CRL(out, list.get()); });
}

/// A list that puts a certificate on hold.
std::string holding(const Identity& issuer, const Identity& held, long age) {
  const std::shared_ptr<X509_CRL> list = issuer.list({&held}, 0, age);
  const std::shared_ptr<ASN1_ENUMERATED> reason(ASN1_ENUMERATED_new(), ASN1_ENUMERATED_free);
  ASN1_ENUMERATED_set(reason.get(), CRL_REASON_CERTIFICATE_HOLD);
  X509_REVOKED_add1_ext_i2d(sk_X509_REVOKED_value(X509_CRL_get_REVOKED(list.get()), 0),
                            NID_crl_reason, reason.get(), 0, 0);
  return extended(issuer, list, NID_authority_key_identifier, "keyid");
}

TEST_F(TlsTrust, AListRefusesWhomItRevokesAndLocksNobodyElseOut) {
  const std::string middle_pem = middle.certificate_pem();
  const std::string none = middle.list_pem();
  const std::time_t past = std::time(nullptr) - 60;
  const auto der = [](const std::shared_ptr<X509_CRL>& list) {
    return written_by([&](BIO* out) { i2d_X509_CRL_bio(out, list.get()); });
  };
  const Identity impostor("middle", {.is_authority = true});
  const tls::Settings alices{
      .certificate = file("alice", alice.certificate_pem() + middle_pem + alice.key_pem())};
  for (const auto& [ca, crl, outcome] : std::vector<std::array<std::string, 3>>{
           {root_pem, middle.list_pem({&bob}), "new"},
           {root_pem, none + root.list_pem(), "new"},
           {middle_pem, none, "new"},
           {middle_pem, none + root.list_pem(), "new"},
           {root_pem + middle_pem, none, "new"},
           {alice.certificate_pem(), none, "new"},
           {root_pem, middle.list_pem({}, past, 7000) + none, "new"},
           {root_pem, der(middle.list()), "new"},
           {root_pem, middle.list_pem({&bob, &alice}), "revoked"},
           {middle_pem, middle.list_pem({&alice}), "revoked"},
           {alice.certificate_pem(), middle.list_pem({&alice}), "revoked"},
           {root_pem, none + middle.list_pem({&alice}, 0, 60), "revoked"},
           {root_pem, none + root.list_pem({&middle}), "revoked"},
           {middle_pem, none + root.list_pem({&middle}), "revoked"},
           {root_pem + middle_pem, none + root.list_pem({&middle}), "revoked"},
           {root_pem, der(middle.list()) + der(root.list({&middle})) + "\n", "revoked"},
           {root_pem, root.list_pem(), "add the revocation list of its issuer"},
           {root_pem, middle.list_pem({}, past), "current revocation list"},
           {root_pem, none + root.list_pem({}, past), "current revocation list"},
           {root_pem, middle.list_pem({}, 0, -600), "current revocation list"},
           {root_pem, impostor.list_pem(), "current revocation list"}}) {
    const tls::Settings settings = with(ca, crl);
    SCOPED_TRACE(settings.crl);
    serve(tls::Context::server(settings));
    EXPECT_TRUE(contains(verdict_on({alice, middle}), outcome));
    serve(tls::Context::server(alices));
    EXPECT_TRUE(contains(exchange(tls::Context::client({.ca = settings.ca, .crl = settings.crl})),
                         outcome == "new" ? "hello" : outcome));
  }
}

TEST_F(TlsTrust, EveryListThatTheIssuerSignedCountsAndNoOther) {
  const Identity renewed("root", {.names = "", .is_authority = true, .key_of = &root});
  const Identity other_root("root", {.names = "", .is_authority = true});
  const Identity rekeyed("middle", {.names = "", .issuer = &root, .is_authority = true});
  const auto naming_signer = [](const Identity& issuer, const std::shared_ptr<X509_CRL>& list) {
    return extended(issuer, list, NID_authority_key_identifier, "keyid:always,issuer:always");
  };
  const std::string none = middle.list_pem();
  for (const auto& [first, second, outcome] : std::vector<std::array<std::string, 3>>{
           {none, naming_signer(root, root.list({&middle})), "revoked"},
           {none, naming_signer(root, root.list()), "new"},
           {none, naming_signer(other_root, other_root.list()), "signature"},
           {none, rekeyed.list_pem({&alice}, 0, 60), "new"},
           {none, middle.list_pem({&alice}), "revoked"},
           {none, middle.list_pem({&alice}, 0, -600), "revoked"},
           {none, middle.list_pem({&alice}, 0, 7000), "revoked"},
           {none, middle.list_pem({}, 0, -600), "new"},
           {none, holding(middle, alice, 7000), "new"},
           {none, holding(middle, alice, 60), "revoked"},
           {middle.list_pem({}, 0, -600), holding(middle, alice, 60), "revoked"}}) {
    for (const std::string& crl : {first + second, second + first}) {
      const tls::Settings settings = with(renewed.certificate_pem(), crl);
      serve(tls::Context::server(settings));
      EXPECT_TRUE(contains(verdict_on({alice, middle}), outcome)) << settings.crl;
    }
  }
  serve(tls::Context::server(with(middle.certificate_pem(), none + root.list_pem({}, 0, -600))));
  EXPECT_TRUE(contains(verdict_on({alice}), "not yet valid"));
}

TEST_F(TlsTrust, AListCoversOnlyWhatItsScopeSays) {
  const Identity carol("carol", {.issuer = &middle, .list_at = "URI:http://a.test/1"});
  const auto scoped = [](const Identity& issuer, const char* scope) {
    return extended(issuer, issuer.list(), NID_issuing_distribution_point, scope);
  };
  for (const auto& [crl, outcome] : std::vector<std::array<std::string, 2>>{
           {middle.list_pem() + scoped(root, "critical,onlyuser:TRUE"), "new"},
           {scoped(middle, "critical,onlyuser:TRUE"), "new"},
           {scoped(middle, "critical,fullname:URI:http://a.test/1"), "new"},
           {scoped(middle, "critical,fullname:URI:http://a.test/2"), "add the"},
           {scoped(middle, "critical,onlyCA:TRUE"), "add the"},
           {scoped(middle, "critical,onlysomereasons:keyCompromise"), "add the"},
           {extended(middle, middle.list(), NID_issuer_alt_name, "critical,DNS:a"), "critical"}}) {
    const tls::Settings settings = with(root_pem, crl);
    serve(tls::Context::server(settings));
    EXPECT_TRUE(contains(verdict_on({carol, middle}), outcome)) << settings.crl;
  }
}

TEST_F(TlsTrust, AnAuthorityThatIsRevokedAboveOneInTheCaFileIsRefused) {
  const Identity low("low", {.names = "", .issuer = &middle, .is_authority = true});
  const Identity carol("carol", {.issuer = &low});
  const std::string low_pem = low.certificate_pem();
  const std::string crl = low.list_pem() + root.list_pem({&middle});
  serve(tls::Context::server(with(root_pem + middle.certificate_pem() + low_pem, crl)));
  EXPECT_TRUE(contains(verdict_on({carol}), "revoked"));
  for (const std::string& ca : {root_pem + low_pem, low_pem}) {
    serve(tls::Context::server(with(ca, crl)));
    EXPECT_TRUE(contains(verdict_on({carol, low, middle}), "revoked"));
    serve(tls::Context::server(with(ca, low.list_pem() + middle.list_pem() + root.list_pem())));
    EXPECT_EQ(verdict_on({carol, low, middle}), "new");
  }
}

TEST_F(TlsTrust, ANamesListsAndTheContextsCoverAClientTogether) {
  auto context = tls::Context::server(with(root_pem, middle.list_pem({&bob})));
  context.add_name("named", with("", root.list_pem()));
  serve(context);
  EXPECT_EQ(verdict_on({alice, middle}, "named"), "new");
  EXPECT_EQ(verdict_on({{"carol", {.issuer = &root}}}, "named"), "new");
  EXPECT_TRUE(contains(verdict_on({bob, middle}, "named"), "revoked"));
}

TEST_F(TlsTrust, AReloadReadsTheListForEveryName) {
  const tls::Settings settings = with(root_pem, middle.list_pem());
  const Identity other("other", {.names = "", .is_authority = true});
  auto context = tls::Context::server(settings);
  context.add_name("inherits", site);
  context.add_name("own.ca", with(root_pem + other.certificate_pem()));
  context.add_name("own.crl", with("", middle.list_pem({}, 0, 1)));
  serve(context);
  Visitor visitor{{bob, middle}, "inherits"};
  EXPECT_EQ(visit(visitor), "new");
  EXPECT_EQ(file("crl2", middle.list_pem({&bob})), settings.crl);
  context.reload();
  EXPECT_EQ(visit(visitor), "refused");
  for (const char* name : {"localhost", "inherits", "own.ca", "own.crl"}) {
    EXPECT_TRUE(contains(verdict_on({bob, middle}, name), "revoked")) << name;
    EXPECT_EQ(verdict_on({alice, middle}, name), "new") << name;
  }
  EXPECT_EQ(verdict_on({{"carol", {.issuer = &other}}}, "own.ca"), "new");
  EXPECT_TRUE(contains(verdict_on({{"carol", {.issuer = &root}}}, "inherits"), "add the"));
}

TEST_F(TlsTrust, APeerCannotWaitOutAReloadOnAnEarlySocketOrInAHandshake) {
  for (const int version : {TLS1_2_VERSION, TLS1_3_VERSION}) {
    for (const auto moment : {&Visitor::before_hello, &Visitor::after_hello}) {
      for (const std::string name : {"localhost", "inherits", "own.crl"}) {
        for (const bool resuming : {false, true}) {
          SCOPED_TRACE(fmt::format("{:x}, {}, {}", version, name, resuming));
          tls::Settings settings = with(root_pem);
          settings.crl = file("main.crl", middle.list_pem());
          auto context = tls::Context::server(settings);
          context.add_name("inherits", site);
          settings.crl = file("own.crl", middle.list_pem());
          context.add_name("own.crl", settings);
          serve(context);
          Visitor visitor{{bob, middle}, name, version};
          visitor.*moment = [&] { context.reload(); };
          EXPECT_EQ(visit(visitor), "new");  // The same files disturb nobody.
          visitor.*moment = nullptr;
          EXPECT_NE(visit(visitor), "refused");
          if (!resuming) visitor.session.reset();
          visitor.*moment = [&] {
            std::ignore = file(name == "own.crl" ? name : "main.crl", middle.list_pem({&bob}));
            context.reload();
          };
          server_saw.reset();
          EXPECT_EQ(visit(visitor), "refused");
          EXPECT_FALSE(server_saw);
        }
      }
    }
  }
}

TEST_F(TlsTrust, AnEarlySocketOfAGoodPeerIsServedByTheNewFiles) {
  const tls::Settings settings = with(root_pem, root.list_pem());
  auto context = tls::Context::server(settings);
  serve(context);
  Visitor visitor{{alice, middle}};
  visitor.before_hello = [&] {
    EXPECT_EQ(file("crl2", middle.list_pem()), settings.crl);
    context.reload();
  };
  EXPECT_EQ(visit(visitor), "new");
}

TEST_F(TlsTrust, AListThatWouldHaveNoEffectIsAnError) {
  const auto refusal = [](auto action) { return message_of<std::exception>(action); };
  const tls::Settings no_ca = with("", root.list_pem());
  EXPECT_TRUE(contains(refusal([&] { return tls::Context::server(no_ca); }), "without a ca"));
  EXPECT_TRUE(
      contains(refusal([&] { tls::Context::server(site).add_name("a", no_ca); }), "without a ca"));
  const tls::Settings both = with(root_pem, root.list_pem());
  EXPECT_TRUE(contains(refusal([&] { return tls::Context::client_without_verification(both); }),
                       "without verification"));

  const std::shared_ptr<X509_CRL> delta = root.list({&middle});
  X509_CRL_add1_ext_i2d(delta.get(), NID_delta_crl, X509_get_serialNumber(root.certificate.get()),
                        1, 0);
  X509_CRL_sign(delta.get(), root.key.get(), EVP_sha256());
  const std::string text = written_by([&](BIO* out) { PEM_write_bio_X509_CRL(out, delta.get()); });
  EXPECT_TRUE(
      contains(refusal([&] { return tls::Context::server(with(root_pem, text)); }), "delta"));
}

}  // namespace
}  // namespace test
