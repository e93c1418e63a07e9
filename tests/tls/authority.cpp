#include "tls/authority.hpp"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <fstream>

namespace test {

std::string written_by(const std::function<void(BIO*)>& write) {
  const std::shared_ptr<BIO> memory(BIO_new(BIO_s_mem()), BIO_free);
  write(memory.get());
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(memory.get(), &bytes);
  EXPECT_GT(size, 0);
  return {bytes, bytes + size};
}

std::string replaced(std::string_view text, char old, std::string_view with) {
  std::string result;
  for (const char c : text) result += c == old ? with : std::string_view(&c, 1);
  return result;
}

Identity::Identity(const std::string& common_name, const Wishes& wishes)
    : key(wishes.rsa ? EVP_RSA_gen(2048) : EVP_EC_gen("P-256"), EVP_PKEY_free),
      certificate(X509_new(), X509_free) {
  if (wishes.key_of != nullptr) key = wishes.key_of->key;
  X509* made = certificate.get();
  const Identity& issuer = wishes.issuer != nullptr ? *wishes.issuer : *this;
  static long serial = 0;
  X509_set_version(made, X509_VERSION_3);
  ASN1_INTEGER_set(X509_get_serialNumber(made), ++serial);
  X509_gmtime_adj(X509_getm_notBefore(made), -7200);
  X509_gmtime_adj(X509_getm_notAfter(made), wishes.expired ? -3600 : 86400);
  if (wishes.until != 0) ASN1_TIME_set(X509_getm_notAfter(made), wishes.until);
  const std::shared_ptr<X509_NAME> subject(X509_NAME_new(), X509_NAME_free);
  X509_NAME_add_entry_by_txt(subject.get(), "CN", MBSTRING_UTF8,
                             reinterpret_cast<const unsigned char*>(common_name.c_str()), -1, -1,
                             0);
  X509_set_subject_name(made, subject.get());
  X509_set_issuer_name(made, X509_get_subject_name(issuer.certificate.get()));
  X509_set_pubkey(made, key.get());
  const auto extend = [&](int kind, const std::string& value) {
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer.certificate.get(), made, nullptr, nullptr, 0);
    X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str());
    EXPECT_EQ(X509_add_ext(made, extension, -1), 1);
    X509_EXTENSION_free(extension);
  };
  extend(NID_subject_key_identifier, "hash");
  if (wishes.issuer != nullptr) extend(NID_authority_key_identifier, "keyid");
  if (wishes.is_authority) extend(NID_basic_constraints, "critical,CA:TRUE");
  if (wishes.is_authority) extend(NID_key_usage, "critical,keyCertSign,cRLSign");
  if (!wishes.names.empty()) extend(NID_subject_alt_name, wishes.names);
  if (wishes.list_at != nullptr) extend(NID_crl_distribution_points, wishes.list_at);
  EXPECT_GT(X509_sign(made, issuer.key.get(), EVP_sha256()), 0);
}

std::string Identity::key_pem(bool traditional, const std::string& password) const {
  return written_by([&](BIO* out) {
    const auto write =
        traditional ? PEM_write_bio_PrivateKey_traditional : PEM_write_bio_PrivateKey;
    write(out, key.get(), password.empty() ? nullptr : EVP_aes_128_cbc(),
          reinterpret_cast<const unsigned char*>(password.data()),
          static_cast<int>(password.size()), nullptr, nullptr);
  });
}

std::string Identity::certificate_pem() const {
  return written_by([&](BIO* out) { PEM_write_bio_X509(out, certificate.get()); });
}

std::string Identity::certificate_der() const {
  return written_by([&](BIO* out) { i2d_X509_bio(out, certificate.get()); });
}

std::shared_ptr<X509_CRL> Identity::list(const std::vector<const Identity*>& revoked,
                                         std::time_t until, long age) const {
  std::shared_ptr<X509_CRL> made(X509_CRL_new(), X509_CRL_free);
  const std::shared_ptr<ASN1_TIME> date(X509_gmtime_adj(nullptr, -age), ASN1_TIME_free);
  X509_CRL_set_version(made.get(), X509_CRL_VERSION_2);
  X509_CRL_set_issuer_name(made.get(), X509_get_subject_name(certificate.get()));
  X509_CRL_set1_lastUpdate(made.get(), date.get());
  for (const Identity* each : revoked) {
    X509_REVOKED* entry = X509_REVOKED_new();
    X509_REVOKED_set_serialNumber(entry, X509_get_serialNumber(each->certificate.get()));
    X509_REVOKED_set_revocationDate(entry, date.get());
    X509_CRL_add0_revoked(made.get(), entry);
  }
  ASN1_TIME_set(date.get(), until != 0 ? until : std::time(nullptr) + 86400);
  X509_CRL_set1_nextUpdate(made.get(), date.get());
  EXPECT_GT(X509_CRL_sign(made.get(), key.get(), EVP_sha256()), 0);
  return made;
}

std::string Identity::list_pem(const std::vector<const Identity*>& revoked, std::time_t until,
                               long age) const {
  return written_by(
      [&](BIO* out) { PEM_write_bio_X509_CRL(out, list(revoked, until, age).get()); });
}

Credentials::Credentials() {
  std::string name = testing::TempDir() + "tickloop-tls-XXXXXX";
  EXPECT_NE(::mkdtemp(name.data()), nullptr);
  folder_ = name;
  root_file = file("root.pem", root.certificate_pem());
}

std::string Credentials::file(const std::string& name, std::string_view text) const {
  std::ofstream(folder_ / name) << text;
  return folder_ / name;
}

tls::Settings Credentials::issue(const std::string& name, const std::string& names) const {
  return settings_for(name, Identity(name, {.names = names, .issuer = &root}));
}

tls::Settings Credentials::settings_for(const std::string& name, const Identity& identity) const {
  return {.certificate = file(name + ".pem", identity.certificate_pem()),
          .key = file(name + ".key", identity.key_pem())};
}

void TlsTest::serve(const tls::Context& context, ConnectionOptions options) {
  options.tls = &context;
  start({.on_open = [this](Connection& peer) { server_saw = tls::info(peer); },
         .on_data = echo,
         .on_error =
             [this](const std::system_error& error) { server_errors.emplace_back(error.what()); }},
        options);
}

std::string TlsTest::exchange(const tls::Context& context, const Address& address) {
  std::string outcome;
  bool ended = false;
  client_saw.reset();
  Client client(loop, address,
                {.on_open =
                     [&](Connection& peer) {
                       client_saw = tls::info(peer);
                       peer.send("hello");
                       peer.shutdown();
                     },
                 .on_data = [&](Connection&, Input& in) { outcome += in.take_all(); },
                 .on_close =
                     [&](Connection&, CloseReason why, std::error_code error) {
                       if (!is_clean(why)) outcome += error.message();
                       ended = true;
                     },
                 .on_error =
                     [&](const std::system_error& error) {
                       outcome = error.what();
                       ended = true;
                     }},
                {.tls = &context});
  client.connect();
  EXPECT_TRUE(run_until(loop, [&] { return ended && server.size() == 0; }));
  return outcome;
}

}  // namespace test
