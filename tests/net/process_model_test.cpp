// Random programs on pipes and children: any call from any callback, exceptions, and any order of
// destruction. Whatever happens, bytes arrive in order, a clean end means all of them, and nothing
// is left behind.
#include <fcntl.h>

#include <tickloop/coro/process.hpp>

#include "support/children.hpp"
#include "support/seeds.hpp"

namespace test {
namespace {

struct Interruption {};

/// It sends a pattern through `cat`, which is a child, or two connections joined by pipes.
class RoundTrip {
 public:
  explicit RoundTrip(Random& random) : random_(random) {}

  void through_a_child() {
    child_ = Process(*loop_, {"cat"},
                     {.on_output = [this](Connection&, Input& in) { receive(in); },
                      .on_drain = [this](Connection&) { act(); },
                      .on_exit =
                          [this](ExitStatus status) {
                            EXPECT_TRUE(status.success() || disturbed_) << to_string(status);
                            end(status.success() && finished_);
                            EXPECT_FALSE(status.success() && !finished_)
                                << "a cut input ended cleanly";
                          }},
                     {.input = Stdio::pipe, .own_group = random_.one_in(2)});
    sender_ = child_.input()->ref();
    receiver_ = child_.output()->ref();
    run();
  }

  void through_pipes() {
    const ConnectionOptions options{.high_water = random_.one_in(2) ? 100U : 100'000U,
                                    .pause_when_full = false,
                                    .gather = random_.one_in(2)};
    echo_ = Server::without_listener(
        *loop_, {.on_data = [](Connection& peer, Input& in) { peer.send(in.take_all()); }});
    server_ = Server::without_listener(*loop_,
                                       {.on_data = [this](Connection&, Input& in) { receive(in); },
                                        .on_drain = [this](Connection&) { act(); },
                                        .on_close =
                                            [this](Connection&, CloseReason why, std::error_code) {
                                              EXPECT_TRUE(is_clean(why) || disturbed_)
                                                  << to_string(why);
                                              end(is_clean(why));
                                            }},
                                       options);
    Pipe there;
    Pipe back;
    echo_.adopt(there.out.release(), back.in.release());
    sender_ = receiver_ = server_.adopt(back.out.release(), there.in.release()).ref();
    run();
  }

 private:
  void run() {
    for (const TimePoint limit = real_time() + patience; loop_ && !over_;) {
      ASSERT_LT(real_time(), limit) << "it never ends";
      try {
        if (steps_ > 0 || !finished_ || paused_) act();
        if (loop_ && !over_) random_.one_in(2) ? loop_->poll() : loop_->run_for(1ms);
      } catch (const Interruption&) {
      }
    }
  }

  void receive(Input& in) {
    EXPECT_FALSE(over_);
    const std::string_view bytes = in.take_all();
    EXPECT_TRUE(bytes == pattern(bytes.size(), received_));
    received_ += bytes.size();
    if (random_.one_in(3)) act();
  }

  void end(bool whole) {
    EXPECT_FALSE(std::exchange(over_, true));
    EXPECT_TRUE(!whole || received_ == sent_) << received_ << " of " << sent_;
    if (random_.one_in(3)) destroy();
  }

  void act() {
    Connection* sender = sender_.get();
    Connection* receiver = receiver_.get();
    const int choice = steps_-- > 0 ? random_.below(40) : -1;
    if (receiver != nullptr && choice < 8) {
      paused_ = choice >= 4;
      paused_ ? receiver->pause() : receiver->resume();
    }
    if (choice < 0) paused_ = false, finished_ = finished_ || !aborted_;
    if (choice == 8) throw Interruption();
    if (choice == 9 && random_.one_in(3)) return destroy();
    if (choice == 10 && random_.one_in(3)) disturbed_ = child_.signal(SIGKILL) || disturbed_;
    if (sender == nullptr) return;
    if (choice < 0) sender->shutdown();
    if (choice == 11 && random_.one_in(3)) sender->abort(), disturbed_ = aborted_ = true;
    if (choice < 16) return;
    const std::string bytes = pattern(static_cast<std::size_t>(random_.any_scale(18)), sent_);
    if (choice < 20 ? sender->send_file(file_with(bytes), 0, bytes.size()) : sender->send(bytes))
      sent_ += bytes.size();
  }

  void destroy() {
    over_ = true;
    if (random_.one_in(2)) return loop_.reset();
    child_ = {};
    server_ = {};
  }

  Random& random_;
  std::optional<Loop> loop_{std::in_place};
  Process child_;
  Server server_;
  Server echo_;
  ConnectionRef sender_;
  ConnectionRef receiver_;
  int steps_ = random_.below(40);
  std::size_t sent_ = 0;
  std::size_t received_ = 0;
  bool paused_ = false;
  bool finished_ = false;
  bool aborted_ = false;
  bool disturbed_ = false;
  bool over_ = false;
};

using ProcessModel = WithChildren;

TEST_F(ProcessModel, OfAChild) {
  for_each_seed(60, [](Random& random) { RoundTrip(random).through_a_child(); });
}

TEST_F(ProcessModel, OfPipes) {
  for_each_seed(100, [](Random& random) { RoundTrip(random).through_pipes(); });
}

TEST_F(ProcessModel, CancellingReadsAndWaitsLosesNothing) {
  for_each_seed(20, [&](Random& random) {
    const std::string data = pattern(static_cast<std::size_t>(random.any_scale(20)));
    std::string received;
    co::run(loop, [&]() -> co::Async<> {
      co::Process child(loop, {"cat"}, {.input = Stdio::pipe, .output = Stdio::pipe});
      child.input().send(data);
      child.input().shutdown();
      for (bool ended = false; !ended;) {
        const Duration limit(random.any_scale(18));
        if (random.one_in(4)) co_await co::within(limit, child.wait());
        if (random.one_in(4)) co_await co::race(co::yield(), child.output().wait_for_end());
        const auto read = co_await co::within(limit, child.output().read_some());
        ended = read && !*read;
        if (read && *read) received += **read;
      }
      EXPECT_EQ(to_string(co_await child.wait()), "exit code 0");
    });
    EXPECT_TRUE(received == data);
  });
}

}  // namespace
}  // namespace test
