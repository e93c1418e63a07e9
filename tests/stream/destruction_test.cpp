// A server, a client or the loop is destroyed in each handler in turn.
#include "support/peer.hpp"

namespace test {
namespace {

enum class Victim : std::uint8_t { server, client, loop };

class Scene {
 public:
  Scene(Victim victim, std::string_view handler) : victim_(victim), handler_(handler) {}

  /// Both ends send a backlog, wait for a heartbeat, and half close.
  void play() {
    server_ = Server(*loop_, "0", handlers(Victim::server),
                     for_server({.heartbeat = 1s, .pause_when_full = false}));
    client_ =
        Client(*loop_, server_.address(), handlers(Victim::client), for_client({.heartbeat = 1s}));
    client_.connect();
    for (const TimePoint end = real_time() + patience; !struck_ && real_time() < end;) {
      loop_->advance(drained_ == 2 ? 1s : 0s);
    }
    EXPECT_TRUE(struck_);
    if (loop_) loop_->advance(1h);
  }

 private:
  Handlers handlers(Victim side) {
    const auto hook = [this, side](std::string_view name, Connection& peer) {
      EXPECT_FALSE(struck_ && (victim_ == side || victim_ == Victim::loop)) << name << " ran later";
      if (struck_ || name != handler_ || (victim_ != side && victim_ != Victim::loop)) return;
      struck_ = true;
      if (victim_ == Victim::server) server_ = {};
      if (victim_ == Victim::client) client_ = {};
      if (victim_ == Victim::loop) loop_.reset();
      EXPECT_FALSE(peer.send("too late"));
      peer.set_idle_timeout(1s);
      peer.resume();
      peer.close();
    };
    return {.on_open =
                [hook](Connection& peer) {
                  hook("open", peer);
                  peer.send(pattern(8 << 20));
                },
            .on_data =
                [hook](Connection& peer, Input& in) {
                  hook("data", peer);
                  in.take(in.size() - 1);
                },
            .on_end = [hook](Connection& peer, Input&) { hook("end", peer); },
            .on_drain =
                [this, hook](Connection& peer) {
                  hook("drain", peer);
                  ++drained_;
                },
            .on_heartbeat =
                [hook](Connection& peer) {
                  hook("heartbeat", peer);
                  peer.shutdown();
                },
            .on_close = [hook](Connection& peer, auto...) { hook("close", peer); }};
  }

  Victim victim_;
  std::string_view handler_;
  bool struck_ = false;
  int drained_ = 0;
  std::unique_ptr<Loop> loop_ = std::make_unique<Loop>(LoopOptions{.manual_clock = true});
  Server server_;
  Client client_;
};

TEST(Destruction, InEachHandlerRunsNoLaterOneAndLeaksNoDescriptor) {
  const std::size_t before = open_descriptors();
  for (const Victim victim : {Victim::server, Victim::client, Victim::loop}) {
    for (const char* handler : {"open", "data", "drain", "heartbeat", "end", "close"}) {
      SCOPED_TRACE(fmt::format("{} in on_{}", static_cast<int>(victim), handler));
      Scene(victim, handler).play();
      EXPECT_EQ(open_descriptors(), before);
    }
  }
}

TEST(Destruction, OfAClientWhileConnectingBackingOffOrReporting) {
  Loop loop({.manual_clock = true});
  Port jammed;
  jammed.jam();
  const Port refusing;
  const std::size_t before = open_descriptors();
  for (const int stage : {0, 1, 2}) {
    int errors = 0;
    Client client;
    client = Client(loop, stage == 0 ? jammed.address() : refusing.address(),
                    {.on_error =
                         [&](const std::system_error&) {
                           if (stage == 2) client = {};
                           ++errors;
                         }},
                    {}, {.reconnect = true});
    client.connect();
    loop.advance(0s);
    ASSERT_TRUE(run_until(loop, [&] { return errors == std::min(stage, 1); }));
    client = {};
    EXPECT_EQ(open_descriptors(), before);
    loop.advance(1h);
    EXPECT_EQ(errors, std::min(stage, 1));
  }
}

}  // namespace
}  // namespace test
