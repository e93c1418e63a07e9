// TLS for servers and clients, on OpenSSL 3. Link `tickloop::tls`.
//
//   auto identity = tls::Context::server({.certificate = "chain.pem", .key = "key.pem"});
//   Server server(loop, "*:7443", {.on_data = reply}, {.tls = &identity});
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <tickloop/net/connection.hpp>
#include <tickloop/net/connection_options.hpp>
#include <vector>

struct ssl_ctx_st;

namespace tickloop::tls {
namespace detail {
struct Source;
}

/// The errors that a program may want to tell apart. Compare a `std::error_code` with one.
enum class Errc : std::uint8_t {
  truncated = 1,  ///< The connection ended without close_notify, so its input may be incomplete.
};

/// Any thread. Never throws.
[[nodiscard]] std::error_code make_error_code(Errc error) noexcept;

/// What a PEM file would hold, from a secret store or an environment variable. It keeps one copy of
/// the text, which its own copies share, and wipes that at the end. Empty text counts as given, and
/// so does a null pointer, as from `getenv`: loading it throws, so it never turns a check off.
class Pem {
 public:
  /// The setting is not given.
  Pem() noexcept = default;
  Pem(std::string_view text);
  Pem(const std::string& text) : Pem(std::string_view(text)) {}
  Pem(const char* text) : Pem(std::string_view(text != nullptr ? text : "")) {}

 private:
  friend detail::Source;
  std::shared_ptr<const std::string> text_;
};

/// Fill in what you need with designated initialisers. Files and texts are PEM, of at most 4 MiB.
/// They may have any line ends, byte order marks, indentation, JSON's escapes, and text around the
/// blocks. A block that is commented out is left out, and a damaged one throws. A key may be
/// PKCS#1, SEC1 or PKCS#8, and one for RSA needs 2,048 bits.
struct Settings {
  /// The file with our certificate, followed by any intermediates. A server needs one.
  std::string certificate{};
  /// The file with our private key. By default it is looked for in the certificate's file.
  std::string key{};
  /// The key's password, if it has one. Nothing ever prompts for it.
  std::string password{};
  /// The file with the certificates to trust. A client trusts these in place of the system's. A
  /// server requires each client to show a certificate that one of them has issued.
  std::string ca{};
  /// For a client: the name to ask for and to check, in place of the host in its address.
  std::string server_name{};
  /// The application protocols to offer or accept by ALPN, best first, such as "h2".
  std::vector<std::string> protocols{};
  /// How long a whole handshake may take. Zero is no limit.
  AnyDuration handshake_timeout = std::chrono::seconds(10);
  /// The file with revocation lists, as PEM or DER. A peer is refused if they revoke it or an
  /// intermediate, if its issuer has no list, or if a list for its chain is out of date. A server
  /// needs a `ca` too. An authority above those in `ca` is checked only if the peer sends it. Delta
  /// lists are refused, and lists inside the `ca` file are not read.
  std::string crl{};
  /// Each of these gives the text itself, in place of the file of the same name.
  Pem certificate_pem{};
  Pem key_pem{};
  Pem ca_pem{};
  Pem crl_pem{};
};

/// Certificates, keys and trust, for any number of connections, loops and threads. Copies share one
/// state, and a move copies. The least version is TLS 1.2. Whatever loads files or texts throws
/// `std::system_error`, naming which and the cause, or `std::invalid_argument` for a bad setting.
/// No message contains a key. Any thread.
class Context : public Encryption {
 public:
  /// For a `Server`.
  [[nodiscard]] static Context server(const Settings& settings);
  /// For a `Client`. It checks the server's chain and name. Loading the system's roots is slow, so
  /// share one context.
  [[nodiscard]] static Context client(const Settings& settings = {});
  /// For a `Client` that checks nothing. Anyone on the path can then read and change its traffic.
  [[nodiscard]] static Context client_without_verification(const Settings& settings = {});

  /// Reads the files again. New handshakes use them, and live connections go on. If it throws,
  /// nothing has changed.
  void reload();
  /// The same, with these settings in place of the context's own, which rotates what is in memory.
  /// Only the certificate, key, password, `ca` and `crl` may differ. It is an error to leave out a
  /// `ca` or a `crl` that the context has, or to give a `ca` if it has none.
  void reload(const Settings& settings);
  /// Serves other settings to clients that ask for `name` by SNI. `*.example.com` covers one label.
  /// If `ca` or `protocols` is empty, it is the context's own, and `handshake_timeout` always is.
  /// The context's `crl`, and what is set through `native_handle`, hold under every name.
  /// Calling it again replaces the name's settings, which must not lose a `crl` or be left with no
  /// `ca`. Throws `std::logic_error` for a client.
  void add_name(std::string_view name, const Settings& settings);
  /// The `SSL_CTX`, for settings that are not offered here. Change it before any connection uses
  /// it. What you set holds under every name and after `reload`. It does not contain what the
  /// settings' files do, which is given to each connection, so a callback uses
  /// `SSL_get_certificate`.
  ///
  /// Certificates that you add to its store are trusted along with `ca`, and a store of your own,
  /// from `SSL_CTX_set_cert_store`, takes the place of `ca`. A name with a different `ca` trusts
  /// only that, under your store's flags and lists. A list that you add ends no resumable session
  /// until the next `reload`, and `SSL_CTX_set_timeout` changes their two hours. A server's
  /// callbacks for the ClientHello and for tickets are the library's.
  [[nodiscard]] ssl_ctx_st* native_handle() const noexcept;

 private:
  explicit Context(std::shared_ptr<tickloop::detail::LayerFactory> factory) noexcept
      : Encryption(std::move(factory)) {}
};

/// What a handshake has agreed. A plain value: any thread.
struct Info {
  std::string version;       ///< Such as "TLSv1.3".
  std::string cipher;        ///< Such as "TLS_AES_256_GCM_SHA384".
  std::string protocol;      ///< Chosen by ALPN, or empty.
  std::string server_name;   ///< Asked for by SNI, or empty.
  std::string peer_subject;  ///< Of the peer's certificate, such as "CN=alice,O=Example", or empty.
  /// The alternative names in the peer's certificate, by kind and in its order. A space, a comma, a
  /// backslash or a byte that is not printable ASCII is written in hexadecimal, such as `\00`.
  std::vector<std::string> peer_dns_names{};     ///< In lower case. A wildcard stays as it is.
  std::vector<std::string> peer_ip_addresses{};  ///< Such as "192.0.2.1" or "2001:db8::1".
  std::vector<std::string> peer_uris{};          ///< Such as "spiffe://example.org/billing".
  std::vector<std::string> peer_emails{};
};

/// Empty unless the connection has finished a handshake. Loop thread only. Throws `std::bad_alloc`.
[[nodiscard]] std::optional<Info> info(const Connection& connection);

/// Turns an open connection into a TLS one, as STARTTLS does. What was sent before goes out plain,
/// and what is sent from now on waits for the handshake. Input that has not been taken is given to
/// TLS, and never to the program as it is. A client checks `name`, unless its context has a
/// `server_name`. If the handshake fails, `on_close` gets the error. Loop thread only. Throws
/// `std::logic_error` if the connection has TLS already, and `std::bad_alloc`.
void start(Connection& connection, const Context& context, std::string_view name = {});

}  // namespace tickloop::tls

template <>
struct std::is_error_code_enum<tickloop::tls::Errc> : std::true_type {};
