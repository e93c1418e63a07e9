#include "tls/engine.hpp"

#include <arpa/inet.h>
#include <openssl/x509v3.h>

#include <new>

#include "sys/text.hpp"
#include "tls/peer_names.hpp"

namespace tickloop::tls::detail {
namespace {

/// The queue belongs to the thread, and someone else's stale entry would make our next call look
/// fatal.
void clear_errors() noexcept {
  if (ERR_peek_error() != 0) ERR_clear_error();
}

/// The name in a ClientHello. We need it before OpenSSL's own callback for SNI, which comes only
/// after it has decided whether to resume a session.
std::string_view requested_name(SSL* ssl) noexcept {
  const unsigned char* data = nullptr;
  std::size_t size = 0;
  // The list's length takes two bytes, the name's type one, and its length two. OpenSSL later
  // refuses a list that is anything but one host name, which then fills the rest.
  constexpr std::size_t header = 5;
  if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &data, &size) != 1 || size < header)
    return {};
  return {reinterpret_cast<const char*>(data) + header, size - header};
}

int choose_protocol(SSL* ssl, const unsigned char** chosen, unsigned char* length,
                    const unsigned char* offered, unsigned size, void* /*unused*/) {
  const std::string& ours = Engine::of(ssl).verifier().profile().alpn;
  if (ours.empty()) return SSL_TLSEXT_ERR_NOACK;
  const int result = SSL_select_next_proto(const_cast<unsigned char**>(chosen), length,
                                           reinterpret_cast<const unsigned char*>(ours.data()),
                                           static_cast<unsigned>(ours.size()), offered, size);
  // Without the alert, the two would connect and then misunderstand each other.
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/// An ECDSA signature's length varies by a few bytes, and its message is always shorter than this.
std::size_t padding(SSL* /*ssl*/, int type, std::size_t size, void* /*unused*/) {
  constexpr std::size_t least = 256;
  return type == SSL3_RT_HANDSHAKE && size < least ? least - size : 0;
}

int accept_name(SSL* /*ssl*/, int* /*alert*/, void* /*unused*/) { return SSL_TLSEXT_ERR_OK; }

}  // namespace

std::string canonical_name(std::string_view name) {
  name = trimmed(name);
  if (name.starts_with('[') && name.ends_with(']')) name = trimmed(name.substr(1, name.size() - 2));
  if (name.find(':') != std::string_view::npos) name = name.substr(0, name.find('%'));
  if (name.ends_with('.')) name.remove_suffix(1);
  return lower_case(name);
}

Engine::Engine(std::shared_ptr<ProfileSource> source, std::string_view peer_name, BlockPool& pool,
               OutputQueue& wire, std::error_code& failure)
    : source_(std::move(source)),
      profiles_(source_->current()),
      verifier_(*profiles_),
      pool_(pool),
      wire_(wire),
      failure_(failure) {
  const Settings& settings = profiles_->main->settings;
  peer_name_ = canonical_name(settings.server_name.empty() ? peer_name : settings.server_name);
}

Engine& Engine::of(const SSL* ssl) noexcept {
  return *static_cast<Engine*>(BIO_get_data(SSL_get_rbio(ssl)));
}

void Engine::prepare_server(SSL_CTX* context) noexcept {
  SSL_CTX_set_client_hello_cb(context, on_client_hello, nullptr);
  // The name has been dealt with by then, but only an accepted one is kept in the session.
  SSL_CTX_set_tlsext_servername_callback(context, accept_name);
  SSL_CTX_set_alpn_select_cb(context, choose_protocol, nullptr);
}

int Engine::on_client_hello(SSL* ssl, int* alert, void* /*unused*/) noexcept {
  Engine& self = of(ssl);
  const Profile& profile = self.profiles_->select(requested_name(ssl));
  const bool second_hello = std::exchange(self.has_hello_, true);
  if (&profile == &self.verifier_.profile()) return SSL_CLIENT_HELLO_SUCCESS;
  // A second ClientHello, after a HelloRetryRequest, must not ask for another name's settings.
  *alert = second_hello ? SSL_AD_ILLEGAL_PARAMETER : SSL_AD_INTERNAL_ERROR;
  if (second_hello) return SSL_CLIENT_HELLO_ERROR;
  SSL_certs_clear(ssl);  // A certificate with another type of key would stay on offer.
  return self.use(profile) ? SSL_CLIENT_HELLO_SUCCESS : SSL_CLIENT_HELLO_ERROR;
}

