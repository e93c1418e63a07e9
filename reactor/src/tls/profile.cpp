#include "tls/profile.hpp"

#include <fmt/format.h>
#include <openssl/rand.h>

#include <algorithm>
#include <span>

#include "sys/errors.hpp"
#include "sys/text.hpp"
#include "tls/pem.hpp"

namespace tickloop::tls::detail {
namespace {

/// OpenSSL parses a certificate's extensions at their first use, which must not happen while other
/// threads read them.
void fill_cache(X509* certificate) noexcept {
  X509_check_purpose(certificate, -1, 0);
  ERR_clear_error();  // A handshake that uses a faulty certificate reports it.
}

void load_identity(Profile& profile, SSL_CTX* context) {
  const Settings& settings = profile.settings;
  const Source certificate = Source::certificate(settings);
  const PemFile chain_file(certificate);
  std::vector<Owned<X509>> chain = chain_file.certificates();
  for (const Owned<X509>& each : chain) fill_cache(each.get());
  Source key = Source::key(settings);
  if (!key.is_given())
    key =
        certificate.text != nullptr ? certificate : Source{key.setting, certificate.path, nullptr};
  profile.key = PemFile(key).private_key(settings.password);
  if (X509_check_private_key(chain[0].get(), profile.key.get()) != 1) {
    ERR_clear_error();
    throw std::system_error(code_of(Fault::key_mismatch),
                            fmt::format("{} for {}", key.description(), certificate.description()));
  }
  profile.certificate = std::move(chain[0]);
  if (chain.size() > 1) profile.intermediates = own(sk_X509_new_null());
  for (std::size_t i = 1; i < chain.size(); ++i) {
    require_success(
        X509_add_cert(profile.intermediates.get(), chain[i].get(), X509_ADD_FLAG_UP_REF),
        "X509_add_cert");
  }
  // This refuses, for example, a key that is too short.
  if (!profile.show_identity(own(SSL_new(context)).get())) chain_file.fail(take_openssl_error());
}

/// A server names its authorities, so that a client with several certificates can choose. TLS has
/// room for 65,535 bytes of names, and some clients take far less. If they do not all fit, we name
/// none, which means any: a partial list would make some clients keep a good certificate back.
Owned<STACK_OF(X509_NAME)> names_of(const std::vector<Owned<X509>>& certificates) {
  constexpr int most_bytes = 8192;
  Owned<STACK_OF(X509_NAME)> names = own(sk_X509_NAME_new_null());
  int bytes = 0;
  for (const Owned<X509>& certificate : certificates) {
    const X509_NAME* subject = X509_get_subject_name(certificate.get());
    bytes += 2 + i2d_X509_NAME(subject, nullptr);
    if (bytes > most_bytes) return own(sk_X509_NAME_new_null());
    if (sk_X509_NAME_reserve(names.get(), 1) != 1) throw std::bad_alloc();
    sk_X509_NAME_push(names.get(), own(X509_NAME_dup(subject)).release());
  }
  return names;
}

/// With no `ca`, these are the system's roots.
std::shared_ptr<const Authorities> load_authorities(const Source& ca) {
  auto result = std::make_shared<Authorities>();
  result->store = own(X509_STORE_new());
  if (!ca.is_given()) {
    require_success(X509_STORE_set_default_paths(result->store.get()),
                    "X509_STORE_set_default_paths");
    const Owned<STACK_OF(X509)> roots = own(X509_STORE_get1_all_certs(result->store.get()));
    for (int i = 0; i < sk_X509_num(roots.get()); ++i) fill_cache(sk_X509_value(roots.get(), i));
    return result;
  }
  const PemFile file(ca);
  result->file_hash = file.hash();
  result->certificates = file.certificates();
  for (const Owned<X509>& each : result->certificates) {
    fill_cache(each.get());
    require_success(X509_STORE_add_cert(result->store.get(), each.get()), "X509_STORE_add_cert");
  }
  result->names = names_of(result->certificates);
  return result;
}

/// A name shares the main authorities if it has none, the same file, or a text of the same
/// certificates. It must not be a way around what the rest of the server asks of clients.
std::shared_ptr<const Authorities> authorities_for_name(const Source& ca, const Profile& main) {
  const Source main_ca = Source::ca(main.settings);
  if (ca.text == nullptr && (ca.path.empty() || ca.path == main_ca.path)) return main.authorities;
  const std::shared_ptr<const Authorities> loaded = load_authorities(ca);
  const auto same = [](const auto& a, const auto& b) { return X509_cmp(a.get(), b.get()) == 0; };
  return (ca.text != nullptr || main_ca.text != nullptr) && main.authorities &&
                 std::ranges::equal(loaded->certificates, main.authorities->certificates, same)
             ? main.authorities
             : loaded;
}

/// Someone who rotates a certificate may well give only that and its key. A name falls back on the
/// `ca` of the `inherited` settings, if they have one.
void require_checks_kept(const Settings& before, const Settings& after,
                         const Settings& inherited = {}) {
  for (const auto source : {Source::ca, Source::crl}) {
    const bool inherits = source == Source::ca && source(inherited).is_given();
    if (source(before).is_given() && !source(after).is_given() && !inherits) {
      throw std::invalid_argument(
          fmt::format("the new settings leave out the {}; give it again", source(before).setting));
    }
  }
}

/// These are in the `SSL_CTX` or in connections by now.
void require_fixed_settings_kept(const Settings& before, const Settings& after) {
  if (!Source::ca(before).is_given() && Source::ca(after).is_given())
    throw std::invalid_argument("reload cannot add a ca; make a new context");
  if (after.server_name != before.server_name || after.protocols != before.protocols ||
      after.handshake_timeout != before.handshake_timeout) {
    throw std::invalid_argument(
        "reload cannot change server_name, protocols or handshake_timeout; give them as they were");
  }
}

RevocationLists load_lists(const PemFile& file) {
  RevocationLists lists = file.revocation_lists();
  for (const Owned<X509_CRL>& list : lists) {
    // OpenSSL would pass over a delta list, and so let in whom it revokes.
    if (X509_CRL_get_ext_by_NID(list.get(), NID_delta_crl, -1) >= 0)
      file.fail(code_of(Fault::delta_list));
    // The first search sorts the list, which must not happen while other threads search it.
    X509_REVOKED* entry = nullptr;
    X509_CRL_get0_by_serial(list.get(), &entry, own(ASN1_INTEGER_new()).get());
  }
  return lists;
}

std::string encode_protocols(const std::vector<std::string>& protocols) {
  std::string wire;
  for (const std::string& protocol : protocols) {
    if (protocol.empty() || protocol.size() > 255)
      throw std::invalid_argument("a protocol's name has 1 to 255 bytes");
    wire += static_cast<char>(protocol.size()) + protocol;
  }
  // Nearer to 65,535 bytes they would not fit in a ClientHello, and every handshake would fail.
  if (wire.size() > 32768) throw std::invalid_argument("the protocols take more than 32 KiB");
  return wire;
}

/// `main` is what a name inherits from, and is null for the main profile itself.
std::shared_ptr<Profile> load_profile(Role role, SSL_CTX* context, Settings settings,
                                      const Profile* main) {
  tickloop::detail::not_negative(settings.handshake_timeout, "handshake_timeout");
  const bool has_certificate = Source::certificate(settings).is_given();
  if (!has_certificate && (role == Role::server || Source::key(settings).is_given())) {
    throw std::invalid_argument(role == Role::server ? "a TLS server needs a certificate"
                                                     : "a key needs its certificate");
  }
  resolve_sources(settings);
  auto profile = std::make_shared<Profile>();
  profile->settings = settings;
  profile->alpn = encode_protocols(settings.protocols);
  if (main != nullptr && settings.protocols.empty()) profile->alpn = main->alpn;

  ERR_clear_error();
  if (has_certificate) load_identity(*profile, context);
  if (const Source ca = Source::ca(settings); main != nullptr) {
    profile->authorities = authorities_for_name(ca, *main);
  } else if (ca.is_given() || role == Role::client) {
    profile->authorities = load_authorities(ca);
  }
  if (const Source crl = Source::crl(settings); crl.is_given()) {
    if (role == Role::unverified_client)
      throw std::invalid_argument("a crl has no effect without verification; use Context::client");
    if (!profile->authorities)
      throw std::invalid_argument("a server's crl has no effect without a ca");
    const PemFile file(crl);
    profile->lists = load_lists(file);
    profile->lists_hash = file.hash();
  }
  for (const std::span<unsigned char> secret : std::array<std::span<unsigned char>, 3>{
           profile->id, profile->ticket_cipher_key, profile->ticket_mac_key}) {
    require_success(RAND_priv_bytes(secret.data(), static_cast<int>(secret.size())),
                    "RAND_priv_bytes");
  }
  return profile;
}

}  // namespace

Profile::~Profile() {
  OPENSSL_cleanse(ticket_cipher_key.data(), ticket_cipher_key.size());
  OPENSSL_cleanse(ticket_mac_key.data(), ticket_mac_key.size());
}

bool Profile::show_identity(SSL* ssl) const noexcept {
  return !certificate ||
         SSL_use_cert_and_key(ssl, certificate.get(), key.get(), intermediates.get(), 1) == 1;
}

void Profiles::load_main(const Settings& settings) {
  if (main) {
    require_checks_kept(main->settings, settings);
    require_fixed_settings_kept(main->settings, settings);
  }
  main = load_profile(role, context.get(), settings, nullptr);
  for (const auto& [name, profile] : by_name) load_name(name, profile->settings);
}

void Profiles::load_name(const std::string& name, const Settings& settings) {
  if (const auto old = by_name.find(name); old != by_name.end())
    require_checks_kept(old->second->settings, settings, main->settings);
  const std::shared_ptr<Profile> profile = load_profile(role, context.get(), settings, main.get());
  profile->name = name;
  by_name[name] = profile;
}

const Profile& Profiles::select(std::string_view name) const noexcept {
  std::array<char, 256> buffer{};
  if (name.ends_with('.')) name.remove_suffix(1);
  if (name.size() > buffer.size()) return *main;
  std::transform(name.begin(), name.end(), buffer.begin(), tickloop::detail::to_lower);
  name = {buffer.data(), name.size()};
  auto found = by_name.find(name);
  if (const std::size_t dot = name.find('.');
      found == by_name.end() && dot != 0 && dot != std::string_view::npos) {
    buffer[dot - 1] = '*';
    found = by_name.find(name.substr(dot - 1));
  }
  return found != by_name.end() ? *found->second : *main;
}

std::array<std::size_t, 3> Profiles::trust_under(std::string_view name) const noexcept {
  const Profile& profile = select(name);
  return {profile.authorities ? profile.authorities->file_hash : 0, profile.lists_hash,
          main->lists_hash};
}

}  // namespace tickloop::tls::detail
