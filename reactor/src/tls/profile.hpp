// What a context holds: one SSL_CTX, and the contents of the files that its settings name.
//
// The SSL_CTX lasts as long as the context, and every connection keeps it, whatever name it asks
// for. Most of what a program can set in one cannot be read back, so a second SSL_CTX, for a name
// or a reload, would be a way around it. What comes from files is put into each connection instead.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tls/revocation.hpp"
#include "tls/source.hpp"

namespace tickloop::tls::detail {

enum class Role : std::uint8_t { server, client, unverified_client };

/// The contents of a `ca`, or the system's roots.
struct Authorities {
  Owned<X509_STORE> store;
  Owned<STACK_OF(X509_NAME)> names;  // What a server tells its clients, which may be nothing.
  std::vector<Owned<X509>> certificates;
  std::size_t file_hash = 0;
};

/// One set of settings, with its files loaded.
struct Profile {
  ~Profile();

  /// Gives a connection our certificate and key, if we have them. False if OpenSSL refuses them.
  bool show_identity(SSL* ssl) const noexcept;

  [[nodiscard]] bool has_own_ca() const noexcept { return Source::ca(settings).is_given(); }

  std::string name;  // Its key in `by_name`, which is empty for the main one.
  Settings settings;
  std::string alpn;  // The protocols as they are on the wire, each after a byte with its length.
  Owned<X509> certificate;
  Owned<STACK_OF(X509)> intermediates;
  Owned<EVP_PKEY> key;
  std::shared_ptr<const Authorities> authorities;  // A name may share the main profile's.
  RevocationLists lists;
  std::size_t lists_hash = 0;
  // These are random, so a session is resumed neither under another name nor after a reload.
  std::array<unsigned char, 16> id{};
  std::array<unsigned char, 32> ticket_cipher_key{};
  std::array<unsigned char, 32> ticket_mac_key{};
};

/// All that a context holds at one time. It never changes: a reload makes another.
struct Profiles {
  /// Reads the files for the main profile, and then again for each name.
  void load_main(const Settings& settings);
  /// Reads the files for a name, which inherits from the main profile as that is now.
  void load_name(const std::string& name, const Settings& settings);
  /// The one for a name that a client asks for, or else the main one.
  [[nodiscard]] const Profile& select(std::string_view name) const noexcept;
  /// Tells apart the contents of the files by which a peer is judged under a name.
  [[nodiscard]] std::array<std::size_t, 3> trust_under(std::string_view name) const noexcept;

  Role role = Role::server;
  std::shared_ptr<SSL_CTX> context;
  std::shared_ptr<X509_STORE> first_store;  // It shows whether the program has set another one.
  std::shared_ptr<const Profile> main;
  std::map<std::string, std::shared_ptr<const Profile>, std::less<>> by_name;
};

/// Gives a context's newest profiles, on any thread.
class ProfileSource {
 public:
  virtual ~ProfileSource() = default;
  virtual std::shared_ptr<const Profiles> current() noexcept = 0;
};

}  // namespace tickloop::tls::detail