bool Engine::use(const Profile& profile) noexcept {
  SSL* ssl = ssl_.get();
  return profile.show_identity(ssl) && verifier_.attach(ssl, profile) &&
         SSL_set_session_id_context(ssl, profile.id.data(), sizeof profile.id) == 1;
}

const BIO_METHOD* Engine::bio_method() noexcept {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "tickloop");
    if (made == nullptr) return made;
    BIO_meth_set_read_ex(made, [](BIO* bio, char* buffer, std::size_t size, std::size_t* count) {
      std::string_view& received = static_cast<Engine*>(BIO_get_data(bio))->received_;
      *count = received.copy(buffer, size);
      received.remove_prefix(*count);
      BIO_clear_retry_flags(bio);
      // OpenSSL never sees an end. The layer deals with that.
      if (*count == 0) BIO_set_retry_read(bio);
      return *count > 0 ? 1 : 0;
    });
    BIO_meth_set_write_ex(made,
                          [](BIO* bio, const char* bytes, std::size_t size, std::size_t* count) {
                            auto& self = *static_cast<Engine*>(BIO_get_data(bio));
                            BIO_clear_retry_flags(bio);
                            *count = size;
                            if (self.take_output({bytes, size})) return 1;
                            self.failure_ = make_error_code(std::errc::not_enough_memory);
                            return 0;
                          });
    BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

/// A client that only writes would leave TLS 1.3's tickets unread. Its close would then be a reset,
/// which drops what its kernel had not sent yet. So the tickets wait for our next record. They are
/// still made during the handshake, where their time counts against the turn's budget.
bool Engine::take_output(std::string_view bytes) noexcept {
  if (SSL_get_state(ssl_.get()) == TLS_ST_SW_SESSION_TICKET &&
      SSL_version(ssl_.get()) == TLS1_3_VERSION) {
    try {
      tickets_.append(bytes);
      return true;
    } catch (const std::bad_alloc&) {
      return false;
    }
  }
  if (!tickets_.empty() && !wire_.append(pool_, std::exchange(tickets_, {}))) return false;
  return wire_.append(pool_, bytes);
}

bool Engine::open() noexcept {
  profiles_ = source_->current();
  verifier_ = Verifier(*profiles_);
  ssl_.reset(SSL_new(profiles_->context.get()));
  BIO* bio = ssl_ && bio_method() != nullptr ? BIO_new(bio_method()) : nullptr;
  if (bio == nullptr) {
    failure_ = take_openssl_error();
    return false;
  }
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl_.get(), bio, bio);
  if (pads_) SSL_set_record_padding_callback(ssl_.get(), padding);
  if (!use(*profiles_->main)) {
    failure_ = take_openssl_error();
    return false;
  }
  if (profiles_->role == Role::server) {
    SSL_set_accept_state(ssl_.get());
    return true;
  }
  SSL_set_connect_state(ssl_.get());
  if (expect_name() || profiles_->role == Role::unverified_client) return true;
  failure_ = code_of(Fault::bad_name);
  return false;
}

