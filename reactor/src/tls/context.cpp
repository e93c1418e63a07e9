// Building an SSL_CTX from settings, and swapping in new ones.
#include <fmt/format.h>
#include <openssl/rand.h>

#include <filesystem>

#include "sys/errors.hpp"
#include "sys/fork.hpp"
#include "tls/engine.hpp"
#include "tls/pem.hpp"

namespace tickloop::tls {
namespace detail {
namespace {

void require_success(long result, const char* call) {
  if (result != 1) throw std::system_error(take_openssl_error(), call);
}

void load_identity(SSL_CTX* context, const Settings& settings) {
  const PemFile chain_file("certificate", settings.certificate);
  const std::vector<Owned<X509>> chain = chain_file.certificates();
  const std::string& key_path = settings.key.empty() ? settings.certificate : settings.key;
  const PemFile key_file("key", key_path);
  const Owned<EVP_PKEY> key = key_file.private_key(settings.password);
  if (X509_check_private_key(chain[0].get(), key.get()) != 1) {
    ERR_clear_error();
    throw std::system_error(
        code_of(Fault::key_mismatch),
        fmt::format("key {} for certificate {}", key_path, settings.certificate));
  }
  // These refuse, for example, a key that is too short.
  if (SSL_CTX_use_certificate(context, chain[0].get()) != 1) chain_file.fail(take_openssl_error());
  for (std::size_t i = 1; i < chain.size(); ++i) {
    if (SSL_CTX_add1_chain_cert(context, chain[i].get()) != 1)
      chain_file.fail(take_openssl_error());
  }
  if (SSL_CTX_use_PrivateKey(context, key.get()) != 1) key_file.fail(take_openssl_error());
}

void load_trust(SSL_CTX* context, const std::string& path, Role role) {
  // Without this, only a self-signed certificate in the file is trusted. To trust one intermediate,
  // a program would have to trust its root, and so every other intermediate of that root.
  require_success(X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN),
                  "X509_STORE_set_flags");
  for (const Owned<X509>& authority : PemFile("ca", path).certificates()) {
    require_success(X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()),
                    "X509_STORE_add_cert");
    // A server names them, so that a client with several certificates can choose.
    if (role == Role::server)
      require_success(SSL_CTX_add_client_CA(context, authority.get()), "SSL_CTX_add_client_CA");
  }
}

void set_up_server(Profile& profile) {
  SSL_CTX* context = profile.context.get();
  if (!profile.settings.ca.empty())
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // Clients resume by ticket, which costs us no memory. Each profile has an id of its own, so a
  // session that was let in under one name cannot be resumed under another with stricter settings.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  std::array<unsigned char, 16> id{};
  require_success(RAND_bytes(id.data(), id.size()), "RAND_bytes");
  require_success(SSL_CTX_set_session_id_context(context, id.data(), id.size()),
                  "SSL_CTX_set_session_id_context");
  Engine::prepare_server(profile);
}

void set_up_client(const Profile& profile, Role role) {
  SSL_CTX* context = profile.context.get();
  if (role == Role::client) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    if (profile.settings.ca.empty())
      require_success(SSL_CTX_set_default_verify_paths(context),
                      "SSL_CTX_set_default_verify_paths");
  }
  // Unlike the others, this call returns zero on success.
  const auto* protocols = reinterpret_cast<const unsigned char*>(profile.alpn.data());
  require_success(
      SSL_CTX_set_alpn_protos(context, protocols, static_cast<unsigned>(profile.alpn.size())) + 1,
      "SSL_CTX_set_alpn_protos");
}

