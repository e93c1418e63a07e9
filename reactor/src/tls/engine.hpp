// One connection's TLS, as a filter. It does no I/O: OpenSSL reads the bytes that the stream gives
// us, and writes to the filter's queue, through a BIO of our own.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <tickloop/tls.hpp>

#include "stream/filter.hpp"
#include "tls/openssl.hpp"

namespace tickloop::tls::detail {

enum class Role : std::uint8_t { server, client, unverified_client };

/// One set of settings, with its files loaded.
struct Profile {
  Settings settings;
  std::string alpn;  // The protocols as they are on the wire, each after a byte with its length.
  Owned<SSL_CTX> context;
};

/// All that a context holds at one time. It never changes, so a reload disturbs no handshake.
struct Profiles {
  /// The one for a name that a client asks for, or else the main one.
  [[nodiscard]] const Profile& select(std::string_view name) const noexcept;

  Role role = Role::server;
  std::shared_ptr<const Profile> main;
  std::map<std::string, std::shared_ptr<const Profile>, std::less<>> by_name;
};

/// `name` in lower case, and without the spaces, brackets, zone or final dot that no certificate
/// has.
std::string canonical_name(std::string_view name);

class Engine final : public tickloop::detail::Filter {
 public:
  Engine(std::shared_ptr<const Profiles> profiles, tickloop::detail::BlockPool& pool,
         std::string_view peer_name);

  /// Sets the callbacks that a server's `SSL_CTX` needs.
  static void prepare_server(Profile& profile) noexcept;

  [[nodiscard]] Info info() const;

  void handshake(std::string_view& received) noexcept override;
  Decoded decode(std::string_view received, std::span<char> plain) noexcept override;
  [[nodiscard]] bool holds_input() const noexcept override;
  void encode(std::string_view plain) noexcept override;
  void finish() noexcept override;
  void on_truncated() noexcept override;

 private:
  static const BIO_METHOD* bio_method() noexcept;
  static int on_client_hello(SSL* ssl, int* alert, void* unused) noexcept;

  bool open() noexcept;
  bool expect_name() noexcept;
  bool take_output(std::string_view bytes) noexcept;
  void record_failure() noexcept;

  std::shared_ptr<const Profiles> profiles_;
  tickloop::detail::BlockPool& pool_;
  std::string peer_name_;
  std::string_view received_;  // What OpenSSL has yet to read, during a call.
  Owned<SSL> ssl_;
  std::string tickets_;  // Their records, until there is another one to send.
  bool has_hello_ = false;
};

}  // namespace tickloop::tls::detail
