// A connection with a layer in it, using one that is simple enough to speak by hand.
#include "stream/stream.hpp"
#include "support/peer.hpp"

namespace test {
namespace {

/// Each side opens with '!' and ends with '$'. In between, letters swap their case, and '?' is an
/// error.
class CaseLayer final : public detail::Layer {
  void start(detail::StreamSocket& socket, detail::OutputQueue& queue,
             std::string_view early) noexcept override {
    EXPECT_EQ(early, "");
    socket_ = &socket;
    queue_ = &queue;
    wire = std::exchange(queue, {});
    put("!");
  }

  detail::Received read(bool /*wanted*/) noexcept override {
    const detail::Received raw = read_plainly(*socket_, *buffers_, 1000);
    std::string_view bytes = raw.bytes;
    if (!established() && bytes.starts_with('!')) {
      bytes.remove_prefix(1);
      stage = Stage::open;
    }
    if (raw.ended) fault = make_error_code(std::errc::no_message);
    if (bytes.ends_with('?')) fault = make_error_code(std::errc::bad_message);
    plain_ = swapped(bytes.substr(0, bytes.find_first_of("$?")));
    return {plain_, raw.heard, bytes.ends_with('$'), fault ? EPROTO : raw.error};
  }

  detail::Written write(std::string_view extra) noexcept override {
    for (; established() && !queue_->empty();
         queue_->consume(buffers_->pool, queue_->front().size())) {
      put(swapped(queue_->front()));
    }
    detail::Written written = write_plainly(*socket_, *buffers_, wire, {});
    written.blocked = written.blocked || (established() && !extra.empty());
    taken = wire.size();
    return written;
  }

  void finish() noexcept override {
    if (!std::exchange(finished_, true)) put("$");
  }
  void end(bool cut) noexcept override { socket_->end(cut); }
  void report(std::error_code error, const Address& peer,
              const detail::ErrorLog::Handler& handler) override {
    handler(std::system_error(error, "handshake with " + to_string(peer)));
  }
  [[nodiscard]] bool holds_input() const noexcept override { return false; }
  [[nodiscard]] bool has_work() const noexcept override { return false; }

  static std::string swapped(std::string_view text) {
    std::string result(text);
    for (char& letter : result) letter ^= 0x20;
    return result;
  }
  void put(std::string_view bytes) { EXPECT_TRUE(wire.append(buffers_->pool, bytes)); }

  std::unique_ptr<detail::IoBuffers> buffers_ = std::make_unique<detail::IoBuffers>();
  detail::StreamSocket* socket_ = nullptr;
  detail::OutputQueue* queue_ = nullptr;
  std::string plain_;
  bool finished_ = false;
};

class Layers : public ServerTest {
 protected:
  static void add_layer(Connection& connection) {
    static_cast<detail::Stream&>(connection).set_layer(std::make_unique<CaseLayer>());
  }

  Peer adopt_layered() {
    Pair pair;
    add_layer(server.adopt(pair.near.release()));
    return Peer(std::move(pair.far));
  }
};

TEST_F(Layers, TheHandshakeComesBeforeOnOpenAndBothDirectionsAreTranslated) {
  start({.on_data = [this](Connection& peer, Input& in) {
    log += in.take_all();
    peer.send("reply");
  }});
  Peer peer = adopt_layered();
  settle();
  EXPECT_TRUE(opened.empty());
  say(peer, "!HELLO$");
  read_to_end(peer);
  EXPECT_EQ(log, "hello");
  EXPECT_EQ(peer.received, "!REPLY$");
  EXPECT_EQ(reason(), CloseReason::peer_closed);
}

TEST_F(Layers, AnEndThatComesWithTheHandshakeFollowsOnOpenAndAFailedOneIsAnError) {
  start({.on_error = [this](const std::system_error& error) { log += error.what(); }});
  Peer brief = adopt_layered();
  say(brief, "!$");
  adopt_layered().close();
  settle();
  EXPECT_EQ(opened.size(), 1U);
  EXPECT_EQ(closed.size(), 1U);
  EXPECT_TRUE(contains(log, "handshake with unix:"));
}

TEST_F(Layers, AFullQueueDoesNotHoldUpTheHandshake) {
  start({}, {.high_water = 1});
  Peer peer = connect();
  add_layer(connection());
  connection().send("early");
  say(peer, "!");
  EXPECT_TRUE(peer.read_until("!EARLY"));
}

TEST_F(Layers, ALongQueueIsCountedInPlainBytesAndArrivesWhole) {
  start();
  Peer peer = adopt_layered();
  say(peer, "!");
  connection().send(std::string(4 << 20, 'a'));
  EXPECT_TRUE(connection().full());
  EXPECT_LE(connection().queued(), 4U << 20);
  connection().close();
  read_to_end(peer);
  EXPECT_TRUE(peer.received == "!" + std::string(4 << 20, 'A') + "$");
}

TEST_F(Layers, AFailureOrABareEndDeliversWhatCameAndThenGivesTheLayersError) {
  start({.on_data = [this](Connection&, Input& in) { log += in.take_all(); }});
  for (const char* bytes : {"!A?", "!B"}) {
    Peer peer = adopt_layered();
    say(peer, bytes);
    peer.half_close();
    settle();
  }
  EXPECT_EQ(log, "ab");
  EXPECT_EQ(closed.at(0).error, std::errc::bad_message);
  EXPECT_EQ(closed.at(1).error, std::errc::no_message);
}

TEST_F(Layers, AnUpgradeKeepsEarlierOutputPlainAndTranslatesLeftoverInput) {
  start({.on_data =
             [this](Connection& peer, Input& in) {
               if (!in.take_line()) return echo(peer, in);
               peer.send("ok\n");
               add_layer(peer);
               peer.send("welcome");
               log += in.view();
             }},
        {.gather = true});
  Peer peer = connect();
  say(peer, "upgrade\n");
  EXPECT_TRUE(peer.read_until("ok\n!"));
  say(peer, "!X");
  EXPECT_TRUE(peer.read_until("ok\n!WELCOMEX"));
  EXPECT_EQ(log, "");
}

}  // namespace
}  // namespace test
