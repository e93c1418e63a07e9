// Reading, writing and closing through TLS.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>

#include <tickloop/coro.hpp>

#include "tls/authority.hpp"

namespace test {
namespace {

class TlsStreams : public TlsTest {
 protected:
  /// Connects a client that logs what it receives, and waits until both ends are open.
  Connection& dial(ConnectionOptions options = {}) {
    options.tls = &trust;
    client = Client(loop, server.address(),
                    {.on_data = [this](Connection&, Input& in) { received += in.take_all(); },
                     .on_close = [this](Connection&, CloseReason why,
                                        std::error_code) { client_reason = why; }},
                    options);
    client.connect();
    const std::size_t before = opened.size();
    EXPECT_TRUE(
        run_until(loop, [&] { return client.connection() != nullptr && opened.size() > before; }));
    settle();
    return *client.connection();
  }
  CloseReason reason_of_client() {
    EXPECT_TRUE(run_until(loop, [&] { return client_reason.has_value(); }));
    return *std::exchange(client_reason, std::nullopt);
  }

  const tls::Context identity = tls::Context::server(issue("server"));
  const tls::Context trust = trusting();
  Client client;
  std::string received;
  std::optional<CloseReason> client_reason;
};

TEST_F(TlsStreams, MegabytesAreEchoedAfterAHalfCloseInBothVersionsGatheredOrNot) {
  for (const int version : {TLS1_2_VERSION, TLS1_3_VERSION}) {
    SSL_CTX_set_max_proto_version(trust.native_handle(), version);
    serve(identity, {.gather = version == TLS1_3_VERSION});
    Connection& near = dial();
    received.clear();
    near.send(pattern(12 << 20));
    EXPECT_TRUE(near.full() && near.queued() <= 12U << 20);
    near.shutdown();
    EXPECT_EQ(reason_of_client(), CloseReason::closed);
    EXPECT_TRUE(received == pattern(12 << 20));
  }
}

TEST_F(TlsStreams, ACallersFailedHandshakeIsCountedAndNeverPrinted) {
  testing::internal::CaptureStderr();
  start({}, {.tls = &identity});
  for (const std::uint64_t count : {1U, 2U}) {
    const Peer stranger(server.address());
    stranger.write("GET / HTTP/1.0\r\n\r\n");
    EXPECT_TRUE(run_until(loop, [&] { return loop.stats().failed_handshakes == count; }));
    loop.on_error([this](const std::system_error&) { log += "reported"; });
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr() + log, "reported");
}

TEST_F(TlsStreams, ShutdownWaitsForTheRestOfARecord) {
  start({}, {.tls = &identity});
  const Connection& near = dial();
  ASSERT_EQ(::write(near.fd(), "\x17\x03\x03\x01\x00", 5), 5);
  settle();
  loop.advance(1min);
  server.shutdown(5s);
  loop.advance(5s);
  EXPECT_EQ(reason(), CloseReason::linger_timeout);
}

TEST_F(TlsStreams, RecordsThatCameTogetherAreAllDeliveredAfterAPauseWithinMaxInput) {
  start({.on_data =
             [this](Connection& peer, Input& in) {
               EXPECT_LE(in.size(), 9U);
               while (const auto line = in.take_line()) {
                 log += *line;
                 if (*line == "a") return peer.pause();
               }
             }},
        {.max_input = 8, .tls = &identity});
  Connection& near = dial();
  for (const char* line : {"a\n", "bbbbbbbb\n", "c\nd\ne\nf\ng\n", "123456789\n"}) near.send(line);
  settle();
  EXPECT_EQ(log, "a");
  connection().resume();
  EXPECT_EQ(reason(), CloseReason::input_overflow);
  EXPECT_EQ(log, "abbbbbbbbcdefg");
}

TEST_F(TlsStreams, RubbishFromOneClientOrAStaleErrorHarmsNoOther) {
  serve(identity);
  Connection& near = dial();
  Peer other(server.address());
  say(other, "GET / HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(contains(server_errors.at(0), "not speaking TLS"));
  ERR_raise(ERR_LIB_SSL, SSL_R_BAD_LENGTH);
  near.send(pattern(100'000));
  EXPECT_TRUE(run_until(loop, [&] { return received.size() == 100'000; }));
  ::send(near.fd(), "\x17\x03\x03\x00\x20 a record that nobody encrypted.", 37, 0);
  EXPECT_EQ(reason(), CloseReason::error);
}

TEST_F(TlsStreams, AnEndWithoutCloseNotifyDeliversWhatCameAndIsThenAnError) {
  start({.on_data = [this](Connection&, Input& in) { log += in.take_all(); },
         .on_end = [](auto&&...) { ADD_FAILURE(); }},
        {.tls = &identity});
  Connection& near = dial();
  near.send("last");
  ::shutdown(near.fd(), SHUT_WR);
  EXPECT_EQ(reason(), CloseReason::error);
  EXPECT_EQ(closed[0].error, tls::Errc::truncated);
  EXPECT_EQ(log, "last");
}

TEST_F(TlsStreams, ACloseEndsCleanlyWhetherThePeerAnswersWithNothingOrABareFin) {
  serve(identity, {.linger = 5s});
  for (const bool bare_fin : {false, true}) {
    closed.clear();
    Connection& near = dial();
    near.pause();
    connection().close();
    if (bare_fin) ::shutdown(near.fd(), SHUT_WR);
    settle();
    EXPECT_EQ(closed.empty(), !bare_fin);
    loop.advance(5s);
    EXPECT_EQ(reason(), CloseReason::closed);
  }
}

TEST_F(TlsStreams, OnlyAnEndThatLosesNothingLooksCleanEvenWithoutResets) {
  for (const std::string_view end : {"idle", "destroyed", "aborted", "cut"}) {
    start({}, {.idle_timeout = 1min, .tls = &identity});
    dial();
    if (end == "cut") connection().send(pattern(32 << 20));
    if (end == "aborted") connection().abort();
    if (end == "destroyed" || end == "cut") server = {};
    loop.advance(1min);
    EXPECT_EQ(is_clean(reason_of_client()), end == "idle" || end == "destroyed") << end;
  }
}

TEST_F(TlsStreams, AnUpgradeWorksAndPlaintextBehindItsLineIsNeverDelivered) {
  start({.on_data = [this](Connection& peer, Input& in) {
    if (tls::info(peer)) return void(log += in.take_all());
    if (in.take_line() != "STARTTLS") return;
    tls::start(peer, identity);
    EXPECT_THROW(tls::start(peer, identity), std::logic_error);
    log += in.view();
  }});
  Peer injector = connect();
  say(injector, "STARTTLS\nDELETE everything\n");
  EXPECT_EQ(reason(), CloseReason::error);

  // The line and the ClientHello leave in one packet.
  client = Client(loop, server.address(), {.on_open = [this](Connection& peer) {
                    const int on = 1;
                    ::setsockopt(peer.fd(), IPPROTO_TCP, TCP_CORK, &on, sizeof(on));
                    peer.send("STARTTLS\n");
                    tls::start(peer, trust, "localhost");
                    peer.send("secret");
                    peer.close();
                  }});
  client.connect();
  EXPECT_TRUE(run_until(loop, [&] { return closed.size() == 2; }));
  EXPECT_EQ(log, "secret");
  EXPECT_EQ(closed[1].reason, CloseReason::peer_closed);
}

TEST_F(TlsStreams, CoroutinesNeedOnlyTheOption) {
  server = co::serve(
      loop, "0",
      [](co::Socket peer) -> co::Async<> {
        while (const auto line = co_await peer.read_line()) co_await peer.write(*line + "!\n");
      },
      {.tls = &identity}, {}, [this](const std::system_error& error) { log += error.what(); });
  const auto wrong = trusting("elsewhere");
  co::run(loop, [&]() -> co::Async<> {
    EXPECT_THROW(co_await co::connect(server.address(), {.tls = &wrong}), co::SocketError);
    co::Socket socket = co_await co::connect(server.address(), {.tls = &trust});
    const std::string line(300'000, 'x');
    co_await socket.write(line + "\n");
    EXPECT_TRUE(co_await socket.read_line() == line + "!");
    co_await socket.close();
  });
  EXPECT_TRUE(contains(log, "handshake with 127.0.0.1:"));
}

}  // namespace
}  // namespace test
