// Making a context, and swapping in new profiles.
#include "sys/fork.hpp"
#include "tls/engine.hpp"
#include "tls/policy.hpp"
#include "tls/tickets.hpp"

namespace tickloop::tls {
namespace detail {
namespace {

std::shared_ptr<const Profiles> first_profiles(Role role, const Settings& settings) {
  const auto profiles = std::make_shared<Profiles>();
  profiles->role = role;
  ERR_clear_error();
  SSL_CTX* context = SSL_CTX_new(role == Role::server ? TLS_server_method() : TLS_client_method());
  if (context == nullptr) throw std::system_error(take_openssl_error(), "SSL_CTX_new");
  profiles->context = own(context);
  narrow_policy(context);
  // Without this an idle connection takes 51 KB, and not 18.
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  profiles->load_main(settings);

  X509_STORE* store = SSL_CTX_get_cert_store(context);
  require_success(X509_STORE_up_ref(store), "X509_STORE_up_ref");
  profiles->first_store = own(store);
  // Without this, only a self-signed certificate in the file is trusted. To trust one intermediate,
  // a program would have to trust its root, and so every other intermediate of that root.
  if (profiles->main->has_own_ca()) X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);

  int mode = SSL_CTX_get_verify_mode(context);
  if (role == Role::client) mode |= SSL_VERIFY_PEER;
  if (role == Role::server && profiles->main->has_own_ca()) mode = requiring_certificate(mode);
  SSL_CTX_set_verify(context, mode, nullptr);
  if (role == Role::server) {
    Engine::prepare_server(context);
    prepare_tickets(context);
    return profiles;
  }
  // Unlike the others, this call returns zero on success.
  const std::string& alpn = profiles->main->alpn;
  const auto* protocols = reinterpret_cast<const unsigned char*>(alpn.data());
  require_success(
      SSL_CTX_set_alpn_protos(context, protocols, static_cast<unsigned>(alpn.size())) + 1,
      "SSL_CTX_set_alpn_protos");
  return profiles;
}

/// What the copies of one context share.
class SharedContext final : public LayerFactory,
                            public ProfileSource,
                            public std::enable_shared_from_this<SharedContext> {
 public:
  SharedContext(Role role, const Settings& settings)
      : role_(role), profiles_(first_profiles(role, settings)) {}

  static SharedContext& of(const Context& context) noexcept {
    return static_cast<SharedContext&>(*tickloop::detail::LayerFactory::of(context));
  }

  [[nodiscard]] bool is_for_servers() const noexcept override { return role_ == Role::server; }
  std::unique_ptr<Layer> make(Core& core, IoBuffers& buffers, std::string_view peer_name) override {
    return make_layer(shared_from_this(), core, buffers, peer_name);
  }

  std::shared_ptr<const Profiles> current() noexcept override {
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
  SharedContext::of(*this).update(
      [](detail::Profiles& profiles) { profiles.load_main(profiles.main->settings); });
}

void Context::reload(const Settings& settings) {
  SharedContext::of(*this).update(
      [&](detail::Profiles& profiles) { profiles.load_main(settings); });
}

void Context::add_name(std::string_view name, const Settings& settings) {
  if (!tickloop::detail::LayerFactory::of(*this)->is_for_servers())
    throw std::logic_error("add_name is for a server's context");
  const std::string key = detail::canonical_name(name);
  if (key.empty()) throw std::invalid_argument("add_name: the name is empty");
  SharedContext::of(*this).update(
      [&](detail::Profiles& profiles) { profiles.load_name(key, settings); });
}

ssl_ctx_st* Context::native_handle() const noexcept {
  return SharedContext::of(*this).current()->context.get();
}

}  // namespace tickloop::tls
