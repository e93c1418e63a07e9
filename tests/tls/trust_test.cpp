// Nothing is a way around the checks of a peer: not a ticket, a name, a reload or a move.
#include "tls/trust.hpp"

#include <openssl/conf.h>
#include <openssl/x509v3.h>

namespace test {
namespace {

TEST_F(TlsTrust, ASessionEndsWithWhateverLetItIn) {
  // All cases share one wait, since it is in real time.
  const std::time_t end = std::time(nullptr) + 3;
  const Identity brief_root("brief root", {.names = "", .is_authority = true, .until = end});
  const Identity brief_middle("brief", {.issuer = &root, .is_authority = true, .until = end});
  struct Case {
    std::string what;
    tls::Context context;
    Visitor visitor;
    std::string afterwards;
  };
  std::vector<Case> cases;
  const auto add = [&](const char* what, const tls::Settings& settings,
                       const std::vector<Identity>& chain, const char* afterwards = "refused") {
    auto context = tls::Context::server(settings);
    context.add_name("named", site);
    for (const char* name : {"localhost", "named"}) {
      for (const int version : {TLS1_2_VERSION, TLS1_3_VERSION})
        cases.push_back({fmt::format("{}, {}, {:x}", what, name, version),
                         context,
                         {chain, name, version},
                         afterwards});
    }
    return context.native_handle();
  };
  add("certificate", with(root_pem), {{"a", {.issuer = &root, .until = end}}});
  add("intermediate", with(root_pem), {{"a", {.issuer = &brief_middle}}, brief_middle});
  add("authority", with(brief_root.certificate_pem()), {{"a", {.issuer = &brief_root}}});
  add("list", with(root_pem, middle.list_pem({}, end)), {alice, middle});
  add("root's list", with(root_pem, middle.list_pem() + root.list_pem({}, end)), {alice, middle});
  add_list(add("program's list", with(root_pem), {alice, middle}), middle.list({}, end));
  SSL_CTX_set_timeout(add("cap", with(root_pem), {alice, middle}, "new"), 3);
  add("good", with(root_pem, middle.list_pem()), {alice, middle}, "resumed");

  const auto visit_all = [&](const std::string& expected) {
    for (Case& each : cases) {
      serve(each.context);
      EXPECT_EQ(visit(each.visitor), expected.empty() ? each.afterwards : expected) << each.what;
    }
  };
  const auto wait_for = [](std::time_t moment) {
    while (std::time(nullptr) < moment) std::this_thread::sleep_for(10ms);
  };
  visit_all("new");
  const std::time_t capped = std::time(nullptr) + 3;
  wait_for(end - 2);
  visit_all("resumed");  // In TLS 1.3 this renews the tickets.
  wait_for(capped);
  visit_all("");
}

TEST_F(TlsTrust, WhatAProgramTightensHoldsUnderEveryNameAndAfterAReload) {
  constexpr auto refuse = [](int, X509_STORE_CTX*) { return 0; };
  const auto store = SSL_CTX_get_cert_store;
  const std::vector<std::function<void(SSL_CTX*)>> changes{
      [&](SSL_CTX* c) { add_list(c, middle.list({&alice}, 0, 7000)); },
      [&](SSL_CTX* c) {
        X509_STORE_set_flags(store(c), X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
      },
      [&](SSL_CTX* c) { X509_STORE_set_depth(store(c), 0); },
      [&](SSL_CTX* c) { X509_STORE_set_verify_cb(store(c), refuse); },
      [&](SSL_CTX* c) {
        X509_STORE_set_check_revocation(store(c), [](X509_STORE_CTX*) { return 0; });
      },
      [&](SSL_CTX* c) { SSL_CTX_set_verify(c, SSL_CTX_get_verify_mode(c), refuse); },
      [](SSL_CTX* c) {
        SSL_CTX_set_cert_verify_callback(
            c, [](X509_STORE_CTX*, void*) { return 0; }, nullptr);
      },
      [](SSL_CTX* c) {
        SSL_CTX_set_cert_cb(
            c, [](SSL*, void*) { return 0; }, nullptr);
      },
      [](SSL_CTX* c) { SSL_CTX_set_verify_depth(c, 0); },
      [](SSL_CTX* c) { SSL_CTX_set_purpose(c, X509_PURPOSE_TIMESTAMP_SIGN); },
      [](SSL_CTX* c) { X509_VERIFY_PARAM_set1_host(SSL_CTX_get0_param(c), "other", 0); },
      [](SSL_CTX* c) {
        X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(c), X509_V_FLAG_SUITEB_192_LOS);
      },
      [](SSL_CTX* c) { SSL_CTX_set_min_proto_version(c, TLS1_3_VERSION); },
      [](SSL_CTX* c) { SSL_CTX_set_cipher_list(c, "ECDHE+aRSA+AESGCM"); },
      [](SSL_CTX* c) { SSL_CTX_set1_groups_list(c, "P-521"); },
      [](SSL_CTX* c) { SSL_CTX_set1_client_sigalgs_list(c, "RSA+SHA256"); },
      [](SSL_CTX* c) { SSL_CTX_set_security_level(c, 4); },
      [](SSL_CTX*) {}};
  const tls::Settings settings = with(root_pem, middle.list_pem());
  for (std::size_t i = 0; i < changes.size(); ++i) {
    auto context = tls::Context::server(settings);
    context.add_name("before", site);
    changes[i](context.native_handle());
    serve(context);
    const auto expect_under = [&](const char* name) {
      EXPECT_EQ(verdict_on({alice, middle}, name, TLS1_2_VERSION) == "new", i + 1 == changes.size())
          << "change " << i << " under " << name;
    };
    expect_under("localhost");
    expect_under("before");
    if (SSL_CTX_get_security_level(context.native_handle()) == 4) {
      EXPECT_THROW(context.reload(), std::system_error);  // Our own key is too short now.
      continue;
    }
    context.add_name("own.ca", with(root_pem));
    expect_under("own.ca");
    context.reload();
    for (const char* name : {"localhost", "before", "own.ca"}) expect_under(name);
  }
}

TEST_F(TlsTrust, AProgramsOwnStoreAndVerifyModeHoldUnderANameAndAfterAReload) {
  const Identity other("other", {.names = "", .is_authority = true});
  for (const std::string way : {"no ca", "added", "replaced", "verify store"}) {
    SCOPED_TRACE(way);
    auto context = tls::Context::server(with(way == "no ca" ? "" : root_pem));
    SSL_CTX* handle = context.native_handle();
    if (way == "replaced") SSL_CTX_set_cert_store(handle, X509_STORE_new());
    X509_STORE* store = SSL_CTX_get_cert_store(handle);
    if (way == "verify store") {
#ifndef SSL_CTX_get0_verify_cert_store
      continue;
#endif
      store = X509_STORE_new();
      SSL_CTX_set0_verify_cert_store(handle, store);
    }
    X509_STORE_add_cert(store, other.certificate.get());
    SSL_CTX_set_verify(handle, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
    context.add_name("named", site);
    context.reload();
    serve(context);
    for (const char* name : {"localhost", "named"}) {
      EXPECT_NE(verdict_on({}, name), "new");
      EXPECT_EQ(verdict_on({{"carol", {.issuer = &other}}}, name), "new");
      EXPECT_EQ(verdict_on({alice, middle}, name) == "new", way == "added");
    }
  }
}

TEST_F(TlsTrust, ANameWithItsOwnCaAndKeyUsesNoOthers) {
  const Identity other("other", {.names = "", .is_authority = true});
  auto context = tls::Context::server(with(other.certificate_pem()));
  tls::Settings named = settings_for("rsa", Identity("rsa", {.issuer = &root, .rsa = true}));
  named.ca = file("middle", middle.certificate_pem());
  context.add_name("named", named);
  serve(context);
  EXPECT_NE(verdict_on({{"carol", {.issuer = &other}}}, "named"), "new");
  EXPECT_NE(verdict_on({alice}), "new");
  Visitor visitor{{alice}, "named"};
  ASSERT_EQ(visit(visitor), "new");
  EXPECT_TRUE(EVP_PKEY_is_a(X509_get0_pubkey(SSL_SESSION_get0_peer(visitor.session.get())), "RSA"));
}

TEST_F(TlsTrust, AClientKeepsWhatItsProgramTightened) {
  serve(tls::Context::server(issue("wild", "DNS:*.example.com")));
  auto context = trusting("www.example.com");
  EXPECT_EQ(exchange(context), "hello");
  X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(context.native_handle()),
                                  X509_CHECK_FLAG_NO_WILDCARDS);
  context.reload();
  EXPECT_TRUE(contains(exchange(context), "hostname mismatch"));
}

TEST_F(TlsTrust, TheSystemsConfigurationIsOnlyNarrowed) {
  // This is how OpenSSL reads the file in OPENSSL_CONF. It holds for the rest of the process.
  const auto under = [&](const std::string& lines, const std::function<void()>& check) {
    const std::string path = file(
        "conf", "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\n" + lines + "\n");
    const auto body = [&] {
      OPENSSL_init_ssl(0, nullptr);
      ASSERT_EQ(CONF_modules_load_file(path.c_str(), nullptr, 0), 1);
      check();
    };
    EXPECT_TRUE(passes_in_child(body)) << lines;
  };
  under("CipherString=ALL:!AES128:@SECLEVEL=3\nCiphersuites=TLS_AES_256_GCM_SHA384", [&] {
    for (const auto& context : {tls::Context::server(site), trusting()}) {
      const auto* ciphers = SSL_CTX_get_ciphers(context.native_handle());
      EXPECT_EQ(sk_SSL_CIPHER_num(ciphers), 5);
      for (int i = 0; i < sk_SSL_CIPHER_num(ciphers); ++i)
        EXPECT_EQ(SSL_CIPHER_get_bits(sk_SSL_CIPHER_value(ciphers, i), nullptr), 256);
      EXPECT_EQ(SSL_CTX_get_security_level(context.native_handle()), 3);
    }
  });
  for (const char* lines : {"MinProtocol=TLSv1.3", "CipherString=AES256-SHA"}) {
    under(lines, [&] {
      EXPECT_EQ(SSL_CTX_get_min_proto_version(trusting().native_handle()), TLS1_3_VERSION);
    });
  }
  under("VerifyMode=Require", [&] {
    EXPECT_NE(SSL_CTX_get_verify_mode(tls::Context::server(site).native_handle()), SSL_VERIFY_NONE);
  });
  for (const char* lines : {"MaxProtocol=TLSv1.1", "CipherString=AES256-SHA\nMaxProtocol=TLSv1.2",
                            "CipherString=AES256-SHA\nProtocol=-TLSv1.3"}) {
    under(lines, [&] {
      EXPECT_TRUE(
          contains(message_of<std::system_error>([&] { return trusting(); }), "OPENSSL_CONF"));
    });
  }
}

TEST_F(TlsTrust, ACaOfAnySizeWorksAndASmallOneIsNamedToClients) {
  // Long names reach each limit with few certificates, which are slow to load.
  const Identity filler("filler", {.names = "", .is_authority = true});
  const std::string padding(1000, 'x');
  std::string ca = root_pem;
  int count = 1;
  for (const int size : {1, 8, 9, 17, 33, 64, 65, 110}) {
    for (; count < size; ++count) {
      const std::shared_ptr<X509_NAME> name(X509_NAME_new(), X509_NAME_free);
      const std::string text = std::to_string(count) + padding;
      X509_NAME_add_entry_by_txt(name.get(), "description", MBSTRING_UTF8,
                                 reinterpret_cast<const unsigned char*>(text.c_str()), -1, -1, 0);
      X509_set_subject_name(filler.certificate.get(), name.get());
      X509_sign(filler.certificate.get(), filler.key.get(), EVP_sha256());
      ca += filler.certificate_pem();
    }
    auto context = tls::Context::server(with(ca));
    context.add_name("named", site);
    serve(context);
    for (Visitor visitor :
         {Visitor{{alice, middle}, "localhost", TLS1_2_VERSION}, {{alice, middle}, "named"}}) {
      EXPECT_EQ(visit(visitor), "new") << size;
      EXPECT_EQ(visitor.authorities_named, size <= 8 ? size : 0);
    }
  }
}

TEST_F(TlsTrust, AContextThatWasMovedFromStillWorks) {
  // NOLINTBEGIN(bugprone-use-after-move)
  auto identity = tls::Context::server(site);
  auto trust = trusting();
  auto taker = std::move(identity);
  taker = std::move(trust);
  identity.add_name("named", site);
  identity.reload();
  EXPECT_EQ(trust.native_handle(), taker.native_handle());
  serve(identity);
  EXPECT_EQ(exchange(trust), "hello");
  EXPECT_TRUE(client_saw && server_saw);
  // NOLINTEND(bugprone-use-after-move)
}

}  // namespace
}  // namespace test
