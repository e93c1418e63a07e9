// The real programs over TLS, against programs that were written elsewhere.
#include <fstream>

#include "examples/process.hpp"

namespace test {
namespace {

/// Each test has a folder, in which the shell commands of docs/tls.md have been run as typed.
class TlsPrograms : public testing::Test {
 protected:
  void SetUp() override {
    if (!TICKLOOP_HAS_TLS) GTEST_SKIP() << "built without OpenSSL";
    if (!installed("openssl")) GTEST_SKIP() << "needs openssl";
    ASSERT_NE(::mkdtemp(folder_.data()), nullptr);
    make_certificates();
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void make_certificates() const {
    run("sed -n '/^```sh$/,/^```$/p' '" TICKLOOP_TLS_PAGE "' | grep -v '^```' | sh -e");
  }
  [[nodiscard]] std::string path(const std::string& name) const { return folder_ + "/" + name; }
  std::string run(const std::string& command) const {
    return shell(fmt::format("cd '{}' && {}", folder_, command));
  }

  /// Starts a server with the certificate, and sets `port`.
  void serve(std::vector<std::string> words) {
    words.insert(words.end(), {"--listen", "0", "--tls-cert", path("server.pem"), "--tls-key",
                               path("server.key")});
    port = server.emplace(words).address().port();
  }
  /// Runs a script in which `tls` is a checked connection to the server. `setup` may change
  /// `context`.
  std::string python(const std::string& script, const std::string& setup = "") const {
    std::ofstream(path("client.py")) << fmt::format(
        "import socket, ssl\n"
        "context = ssl.create_default_context(cafile='ca.pem')\n"
        "context.options &= ~getattr(ssl, 'OP_IGNORE_UNEXPECTED_EOF', 0)\n{}\n"
        "tls = context.wrap_socket(socket.create_connection(('127.0.0.1', {}), 20),\n"
        "                          server_hostname='localhost', suppress_ragged_eofs=False)\n{}\n",
        setup, port, script);
    return run("python3 client.py");
  }
  /// Whether kv_server answers a client that trusts only this authority.
  [[nodiscard]] bool answers(const std::string& authority) const {
    return run(fmt::format("printf 'QUIT\\r\\n' | openssl s_client -quiet -verify_return_error "
                           "-CAfile {} -connect 127.0.0.1:{} || true",
                           authority, port)) == "+OK\r\n";
  }

  std::optional<Process> server;
  std::uint16_t port = 0;

 private:
  std::string folder_ = testing::TempDir() + "tickloop-tls-XXXXXX";
};

/// The parameter is the 2 of TLS 1.2 or the 3 of 1.3.
class TlsVersions : public TlsPrograms, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(, TlsVersions, testing::Values(2, 3),
                         [](auto& minor) { return fmt::format("1_{}", minor.param); });

TEST_F(TlsPrograms, NetCatCarriesAStreamAndChecksTheServer) {
  serve({"echo_server"});
  const std::string net_cat = fmt::format("'{}' localhost:{}", Process::path_of("net_cat"), port);
  EXPECT_EQ(
      run(fmt::format("seq 500000 >in && {} --tls-ca ca.pem <in >out && cmp in out", net_cat)), "");
  EXPECT_TRUE(contains(run(net_cat + " --tls 2>&1 || echo failed"), "\nfailed\n"));
}

TEST_P(TlsVersions, OpensslTalksToKvServer) {
  serve({"kv_server"});
  EXPECT_EQ(run(fmt::format("printf 'PING\\r\\nQUIT\\r\\n' | openssl s_client -quiet -tls1_{} "
                            "-CAfile ca.pem -verify_return_error -verify_hostname localhost "
                            "-connect 127.0.0.1:{}",
                            GetParam(), port)),
            "+PONG\r\n+OK\r\n");
}

TEST_P(TlsVersions, HeartbeatClientTalksToOpenssl) {
  // With -rev it returns each line, and so it does not end when its own input does.
  Process other({"openssl", "s_server", "-accept", "127.0.0.1:0", "-rev", "-naccept", "1",
                 fmt::format("-tls1_{}", GetParam()), "-cert", path("server.pem"), "-key",
                 path("server.key")});
  const std::string& text = other.out.received;
  ASSERT_TRUE(other.out.read_until(
      [&] { return text.find("ACCEPT ") != std::string::npos && text.ends_with('\n'); }));
  Process client({"heartbeat_client", "--tls-ca", path("ca.pem"), "--connect",
                  std::to_string(std::stoi(text.substr(text.rfind(':') + 1))), "--duration", "1s"});
  EXPECT_EQ(client.finish(), 0) << client.err.received;
  EXPECT_TRUE(contains(client.out.received, "opened 1 connections"));
  other.finish(SIGTERM);
  EXPECT_TRUE(contains(other.err.received, fmt::format("TLSv1.{}", GetParam())));
}

TEST_P(TlsVersions, GnutlsTalksToHeartbeatServer) {
  if (!installed("gnutls-cli")) GTEST_SKIP() << "needs gnutls-cli";
  serve({"heartbeat_server"});
  const std::string text =
      run(fmt::format("echo PING | gnutls-cli --x509cafile ca.pem -p {} 127.0.0.1 "
                      "--priority NORMAL:-VERS-ALL:+VERS-TLS1.{}",
                      port, GetParam()));
  EXPECT_TRUE(contains(text, fmt::format("(TLS1.{}", GetParam())));
  EXPECT_TRUE(contains(text, "PONG\n"));
}

TEST_P(TlsVersions, SocatGetsMegabytesBackAfterAHalfCloseDirectlyAndThroughTheProxy) {
  if (!installed("socat")) GTEST_SKIP() << "needs socat";
  std::ofstream(path("data")) << pattern(3 << 20);
  Process target({"echo_server", "--listen", "0"});
  for (const auto& words : std::vector<std::vector<std::string>>{
           {"echo_server", "--threads", "2"}, {"tcp_proxy", "--to", to_string(target.address())}}) {
    serve(words);
    run(
        fmt::format("socat -t 20 - OPENSSL:127.0.0.1:{0},cafile=ca.pem,commonname=localhost,"
                    "openssl-min-proto-version=TLS1.{1},openssl-max-proto-version=TLS1.{1} "
                    "<data | cmp - data",
                    port, GetParam()));
    EXPECT_EQ(server->finish(SIGTERM), 0);
    EXPECT_EQ(server->err.received, "");
  }
}

TEST_P(TlsVersions, RedisCliTalksToKvServer) {
  if (!installed("redis-cli")) GTEST_SKIP() << "needs redis-cli";
  serve({"kv_server"});
  // It has no flag for the version, but OpenSSL reads one from this file.
  std::ofstream(path("version.cnf"))
      << "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\nMaxProtocol=TLSv1."
      << GetParam() << "\n";
  EXPECT_EQ(run(fmt::format("printf 'SET a 1\\nGET a\\n' | OPENSSL_CONF=version.cnf "
                            "redis-cli --tls --cacert ca.pem -p {}",
                            port)),
            "OK\n1\n");
}

TEST_P(TlsVersions, PythonGetsAnEchoAndACleanEnd) {
  if (!installed("python3")) GTEST_SKIP() << "needs python3";
  serve({"echo_server"});
  EXPECT_EQ(
      python("tls.sendall(b'hello')\nprint(tls.version(), tls.recv(9).decode())\ntls.unwrap()",
             fmt::format("context.maximum_version = ssl.TLSVersion.TLSv1_{}", GetParam())),
      fmt::format("TLSv1.{} hello\n", GetParam()));
}

TEST_F(TlsPrograms, AnIdleTunnelDoesNotEndWithCloseNotify) {
  if (!installed("python3")) GTEST_SKIP() << "needs python3";
  Process target({"echo_server", "--listen", "0"});
  serve({"tcp_proxy", "--to", to_string(target.address()), "--idle-timeout", "200ms"});
  EXPECT_EQ(python("try: print(tls.recv(9))\n"
                   "except (ConnectionResetError, ssl.SSLError): print('cut')"),
            "cut\n");
}

TEST_F(TlsPrograms, SighupReloadsAndAFailedReloadChangesNothing) {
  serve({"kv_server"});
  run("cp ca.pem old.pem && echo rubbish >server.key");
  server->signal(SIGHUP);
  ASSERT_TRUE(server->err.read_until("\n"));
  EXPECT_TRUE(contains(server->err.received, "not reloaded: key " + path("server.key")));
  EXPECT_TRUE(answers("old.pem"));
  server->err.read();
  EXPECT_EQ(std::count(server->err.received.begin(), server->err.received.end(), '\n'), 1);

  make_certificates();
  EXPECT_FALSE(answers("ca.pem"));
  server->signal(SIGHUP);
  EXPECT_TRUE(answers("ca.pem"));
  EXPECT_EQ(server->finish(SIGTERM), 0);
}

TEST_F(TlsPrograms, EveryServerOutlivesSighupAndNamesAFileThatItCannotUse) {
  for (std::vector<std::string> words :
       std::vector<std::vector<std::string>>{{"echo_server", "--threads", "2"},
                                             {"heartbeat_server"},
                                             {"kv_server"},
                                             {"tcp_proxy", "--to", "1"}}) {
    serve(words);
    server->signal(SIGHUP);
    EXPECT_EQ(server->finish(SIGTERM), 0) << words[0];
    words.insert(words.end(), {"--listen", "0", "--tls-cert", path("missing.pem")});
    Process failing(words);
    expect_failure(failing, "missing.pem: No such file");
  }
}

TEST_F(TlsPrograms, HeartbeatClientRefusesAnAuthorityThatItWasNotGiven) {
  serve({"heartbeat_server"});
  Process client(
      {"heartbeat_client", "--tls", "--connect", std::to_string(port), "--duration", "1s"});
  expect_failure(client, "certificate");
}

TEST(TlsFlags, NeverFallBackToPlaintext) {
  Process only_key({"echo_server", "--listen", "0", "--tls-key", "server.key"});
  expect_failure(only_key, "--tls-key needs --tls-cert");
  Process empty({"echo_server", "--listen", "0", "--tls-cert", ""});
  expect_failure(empty, "--tls-cert");
  Process missing({"echo_server", "--listen", "0", "--tls-cert", "missing.pem"});
  expect_failure(missing, TICKLOOP_HAS_TLS ? "missing.pem" : "install libssl-dev");
}

}  // namespace
}  // namespace test
