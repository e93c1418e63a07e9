// Where TLS meets the connection: a handshake fails only for a reason, and says it.
#include <openssl/err.h>

#include <tickloop/coro.hpp>

#include "tls/authority.hpp"

namespace test {
namespace {

/// OpenSSL on a plain socket. What it writes stays in `outgoing` until the test sends it.
class ByHand {
 public:
  ByHand(Peer socket, const SSL_METHOD* method) : peer(std::move(socket)) {
    const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(method), SSL_CTX_free);
    // This makes a server's tickets too long for one record.
    SSL_CTX_set_max_send_fragment(context.get(), 512);
    const auto pad = [](SSL* owner, void*) {
      return SSL_SESSION_set1_ticket_appdata(SSL_get_session(owner), pattern(600).data(), 600);
    };
    SSL_CTX_set_session_ticket_cb(context.get(), pad, nullptr, nullptr);
    ssl.reset(SSL_new(context.get()), SSL_free);
    SSL_set_bio(ssl.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_is_server(ssl.get()) == 1 ? SSL_set_accept_state(ssl.get())
                                  : SSL_set_connect_state(ssl.get());
  }

  /// Runs the loop until our handshake is done. Our last flight is left in `outgoing`.
  void shake_hands(Loop& loop) {
    ASSERT_TRUE(run_until(loop, [&] {
      send();
      read();
      return SSL_is_init_finished(ssl.get()) == 1;
    }));
  }
  /// Adds what has come to `received`, and any alert or end to `ending`.
  void read() {
    peer.read();
    BIO_write(SSL_get_rbio(ssl.get()), peer.received.data(),
              static_cast<int>(peer.received.size()));
    peer.received.clear();
    ERR_clear_error();
    for (char byte = 0; SSL_read(ssl.get(), &byte, 1) == 1;) received += byte;
    if (SSL_get_error(ssl.get(), 0) == SSL_ERROR_ZERO_RETURN) ending = "close_notify";
    if (const char* reason = ERR_reason_error_string(ERR_get_error());
        ending.empty() && reason != nullptr)
      ending = reason;
    for (char byte = 0; BIO_read(SSL_get_wbio(ssl.get()), &byte, 1) == 1;) outgoing += byte;
  }
  void send(std::size_t count = std::string::npos) {
    outgoing.erase(0, peer.write(outgoing.substr(0, count)));
  }

