// Whole programs, written as a demanding user would write them.
#include "support/peer.hpp"

namespace test {
namespace {

using Programs = ServerTest;

/// The two connections of one proxied stream. Each holds a share, so it lasts until both close.
struct Tunnel {
  Client upstream;
  std::array<ConnectionRef, 2> ends;
};

struct TunnelEnd {
  std::shared_ptr<Tunnel> tunnel;
  std::size_t side;
};

Connection* opposite(Connection& end) {
  const auto& [tunnel, side] = end.state<TunnelEnd>();
  return tunnel->ends[1 - side].get();
}

/// The same for both directions: forward bytes, backpressure, half closes and failures.
Handlers relay(Callback<void(Connection&)> on_open) {
  return {.on_open = std::move(on_open),
          .on_data =
              [](Connection& from, Input& in) {
                Connection* to = opposite(from);
                if (to == nullptr || !to->send(in.take_all())) return from.abort();
                if (to->full()) from.pause();
              },
          .on_end =
              [](Connection& from, Input&) {
                if (Connection* to = opposite(from)) to->shutdown();
              },
          .on_drain =
              [](Connection& to) {
                if (Connection* from = opposite(to)) from->resume();
              },
          .on_close =
              [](Connection& end, CloseReason why, std::error_code) {
                Connection* other = opposite(end);
                if (other == nullptr) return end.state<TunnelEnd>().tunnel->upstream.close();
                is_clean(why) ? other->close() : other->abort();
              }};
}

Server make_proxy(Loop& loop, const Address& target) {
  const auto open_tunnel = [&loop, target](Connection& down) {
    auto tunnel = std::make_shared<Tunnel>();
    tunnel->ends[0] = down.ref();
    down.emplace_state<TunnelEnd>(tunnel, std::size_t{0});
    down.pause();
    Handlers handlers = relay([weak = std::weak_ptr(tunnel)](Connection& up) {
      up.emplace_state<TunnelEnd>(weak.lock(), std::size_t{1}).tunnel->ends[1] = up.ref();
      opposite(up)->resume();
    });
    handlers.on_error = [ref = down.ref()](const std::system_error&) { ref.get()->abort(); };
    tunnel->upstream = Client(loop, target, std::move(handlers));
    tunnel->upstream.connect();
  };
  return {loop, "0", relay(open_tunnel), {.pause_when_full = false}};
}

TEST_F(Programs, AProxyCarriesBackpressureAndAHalfCloseFromTheClient) {
  start({.on_data = echo});
  Server proxy = make_proxy(loop, server.address());
  Peer peer(proxy.address());
  const std::string data = pattern(60 << 20);
  std::string_view unsent = data;
  while (const std::size_t written = peer.write(unsent)) {
    unsent.remove_prefix(written);
    settle();
  }
  EXPECT_FALSE(unsent.empty()) << "a client that does not read must be held back";
  proxy.for_each(
      [](Connection& end) { EXPECT_LT(end.queued() + opposite(end)->queued(), 1U << 20); });

  ASSERT_TRUE(run_until(loop, [&] {
    unsent.remove_prefix(peer.write(unsent));
    if (unsent.empty()) peer.half_close();
    peer.read();
    return peer.ended && proxy.size() == 0;
  }));
  EXPECT_TRUE(peer.received == data);
  EXPECT_EQ(peer.error, 0);
}

TEST_F(Programs, AProxyCarriesAHalfCloseFromTheServer) {
  start({.on_open =
             [](Connection& peer) {
               peer.send("banner");
               peer.shutdown();
             },
         .on_data = [this](Connection&, Input& in) { log += in.take_all(); }});
  const Server proxy = make_proxy(loop, server.address());
  Peer peer(proxy.address());
  read_to_end(peer);
  EXPECT_EQ(peer.received, "banner");
  say(peer, pattern(10 << 20));
  peer.close();
  EXPECT_EQ(reason(), CloseReason::closed);
  EXPECT_TRUE(log == pattern(10 << 20));
}

TEST_F(Programs, AProxyPassesOnARefusal) {
  const Port refusing;
  const Server proxy = make_proxy(loop, refusing.address());
  Peer peer(proxy.address());
  read_to_end(peer);
  EXPECT_EQ(peer.error, ECONNRESET);
}

TEST_F(Programs, ABroadcastDropsTheOneSubscriberThatNeverReads) {
  constexpr std::size_t limit = 1 << 20;
  start({}, {.max_output = limit});
  std::array subscribers{connect(), connect()};
  const Peer stuck = connect(4096);
  const std::string news = pattern(10'000);
  for (std::size_t sent = news.size(); sent <= 1000 * news.size(); sent += news.size()) {
    server.for_each([&](Connection& subscriber) {
      subscriber.send(news);
      EXPECT_LE(subscriber.queued(), limit);
    });
    loop.poll();
    for (Peer& peer : subscribers)
      ASSERT_TRUE(peer.read_until([&] { return peer.received.size() == sent; }));
  }
  EXPECT_EQ(reason(), CloseReason::output_overflow);
  EXPECT_EQ(opened[2].get(), nullptr);
  EXPECT_EQ(server.size(), 2U);
}

TEST_F(Programs, ARequestIsAnsweredLaterFromAWorkerThread) {
  std::vector<std::jthread> workers;
  int answers = 0;
  start({.on_data = [&](Connection& peer, Input& in) {
    const auto line = in.take_line();
    if (!line) return;
    peer.pause();  // one request at a time, so the answers keep their order
    workers.emplace_back(
        [&answers, ref = peer.ref(), box = loop.mailbox(), text = std::string(*line)] {
          box.post([&answers, ref, answer = std::string(text.rbegin(), text.rend())] {
            ++answers;
            if (Connection* asker = ref.get()) {
              asker->send(answer);
              asker->resume();
            }
          });
        });
  }});
  Peer peer = connect();
  peer.write("abc\ndef\n");
  peer.half_close();
  ASSERT_TRUE(run_until(loop, [&] { return answers == 2; }));
  loop.advance(1s);
  read_to_end(peer);
  EXPECT_EQ(peer.received, "cbafed");
  EXPECT_EQ(peer.error, 0);

  const Peer impatient = connect();
  impatient.write("ghi\n");
  ASSERT_TRUE(run_until(loop, [&] { return workers.size() == 3; }));
  server = {};
  EXPECT_TRUE(run_until(loop, [&] { return answers == 3; }));
}

}  // namespace
}  // namespace test