/// Sets the name or address that the certificate must be for. False if there is no usable one.
bool Engine::expect_name() noexcept {
  // OpenSSL takes an empty name to mean "check nothing", and a leading dot to mean any subdomain.
  const char* name = peer_name_.c_str();
  if (peer_name_.empty() || peer_name_[0] == '.' || peer_name_.find('\0') != std::string::npos)
    return false;
  X509_VERIFY_PARAM* checks = SSL_get0_param(ssl_.get());
  if (in6_addr number{};
      ::inet_pton(AF_INET, name, &number) == 1 || ::inet_pton(AF_INET6, name, &number) == 1) {
    return X509_VERIFY_PARAM_set1_ip_asc(checks, name) == 1;  // SNI may not carry an address.
  }
  X509_VERIFY_PARAM_set_hostflags(checks, X509_VERIFY_PARAM_get_hostflags(checks) |
                                              X509_CHECK_FLAG_NEVER_CHECK_SUBJECT |
                                              X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  return X509_VERIFY_PARAM_set1_host(checks, name, 0) == 1 &&
         SSL_set_tlsext_host_name(ssl_.get(), name) == 1;
}

void Engine::record_failure() noexcept {
  const long verdict = SSL_get_verify_result(ssl_.get());
  const bool refused = verdict != X509_V_OK && SSL_get_verify_mode(ssl_.get()) != SSL_VERIFY_NONE;
  const std::error_code cause = take_openssl_error();
  if (!failure_) failure_ = refused ? verification_error(verdict) : cause;
}

bool Engine::handshake(std::string_view& received) noexcept {
  // A handshake takes tens of kilobytes, so a server begins none for a client that says nothing.
  if (profiles_->role == Role::server && received.empty()) return false;
  clear_errors();
  if (!ssl_ && !open()) return false;
  // A peer could otherwise hold a handshake half done, and finish it after it has been revoked.
  // We cannot judge it afresh, since a resumed session has no chain.
  if (const std::string& name = verifier_.profile().name;
      source_->current()->trust_under(name) != profiles_->trust_under(name)) {
    failure_ = code_of(Fault::trust_changed);
    return false;
  }
  received_ = received;
  const int result = SSL_do_handshake(ssl_.get());
  received = std::exchange(received_, {});
  if (result != 1 && SSL_get_error(ssl_.get(), result) != SSL_ERROR_WANT_READ) record_failure();
  return result == 1;
}

Engine::Decoded Engine::decode(std::string_view received, std::span<char> plain) noexcept {
  Decoded decoded;
  clear_errors();
  // We decrypt every record now, since epoll will not announce these bytes again.
  for (received_ = received; !received_.empty() || SSL_has_pending(ssl_.get()) == 1;) {
    std::size_t count = 0;
    const int result =
        SSL_read_ex(ssl_.get(), plain.data() + decoded.size, plain.size() - decoded.size, &count);
    decoded.size += count;
    if (result == 1) continue;
    const int error = SSL_get_error(ssl_.get(), result);
    if (error == SSL_ERROR_WANT_READ && !received_.empty()) continue;
    decoded.ended = error == SSL_ERROR_ZERO_RETURN;
    if (!decoded.ended && error != SSL_ERROR_WANT_READ) record_failure();
    break;
  }
  received_ = {};
  // OpenSSL answers each request to renegotiate with an alert, which no limit on output counts. Our
  // own records never come near this size, so the peer must be asking without reading.
  constexpr std::size_t most_unsent = std::size_t{1} << 20U;
  if (wire_.size() > most_unsent && !failure_)
    failure_ = make_error_code(std::errc::no_buffer_space);
  return decoded;
}

bool Engine::holds_input() const noexcept {
  // A handshake that has begun is input too. Once a record's header has been read, and nothing of
  // its body, only the read state shows it.
  return ssl_ && (SSL_in_init(ssl_.get()) != 0 || SSL_has_pending(ssl_.get()) == 1 ||
                  std::string_view(SSL_rstate_string(ssl_.get())) == "RB");
}

bool Engine::encode(std::string_view plain) noexcept {
  std::size_t count = 0;
  clear_errors();
  if (SSL_write_ex(ssl_.get(), plain.data(), plain.size(), &count) == 1) return true;
  if (SSL_get_error(ssl_.get(), 0) == SSL_ERROR_WANT_READ) return false;
  record_failure();
  return true;
}

bool Engine::finish() noexcept {
  if (SSL_in_init(ssl_.get()) != 0) return false;
  clear_errors();
  // Zero only means that the peer has not finished too.
  if (SSL_shutdown(ssl_.get()) < 0) record_failure();
  return true;
}

Info Engine::info() const {
  Info result;
  result.version = SSL_get_version(ssl_.get());
  result.cipher = SSL_get_cipher_name(ssl_.get());
  const unsigned char* protocol = nullptr;
  unsigned length = 0;
  SSL_get0_alpn_selected(ssl_.get(), &protocol, &length);
  result.protocol.assign(protocol, protocol + length);
  if (const char* name = SSL_get_servername(ssl_.get(), TLSEXT_NAMETYPE_host_name))
    result.server_name = name;
  // A ticket carries the certificate, so a resumed session has it too.
  if (const X509* certificate = SSL_get0_peer_certificate(ssl_.get()))
    describe_peer(certificate, result);
  return result;
}

}  // namespace tickloop::tls::detail
