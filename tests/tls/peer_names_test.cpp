// The alternative names that `tls::info` gives.
#include <openssl/x509v3.h>

#include "tls/trust.hpp"

namespace test {
namespace {

using Names = std::vector<std::string>;

class TlsPeerNames : public TlsTrust {
 protected:
  /// A certificate whose names are exactly these bytes.
  Identity named(const std::vector<std::pair<int, std::string>>& names) const {
    Identity identity("odd", {.names = "", .issuer = &root});
    const std::shared_ptr<GENERAL_NAMES> all(GENERAL_NAMES_new(), GENERAL_NAMES_free);
    for (const auto& [kind, bytes] : names) {
      ASN1_STRING* value = kind == GEN_IPADD ? ASN1_OCTET_STRING_new() : ASN1_IA5STRING_new();
      ASN1_STRING_set(value, bytes.data(), static_cast<int>(bytes.size()));
      GENERAL_NAME* name = GENERAL_NAME_new();
      GENERAL_NAME_set0_value(name, kind, value);
      sk_GENERAL_NAME_push(all.get(), name);
    }
    X509_add1_ext_i2d(identity.certificate.get(), NID_subject_alt_name, all.get(), 0, 0);
    EXPECT_GT(X509_sign(identity.certificate.get(), root.key.get(), EVP_sha256()), 0);
    return identity;
  }

  static std::vector<Names> names_in(const std::optional<tls::Info>& info) {
    return {info.value().peer_dns_names, info->peer_ip_addresses, info->peer_uris,
            info->peer_emails};
  }
};

TEST_F(TlsPeerNames, BothEndsSeeEachKindAndSoDoesAResumedSession) {
  const Identity carol("carol", {.names = "DNS:LocalHost,IP:127.0.0.1,URI:spiffe://example.org/Pay,"
                                          "RID:1.2.3,email:Carol@example.org,DNS:*.example.org,"
                                          "IP:2001:DB8:0:0:0:0:0:1",
                                 .issuer = &root});
  const std::vector<Names> expected{{"localhost", "*.example.org"},
                                    {"127.0.0.1", "2001:db8::1"},
                                    {"spiffe://example.org/Pay"},
                                    {"Carol@example.org"}};
  serve(tls::Context::server(carol.in_memory()));
  EXPECT_EQ(exchange(trusting()), "hello");
  EXPECT_EQ(names_in(client_saw), expected);
  EXPECT_EQ(names_in(server_saw), std::vector<Names>(4));

  serve(tls::Context::server(with(root_pem)));
  for (const int version : {TLS1_2_VERSION, TLS1_3_VERSION}) {
    Visitor visitor{{carol}, "localhost", version};
    for (const char* outcome : {"new", "resumed", "resumed"}) {
      server_saw.reset();
      EXPECT_EQ(visit(visitor), outcome);
      EXPECT_EQ(names_in(server_saw), expected);
    }
  }
}

TEST_F(TlsPeerNames, NoNamePassesForAnotherOrForAnotherKind) {
  using namespace std::string_literals;
  serve(tls::Context::server(with(root_pem)));
  EXPECT_EQ(verdict_on({named({{GEN_DNS, "bank.example\0.other.example"s},
                               {GEN_DNS, "bank.example\\00.other.example"},
                               {GEN_DNS, "a, URI:spiffe://bank"},
                               {GEN_DNS, "127.0.0.1"},
                               {GEN_IPADD, "\x7F\0\0\1\xFF\0\0\0"s},
                               {GEN_IPADD, "127.0.0.1"},
                               {GEN_IPADD, std::string(10, '\0') + "\xFF\xFF\x7F\0\0\1"s},
                               {GEN_URI, "spiffe://a,spiffe://bank"},
                               {GEN_EMAIL, "a@b\n\x7F\xC3\xA9"}})}),
            "new");
  EXPECT_EQ(names_in(server_saw), (std::vector<Names>{{R"(bank.example\00.other.example)",
                                                       R"(bank.example\5C00.other.example)",
                                                       R"(a\2C\20uri:spiffe://bank)", "127.0.0.1"},
                                                      {"::ffff:127.0.0.1"},
                                                      {R"(spiffe://a\2Cspiffe://bank)"},
                                                      {R"(a@b\0A\7F\C3\A9)"}}));
}

TEST_F(TlsPeerNames, TheCommonNameIsNotAnAlternativeName) {
  serve(tls::Context::server(with(root_pem)));
  EXPECT_EQ(verdict_on({{"bank.example", {.names = "", .issuer = &root}}}), "new");
  EXPECT_EQ(server_saw->peer_subject, "CN=bank.example");
  EXPECT_EQ(names_in(server_saw), std::vector<Names>(4));
}

}  // namespace
}  // namespace test