std::shared_ptr<const Profile> load_profile(Role role, Settings settings) {
  not_negative(settings.handshake_timeout, "handshake_timeout");
  if (settings.certificate.empty() && (role == Role::server || !settings.key.empty())) {
    throw std::invalid_argument(role == Role::server ? "a TLS server needs a certificate"
                                                     : "a key needs its certificate");
  }
  // A daemon may have changed directory by the time that it reloads.
  for (std::string* path : {&settings.certificate, &settings.key, &settings.ca}) {
    if (!path->empty()) *path = std::filesystem::absolute(*path);
  }
  auto profile = std::make_shared<Profile>();
  for (const std::string& protocol : settings.protocols) {
    if (protocol.empty() || protocol.size() > 255)
      throw std::invalid_argument("a protocol's name has 1 to 255 bytes");
    profile->alpn += static_cast<char>(protocol.size()) + protocol;
  }
  profile->settings = settings;

  ERR_clear_error();
  profile->context =
      own(SSL_CTX_new(role == Role::server ? TLS_server_method() : TLS_client_method()));
  SSL_CTX* context = profile->context.get();
  if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION) {
    require_success(SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION),
                    "SSL_CTX_set_min_proto_version");
  }
  // OpenSSL 3.0 defaults to level 1 unless a distribution raises it, and that accepts 1024-bit RSA.
  if (SSL_CTX_get_security_level(context) < 2) SSL_CTX_set_security_level(context, 2);
  // For TLS 1.2 we take only ciphers with forward secrecy and authenticated encryption, as 1.3
  // does.
  require_success(SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20"),
                  "SSL_CTX_set_cipher_list");
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
  // Without this an idle connection takes 51 KB, and not 18.
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);

  if (!settings.certificate.empty()) load_identity(context, settings);
  if (!settings.ca.empty()) load_trust(context, settings.ca, role);
  role == Role::server ? set_up_server(*profile) : set_up_client(*profile, role);
  return profile;
}

/// What the copies of one context share.
class SharedContext final : public LayerFactory {
 public:
  SharedContext(Role role, const Settings& settings)
      : role_(role),
        profiles_(std::make_shared<Profiles>(Profiles{role, load_profile(role, settings), {}})) {}

  static SharedContext& of(const Context& context) noexcept {
    return static_cast<SharedContext&>(*factory_of(context));
  }

  [[nodiscard]] bool is_for_servers() const noexcept override { return role_ == Role::server; }
  std::unique_ptr<Layer> make(Core& core, IoBuffers& buffers, std::string_view peer_name) override {
    return make_layer(current(), core, buffers, peer_name);
  }

  std::shared_ptr<const Profiles> current() noexcept {
    const std::lock_guard lock(mutex_);
    return profiles_;
  }

  /// Swaps in a changed copy. Files are loaded outside the lock, so if another thread has made a
  /// change meanwhile, we begin again from that.
  template <class Change>
  void update(Change change) {
    while (true) {
      const std::shared_ptr<const Profiles> before = current();
      const auto after = std::make_shared<Profiles>(*before);
      change(*after);
      const std::lock_guard lock(mutex_);
      if (profiles_ != before) continue;
      profiles_ = after;
      return;
    }
  }

 private:
  Role role_;
  ForkSafeMutex mutex_;
  std::shared_ptr<const Profiles> profiles_;
};

}  // namespace
}  // namespace detail

using detail::Role;
using detail::SharedContext;

Context Context::server(const Settings& settings) {
  return Context(std::make_shared<SharedContext>(Role::server, settings));
}

Context Context::client(const Settings& settings) {
  return Context(std::make_shared<SharedContext>(Role::client, settings));
}

Context Context::client_without_verification(const Settings& settings) {
  return Context(std::make_shared<SharedContext>(Role::unverified_client, settings));
}

void Context::reload() {
  SharedContext::of(*this).update([](detail::Profiles& profiles) {
    profiles.main = detail::load_profile(profiles.role, profiles.main->settings);
    for (auto& [name, profile] : profiles.by_name)
      profile = detail::load_profile(profiles.role, profile->settings);
  });
}

void Context::add_name(std::string_view name, const Settings& settings) {
  if (!factory_of(*this)->is_for_servers())
    throw std::logic_error("add_name is for a server's context");
  const std::string key = detail::canonical_name(name);
  if (key.empty()) throw std::invalid_argument("add_name: the name is empty");
  SharedContext::of(*this).update([&](detail::Profiles& profiles) {
    // A name must not be a way around the client certificates that the rest of the server asks for.
    Settings full = settings;
    if (full.ca.empty()) full.ca = profiles.main->settings.ca;
    if (full.protocols.empty()) full.protocols = profiles.main->settings.protocols;
    profiles.by_name[key] = detail::load_profile(Role::server, std::move(full));
  });
}

ssl_ctx_st* Context::native_handle() const noexcept {
  return SharedContext::of(*this).current()->main->context.get();
}

}  // namespace tickloop::tls