  Peer peer;
  std::shared_ptr<SSL> ssl;
  std::string outgoing;
  std::string received;
  std::string ending;
};

class TlsLayers : public TlsTest {
 protected:
  const tls::Context identity = tls::Context::server(issue("server"));
  const tls::Context trust = trusting("localhost");
};

TEST_F(TlsLayers, ACrowdThatThereIsTimeForMostOfMostlyGetsIn) {
  tls::Settings settings = issue("slow");
  settings.handshake_timeout = 1s;
  const auto slow = tls::Context::server(settings);
  // Each handshake spends a turn's budget, and a hundredth of the timeout.
  const auto sign_slowly = [](SSL*, void* server_loop) {
    std::this_thread::sleep_for(2ms);
    static_cast<Loop*>(server_loop)->stall(10ms);
    return 1;
  };
  SSL_CTX_set_cert_cb(slow.native_handle(), sign_slowly, &loop);
  SSL_CTX_set1_groups_list(slow.native_handle(), "X25519");
  SSL_CTX_set1_groups_list(trust.native_handle(), "X25519");
  serve(slow);
  Loop theirs({.manual_clock = true});
  std::vector<Client> clients(120);
  for (Client& client : clients)
    (client = Client(theirs, server.address(), {.on_error = [](auto&) {}}, {.tls = &trust}))
        .connect();
  ASSERT_TRUE(run_until(loop, [&] {
    if (loop.stats().turns % 4 == 0) theirs.advance(0s);  // A real round trip takes some turns.
    return opened.size() + server_errors.size() == clients.size();
  }));
  EXPECT_GE(opened.size(), 90U);
}

TEST_F(TlsLayers, AStallOfOursTimesNoHandshakeOut) {
  for (const Duration length : {9900ms, 11'000ms}) {
    serve(identity);
    ByHand client(Peer(server.address()), TLS_client_method());
    settle();
    loop.after(0s, [&] {
      client.read();
      client.send();
      loop.stall(length);
    });
    loop.advance(0s);
    loop.advance(9s);
    opened.clear();
    client.shake_hands(loop);
    client.send();
    EXPECT_TRUE(run_until(loop, [&] { return !opened.empty(); }));
  }
  EXPECT_EQ(server_errors, std::vector<std::string>());
}

TEST_F(TlsLayers, NorACrowdOfThemThatTakesManyTurns) {
  serve(identity);
  Loop theirs({.manual_clock = true});
  std::vector<Client> clients(100);
  for (Client& client : clients) {
    client = Client(theirs, server.address(), {}, {.tls = &trust});
    client.connect();
  }
  ASSERT_TRUE(run_until(theirs, [&] { return loop.poll(), server.size() == clients.size(); }));
  loop.after(0s, [&] {
    theirs.advance(0s);
    loop.stall(11s);
  });
  loop.advance(0s);
  ASSERT_TRUE(run_until(
      theirs, [&] { return loop.poll(), opened.size() + server_errors.size() == clients.size(); }));
  EXPECT_EQ(opened.size(), clients.size());
}

TEST_F(TlsLayers, AClientGoesOnPastEveryAddressWhoseHandshakeFails) {
  const auto impostor = tls::Context::server(issue("impostor", "DNS:other"));
  const Server wrong_name(loop, "0", {}, {.tls = &impostor});
  const Server plain(loop, "0",
                     {.on_open = [](Connection& peer) { peer.send("not TLS at all\n"); }});
  const Server closing(loop, "0", {.on_open = [](Connection& peer) { peer.close(); }});
  const Server silent(loop, "0", {});
  const Port refusing;
  serve(identity);
  Client client(loop, refusing.address(),
                {.on_error = [this](auto& error) { log += error.what(); }}, {.tls = &trust});
  for (const Server* bad : {&wrong_name, &plain, &closing, &silent})
    client.add_address(bad->address());
  client.connect();
  loop.advance(10s);
  EXPECT_TRUE(log.starts_with(fmt::format("handshake with {}", wrong_name.address()))) << log;
  EXPECT_EQ(log.rfind("handshake with"), 0U) << "an attempt has one error";

  log.clear();
  client = Client(loop, wrong_name.address(),
                  {.on_error = [this](auto& error) { log += error.what(); }}, {.tls = &trust});
  for (const Server* next : {&plain, &closing, &silent, static_cast<const Server*>(&server)})
    client.add_address(next->address());
  client.connect();
  loop.advance(10s);
  EXPECT_NE(client.connection(), nullptr);
  EXPECT_EQ(log, "");
}

class RefusedClients : public TlsLayers {
 protected:
  RefusedClients() {
    tls::Settings settings = issue("strict");
    settings.ca = root_file;
    serve(tls::Context::server(settings));
  }

  ByHand be_refused() {
    const std::size_t before = server_errors.size();
    ByHand client(Peer(server.address()), TLS_client_method());
    client.shake_hands(loop);
    client.send();
    EXPECT_TRUE(run_until(loop, [&] { return server_errors.size() > before; }));
    return client;
  }
};

TEST_F(RefusedClients, MayWriteAndThenReadTheAlert) {
  ByHand client = be_refused();
  EXPECT_EQ(server.size(), 0U);
  for (int writes = 0; writes < 3; ++writes) {
    EXPECT_EQ(client.peer.write("a request"), 9U);
    settle();
  }
  client.read();
  EXPECT_TRUE(contains(client.ending, "certificate required"));
  EXPECT_TRUE(client.peer.ended && client.peer.error == 0);
}

TEST_F(RefusedClients, AreKeptOnlyBrieflyAndOnlySoMany) {
  const std::size_t before = open_descriptors();
  std::vector<ByHand> clients;
  while (clients.size() < 140) clients.push_back(be_refused());
  EXPECT_EQ(open_descriptors(), before + 140 + 128);
  clients.pop_back();
  EXPECT_TRUE(run_until(loop, [&] { return open_descriptors() == before + 139 + 127; }));
  loop.advance(2s);
  EXPECT_EQ(open_descriptors(), before + 139);
}

TEST_F(TlsLayers, AResetOrAnEndThatLosesOurOutputIsNeverCalledTruncation) {
  for (const std::string_view end :
       {"reset", "reset seen by a send", "reset while paused", "FIN"}) {
    closed.clear();
    serve(identity, {.pause_when_full = false});
    ByHand client(Peer(server.address()), TLS_client_method());
    client.shake_hands(loop);
    client.send();
    ASSERT_TRUE(run_until(loop, [&] { return !opened.empty() && opened.back(); }));
    if (end == "reset while paused") {
      connection().pause();
      client.peer.write("\x17");  // With input unread, the connection waits for the resume.
    }
    if (end == "reset" || end == "FIN") connection().send(pattern(32 << 20));
    end == "FIN" ? client.peer.half_close() : client.peer.reset();
    if (end == "reset seen by a send") connection().send("late");
    if (end == "reset while paused") settle(), connection().resume();
    EXPECT_EQ(reason(), CloseReason::error);
    EXPECT_EQ(closed.at(0).error,
              end == "FIN" ? std::errc::broken_pipe : std::errc::connection_reset)
        << end;
  }
}

TEST_F(TlsLayers, ASessionCanAskAboutAPeerThatLeftStraightAfterTheHandshake) {
  const auto session = [this](co::Socket socket) -> co::Async<> {
    log += socket.connection() != nullptr && tls::info(*socket.connection()) ? "known" : "unknown";
    co_return;
  };
  server = co::serve(loop, "0", session, {.tls = &identity});
  ByHand client(Peer(server.address()), TLS_client_method());
  client.shake_hands(loop);
  client.send();
  client.peer.half_close();
  EXPECT_TRUE(run_until(loop, [&] { return !log.empty(); }));
  EXPECT_EQ(log, "known");
}

TEST_F(TlsLayers, AnUpgradeInsideAParserNeverLeavesPlaintextForTheNextRead) {
  server = co::serve(loop, "0", [this](co::Socket socket) -> co::Async<> {
    const auto upgrade = [&](Input& in) -> std::optional<bool> {
      if (in.take_line() != "STARTTLS") return std::nullopt;
      tls::start(*socket.connection(), identity);
      log += in.view();
      return true;
    };
    co_await socket.read_with(upgrade);
    try {
      while (const auto line = co_await socket.read_line()) log += *line;
    } catch (const co::SocketError& error) {
      log += to_string(error.reason());
    }
  });
  Peer injector(server.address());
  say(injector, "STARTTLS\nplain\n");
  EXPECT_TRUE(run_until(loop, [&] { return !log.empty(); }));
  EXPECT_EQ(std::exchange(log, ""), "error");

  Client client(loop, server.address(),
                {.on_open =
                     [this](Connection& peer) {
                       peer.send("STARTTLS\n");
                       tls::start(peer, trust);
                       peer.send("secret\n");
                     }},
                {.gather = true});
  client.connect();
  EXPECT_TRUE(run_until(loop, [&] { return !log.empty(); }));
  EXPECT_EQ(log, "secret");
}

TEST_F(TlsLayers, OutputWaitsInTheMiddleOfATicketEvenIfPausedAndNotForEver) {
  const Identity host("host", {.issuer = &root});
  for (const std::string_view act :
       {"send", "send while paused", "close", "send in vain", "close and be left"}) {
    SCOPED_TRACE(act);
    const Port port;
    port.listen(1);
    log.clear();
    const auto on_close = [this](Connection&, CloseReason, std::error_code error) {
      log += error.message();
    };
    Client client(loop, port.address(), {.on_close = on_close}, {.tls = &trust});
    client.connect();
    loop.advance(0s);
    ByHand other(Peer(Fd(::accept4(port.fd(), nullptr, nullptr, SOCK_NONBLOCK))),
                 TLS_server_method());
    SSL_use_certificate(other.ssl.get(), host.certificate.get());
    SSL_use_PrivateKey(other.ssl.get(), host.key.get());
    other.shake_hands(loop);
    ASSERT_GT(other.outgoing.size(), 1200U);
    other.send(5 + 512 + 17);  // This is the first record, with its header and its tag.
    settle();
    Connection& near = *client.connection();
    if (act == "send while paused") near.pause();
    act.starts_with("close") ? near.close() : static_cast<void>(near.send("hello"));
    loop.advance(9s);
    other.read();
    EXPECT_EQ(other.received + other.ending + log, "") << "it has not waited";
    EXPECT_FALSE(other.peer.ended);
    if (act == "send in vain") {
      loop.advance(1s);
      EXPECT_EQ(log, "Connection timed out");
      continue;
    }
    if (act == "close and be left") {
      other.peer.half_close();
      EXPECT_TRUE(run_until(loop, [&] { return !log.empty(); }));
      continue;
    }
    other.send();
    EXPECT_TRUE(
        run_until(loop, [&] { return other.read(), !(other.received + other.ending).empty(); }));
    EXPECT_EQ(other.received + other.ending, act == "close" ? "close_notify" : "hello");
    loop.advance(1min);
    EXPECT_EQ(client.connection() == nullptr, act == "close");
  }
}

TEST_F(TlsLayers, ACallerThatLeavesWithoutAByteIsNoErrorButOneThatHasSpokenIs) {
  serve(identity);
  for (int check = 0; check < 11; ++check) {
    Peer peer(server.address());
    ASSERT_TRUE(run_until(loop, [&] { return server.size() == 1; }));
    if (check == 10) say(peer, "\x16");
    check % 2 == 0 ? peer.close() : peer.reset();
    ASSERT_TRUE(run_until(loop, [&] { return server.size() == 0; }));
    EXPECT_EQ(server_errors.size(), check == 10 ? 1U : 0U);
  }
  EXPECT_EQ(loop.stats().failed_handshakes, 1U);
}

}  // namespace
}  // namespace test
