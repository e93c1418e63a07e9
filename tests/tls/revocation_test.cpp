// Whom the lists of the setting `crl` refuse, and whom they let in.
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "tls/trust.hpp"

namespace test {
namespace {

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

TEST_F(TlsTrust, AnAuthorityThatIsRevokedHigherUpInTheCaFileIsRefused) {
  const Identity low("low", {.names = "", .issuer = &middle, .is_authority = true});
  serve(tls::Context::server(with(root_pem + middle.certificate_pem() + low.certificate_pem(),
                                  low.list_pem() + root.list_pem({&middle}))));
  EXPECT_TRUE(contains(verdict_on({{"carol", {.issuer = &low}}}), "revoked"));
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
