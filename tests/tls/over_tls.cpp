// Linking this file makes the suites that were written for plain sockets run over TLS. Their peer
// drives OpenSSL directly, and shares no code with the library. TICKLOOP_TLS_1_2=1 picks that
// version.
#include <openssl/err.h>

#include "tls/authority.hpp"

namespace test {
namespace {

// The first is the quickest, and TLS 1.2 needs the curve of the certificate too.
constexpr const char* groups = "X25519:P-256";

class TlsLayer final : public Layer {
 public:
  explicit TlsLayer(int fd) : fd_(fd) {
    BIO* bio = BIO_new(socket_method());
    BIO_set_data(bio, this);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl_.get(), bio, bio);
    SSL_set_connect_state(ssl_.get());
    SSL_set_mode(ssl_.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  }
  ~TlsLayer() override { finish(); }

  bool handshake() override {
    ERR_clear_error();
    return SSL_do_handshake(ssl_.get()) == 1;
  }

  std::size_t write(std::string_view bytes) override {
    ERR_clear_error();
    std::size_t total = 0;
    for (std::size_t count = 0; total < bytes.size(); total += count) {
      if (SSL_write_ex(ssl_.get(), &bytes[total], bytes.size() - total, &count) != 1) break;
    }
    return total;
  }

  ssize_t read(char* buffer, std::size_t size) override {
    if (finishing_) finish();
    ERR_clear_error();
    std::size_t count = 0;
    if (SSL_read_ex(ssl_.get(), buffer, size, &count) == 1) return static_cast<ssize_t>(count);
    if (SSL_get_error(ssl_.get(), 0) == SSL_ERROR_ZERO_RETURN) return 0;
    errno = read_error_ != 0 ? read_error_ : EPROTO;
    return -1;
  }

  void finish() override {
    finishing_ = true;
    if (silent_) return;
    ERR_clear_error();
    if (SSL_shutdown(ssl_.get()) < 0 && SSL_want_write(ssl_.get())) return;
    silent_ = true;
    ::shutdown(fd_, SHUT_WR);
    ++wire_written;
  }

  void abandon() override { silent_ = true; }

 private:
  /// OpenSSL's own socket BIO would raise SIGPIPE, and would make calls that the fault tests break.
  static const BIO_METHOD* socket_method() {
    static const BIO_METHOD* const method = [] {
      BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "peer");
      BIO_meth_set_read(made, [](BIO* bio, char* buffer, int size) {
        auto& self = *static_cast<TlsLayer*>(BIO_get_data(bio));
        const ssize_t count = ::read(self.fd_, buffer, static_cast<std::size_t>(size));
        self.read_error_ = count < 0 ? errno : 0;
        return account(bio, count, BIO_FLAGS_READ, self.wire_read);
      });
      BIO_meth_set_write(made, [](BIO* bio, const char* bytes, int size) {
        auto& self = *static_cast<TlsLayer*>(BIO_get_data(bio));
        const ssize_t count =
            ::sendto(self.fd_, bytes, static_cast<std::size_t>(size), MSG_NOSIGNAL, nullptr, 0);
        return account(bio, count, BIO_FLAGS_WRITE, self.wire_written);
      });
      BIO_meth_set_ctrl(
          made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
      return made;
    }();
    return method;
  }

  static int account(BIO* bio, ssize_t count, int direction, std::size_t& total) {
    BIO_clear_retry_flags(bio);
    if (count < 0 && errno == EAGAIN) BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    if (count > 0) total += static_cast<std::size_t>(count);
    return static_cast<int>(count);
  }

  static SSL* new_session() {
    static const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
    SSL_CTX_set1_groups_list(context.get(), groups);
    return SSL_new(context.get());
  }

  int fd_;
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_{new_session(), SSL_free};
  int read_error_ = 0;
  bool finishing_ = false;
  bool silent_ = false;
};

class OverTls final : public testing::Environment {
  void SetUp() override {
    const Credentials credentials;
    server_ = tls::Context::server(credentials.issue("server"));
    client_ = tls::Context::client({.ca = credentials.root_file, .server_name = "localhost"});
    SSL_CTX_set1_groups_list(client_->native_handle(), groups);
    if (std::getenv("TICKLOOP_TLS_1_2") != nullptr)
      SSL_CTX_set_max_proto_version(server_->native_handle(), TLS1_2_VERSION);
    suite_protocol = {&*server_, &*client_, [](int fd) -> std::unique_ptr<Layer> {
                        return std::make_unique<TlsLayer>(fd);
                      }};
  }

  std::optional<tls::Context> server_;
  std::optional<tls::Context> client_;
};

[[maybe_unused]] const auto* const over_tls = testing::AddGlobalTestEnvironment(new OverTls);

}  // namespace
}  // namespace test
