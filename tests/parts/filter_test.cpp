// A connection with a filter in it, using one that is simple enough to speak by hand.
#include "stream/stream.hpp"
#include "support/peer.hpp"

namespace test {
namespace {

/// Each side opens with '!' and ends with '$'. In between, letters swap their case, and '?' is an
/// error.
class CaseFilter final : public detail::Filter {
 public:
  void handshake(std::string_view& received) noexcept override {
    if (!std::exchange(greeted_, true)) put("!");
    if (!received.starts_with('!')) return;
    received.remove_prefix(1);
    handshaking = false;
  }
  Decoded decode(std::string_view received, std::span<char> plain) noexcept override {
    const std::size_t size = std::min(received.find_first_of("$?"), received.size());
    swapped(received.substr(0, size)).copy(plain.data(), plain.size());
    if (received.ends_with('?')) failure = make_error_code(std::errc::bad_message);
    return {size, received.ends_with('$')};
  }
  [[nodiscard]] bool holds_input() const noexcept override { return false; }
  void encode(std::string_view plain) noexcept override { put(swapped(plain)); }
  void finish() noexcept override { put("$"); }
  void on_truncated() noexcept override { failure = make_error_code(std::errc::no_message); }

 private:
  static std::string swapped(std::string_view text) {
    std::string result(text);
    for (char& letter : result) letter ^= 0x20;
    return result;
  }
  void put(std::string_view bytes) { EXPECT_TRUE(wire.append(pool_, bytes)); }

  detail::BlockPool pool_;
  bool greeted_ = false;
};

class Filters : public ServerTest {
 protected:
  static void add_filter(Connection& connection) {
    static_cast<detail::Stream&>(connection).set_filter(std::make_unique<CaseFilter>());
  }

  Peer adopt_filtered() {
    Pair pair;
    add_filter(server.adopt(pair.near.release()));
    return Peer(std::move(pair.far));
  }
};

TEST_F(Filters, TheHandshakeComesBeforeOnOpenAndBothDirectionsAreTranslated) {
  start({.on_data = [this](Connection& peer, Input& in) {
    log += in.take_all();
    peer.send("reply");
  }});
  Peer peer = adopt_filtered();
  settle();
  EXPECT_TRUE(opened.empty());
  say(peer, "!HELLO$");
  read_to_end(peer);
  EXPECT_EQ(log, "hello");
  EXPECT_EQ(peer.received, "!REPLY$");
  EXPECT_EQ(reason(), CloseReason::peer_closed);
}

TEST_F(Filters, AnEndThatComesWithTheHandshakeFollowsOnOpenAndAFailedOneIsAnError) {
  start({.on_error = [this](const std::system_error& error) { log += error.what(); }});
  Peer brief = adopt_filtered();
  say(brief, "!$");
  adopt_filtered().close();
  settle();
  EXPECT_EQ(opened.size(), 1U);
  EXPECT_EQ(closed.size(), 1U);
  EXPECT_TRUE(contains(log, "handshake with unix:"));
}

TEST_F(Filters, AFullQueueDoesNotHoldUpTheHandshake) {
  start({}, {.high_water = 1});
  Peer peer = connect();
  add_filter(connection());
  connection().send("early");
  say(peer, "!");
  EXPECT_TRUE(peer.read_until("!EARLY"));
}

TEST_F(Filters, ALongQueueIsCountedInPlainBytesAndArrivesWhole) {
  start();
  Peer peer = adopt_filtered();
  say(peer, "!");
  connection().send(std::string(4 << 20, 'a'));
  EXPECT_TRUE(connection().full());
  EXPECT_LE(connection().queued(), 4U << 20);
  connection().close();
  read_to_end(peer);
  EXPECT_TRUE(peer.received == "!" + std::string(4 << 20, 'A') + "$");
}

TEST_F(Filters, AFailureOrABareEndDeliversWhatCameAndThenGivesTheFiltersError) {
  start({.on_data = [this](Connection&, Input& in) { log += in.take_all(); }});
  for (const char* bytes : {"!A?", "!B"}) {
    Peer peer = adopt_filtered();
    say(peer, bytes);
    peer.half_close();
    settle();
  }
  EXPECT_EQ(log, "ab");
  EXPECT_EQ(closed.at(0).error, std::errc::bad_message);
  EXPECT_EQ(closed.at(1).error, std::errc::no_message);
}

TEST_F(Filters, AnUpgradeKeepsEarlierOutputPlainAndFiltersLeftoverInput) {
  start({.on_data =
             [this](Connection& peer, Input& in) {
               if (!in.take_line()) return echo(peer, in);
               peer.send("ok\n");
               add_filter(peer);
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
