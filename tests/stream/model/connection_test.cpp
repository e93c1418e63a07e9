// Whole connections on the manual clock, with random options, a random program and a random peer.
// The peer sends requests, which are lines, and the program sends one stream of `pattern` bytes.
// TICKLOOP_SEED repeats a failure, and the failure lists what happened.
#include "stream/model/forks.hpp"
#include "stream/model/options.hpp"
#include "stream/model/rules.hpp"

namespace test::model {
namespace {

struct HandlerThrew {};

/// One connection, from its opening to the end of what its peer reads.
class Scenario {
 public:
  Scenario(Random& random, Link& link, bool forks)
      : random_(random), link_(link), forks_(random, link, forks, {loop_, server_, ref_}) {}

  void play() {
    server_ = Server::without_listener(*loop_, handlers(), for_server(options_));
    link_.join(*loop_, server_);
    advance(0s);
    ASSERT_NE(connection_, nullptr);
    for (int left = 4 + random_.below(24); left > 0 && running(); --left) {
      peer_acts();
      if (running()) program_acts();
      pass_time(random_.one_in(12) ? 1900ms : 10ms * random_.below(50));
    }
    // Half of the time the peer is left alone at first, to show which timeout ends it.
    for (int left = random_.one_in(2) ? 6 : 0; left > 0 && running(); --left) pass_time(1100ms);
    if (running()) close();
    while (running()) {
      peer_acts();
      pass_time(400ms);
    }
    if (reason_ && !peer_gone()) check_what_arrives();
  }

  [[nodiscard]] std::string story() const {
    return (link_.tcp() ? "TCP, " : "Unix, ") + describe(options_) + "\n" + story_;
  }

 private:
  static constexpr std::string_view request = "more\n";

  [[nodiscard]] Duration now() const { return loop_->read_clock().time_since_epoch(); }
  [[nodiscard]] bool running() const {
    return !reason_ && !forks_.is_bystander() && !testing::Test::HasFailure();
  }
  [[nodiscard]] bool peer_gone() const { return past_.vanished || past_.reset_at != not_yet; }
  [[nodiscard]] Present present() const {
    return {now(),          link_.tcp(),    connection_->queued(),
            link_.unsent(), link_.unread(), link_.layered()};
  }
  void tell(const std::string& event) {
    story_ += std::to_string(now() / 1ms) + " " + event + "\n";
  }

  // The peer.

  void peer_acts() {
    peer_works(true);
    if (!peer_gone() && random_.one_in(peer_is_fickle_ ? 5 : 60)) peer_changes();
    settle();
  }

  void peer_works(bool may_speak) {
    if (peer_gone()) return;
    if (reads_ && !random_.one_in(4)) peer_reads();
    if (!may_speak || !speaks_ || past_.half_closed || random_.one_in(3)) return;
    std::string bytes;
    for (std::size_t count = pick<std::size_t>(random_, {2, 5, 5, 15}); count > 0; --count) {
      bytes += request[(past_.written + bytes.size()) % request.size()];
    }
    const std::size_t count = link_.write(bytes);
    past_.written += count;
    if (count > 0) past_.spoke_at = now();
    tell("peer writes " + std::to_string(count));
    link_.quiesce();
  }

  void peer_reads() {
    link_.quiesce();
    const std::size_t before = link_.unsent();
    const std::size_t count = link_.read(Link::gulp);
    link_.quiesce();
    if (count == 0) return;
    tell("peer reads " + std::to_string(count));
    const std::size_t after = link_.unsent();
    if (after < before) past_.took_at = now();
    // The library begins to watch a backlog at the end of the step in which that began.
    const bool is_watched = connection_->queued() > 0 && last_.queued > 0;
    past_.owes_acknowledgement = !is_watched && link_.unacknowledged() > 0;
    if (after == 0 && connection_->queued() == 0) past_.took_at = long_ago;
    if (before > 0 || connection_->queued() > 0) past_.moved_at = now();
  }

  void peer_changes() {
    const int choice = random_.below(5);
    if (choice == 0) reads_ = !reads_;
    if (choice == 1) speaks_ = !speaks_;
    if (choice == 2 && !std::exchange(past_.half_closed, true)) {
      tell("peer half closes");
      link_.half_close();
      past_.half_closed_at = past_.heard_at = now();
    }
    if (choice == 3) {
      tell("peer resets");
      link_.reset();
      past_.reset_at = now();
    }
    if (choice == 4 && link_.tcp()) {
      tell("peer vanishes");
      link_.vanish();
      past_.vanished = true;
      never_moved_ =
          past_.moved_at == long_ago && !past_.half_closed && link_.unacknowledged() == 0;
    }
  }

  // The program.

  void program_acts() {
    forks_.let_bystanders_try();
    maybe_fork();
    if (random_.one_in(2)) return;
    // Within a run, output is gathered and the connection is settled later. Outside one it is not.
    random_.one_in(3) ? call_something() : call_in_next_turn();
    settle();
  }

  void call_in_next_turn() {
    loop_->post([this] {
      if (running()) call_something();
    });
  }

  void call_something() {
    maybe_fork();
    if (stalls_ && random_.one_in(6)) {
      stall(random_.one_in(2));
      if (random_.one_in(2)) return call_in_next_turn();
    }
    const int choice = random_.below(60);
    if (choice < 36) return past_.paused && random_.one_in(2) ? resume() : send_some();
    if (choice < 44) return past_.paused ? resume() : pause();
    if (choice < 48) return close();
    if (choice < 50) {
      tell("shutdown");
      past_.finished = true;
      connection_->shutdown();
    } else if (choice == 50) {
      tell("abort");
      notice_shutdown();
      past_.aborted = true;
      connection_->abort();
    } else if (choice < 54) {
      const Duration grace = pick(random_, {0s, 1s, 3s});
      tell("server shutdown, grace " + std::to_string(grace / 1ms));
      past_.grace_ends_at = std::min(past_.grace_ends_at, now() + grace);
      past_.last_call_at = std::min(past_.last_call_at, now() + grace - grace / 10);
      server_.shutdown(grace);
    }
  }

  /// After a shutdown, the library closes the connection when it sees fit. ending_test.cpp checks
  /// that it chooses well.
  void notice_shutdown() {
    if (past_.grace_ends_at == not_yet || !connection_->closing() || past_.aborted) return;
    if (now() >= past_.grace_ends_at || past_.reset_at != not_yet) return;
    past_.closed_at = std::min(past_.closed_at, now());
    past_.finished = true;
  }

  void send_some() {
    notice_shutdown();
    if (past_.finished || past_.sent > 500'000) return;
    const bool large = random_.one_in(large_one_in_);
    const std::size_t size = 1 + random_.below<std::size_t>(large ? 250'000 : 300);
    const bool may_begin_backlog = connection_->queued() == 0 && (large || link_.unsent() > 0);
    if (!send(size)) return;
    past_.sent_at = now();
    past_.unprompted = past_.unprompted || !in_on_data_;
    if (may_begin_backlog) past_.moved_at = now();
    if (past_.stalled_until == now() && stall_was_long_) past_.late_reply_at = now();
  }

  bool send(std::size_t size) {
    tell("send " + std::to_string(size));
    std::string bytes = pattern(size, past_.sent);
    const int way = random_.below(8);
    const bool accepted =
        way < 2    ? connection_->send_shared(std::make_shared<const std::string>(std::move(bytes)))
        : way == 2 ? connection_->send_file(file_with("skip" + bytes), 4, size)
                   : connection_->send(bytes);
    if (accepted) past_.sent += size;
    past_.refused = past_.refused || !accepted;
    EXPECT_TRUE(accepted || past_.reset_at != not_yet || now() >= past_.grace_ends_at)
        << "a send to a live peer is refused";
    return accepted;
  }

  void pause() {
    tell("pause");
    past_.paused = true;
    connection_->pause();
  }

  void resume() {
    tell("resume");
    past_.paused = false;
    past_.resumed_at = now();
    connection_->resume();
  }

  void close() {
    tell("close");
    note_close();
    connection_->close();
  }

  void note_close() {
    notice_shutdown();
    if (now() >= past_.grace_ends_at && connection_->closing()) return;
    if (past_.closed_at != not_yet) return;
    past_.closed_at = now();
    past_.finished = past_.lingering = true;
  }

  /// Blocks the loop. The peer carries on, though it may be waiting for our reply before it speaks.
  void stall(bool peer_may_speak) {
    const Duration length = pick(random_, {50ms, 700ms, 1500ms, 6000ms});
    loop_->stall(length);
    tell("a stall ends, of " + std::to_string(length / 1ms));
    past_.stalled_until = now();
    stall_was_long_ = length > options_.idle_timeout.get() / 8;
    peer_works(peer_may_speak);
  }

  void maybe_throw() {
    if (!throws_ || !random_.one_in(4)) return;
    tell("throw");
    throw HandlerThrew();
  }

  void maybe_fork() {
    if (const std::string story = forks_.maybe_fork(); !story.empty()) tell(story);
  }

  Handlers handlers() {
    Handlers set;
    set.on_open = [this](Connection& connection) {
      connection_ = &connection;
      ref_ = connection.ref();
      maybe_throw();
    };
    set.on_data = [this](Connection&, Input& input) { on_data(input); };
    set.on_end = [this](Connection&, Input& input) {
      if (forks_.is_bystander()) return;
      tell("on_end");
      EXPECT_LT(input.size(), request.size()) << "the end overtakes a request";
      past_.saw_end = true;
      past_.heard_at = now();
      if (random_.one_in(2)) close();
    };
    set.on_drain = [this](Connection&) {
      if (forks_.is_bystander()) return;
      tell("on_drain");
      if (stalls_ && random_.one_in(6)) stall(true);
      if (random_.one_in(2)) send_some();
      maybe_throw();
    };
    set.on_heartbeat = [this](Connection&) {
      if (forks_.is_bystander()) return;
      tell("on_heartbeat");
      if (!past_.finished) send(1);
      maybe_throw();
    };
    set.on_close = [this](Connection&, CloseReason reason, std::error_code) { on_close(reason); };
    return set;
  }

  void on_data(Input& input) {
    if (forks_.is_bystander()) return;
    EXPECT_FALSE(past_.paused) << "a paused connection delivers input";
    past_.heard_at = now();
    in_on_data_ = true;
    const auto done = on_destruction([this] { in_on_data_ = false; });
    if (const std::size_t seen = past_.taken + input.size(); std::exchange(seen_, seen) < seen)
      past_.unprompted = false;
    while (!past_.paused && (past_.finished || !connection_->full())) {
      const auto line = input.take_line();
      if (!line) return;
      EXPECT_EQ(*line, "more");
      tell("request");
      past_.taken += request.size();
      if (stalls_ && random_.one_in(8)) stall(false);
      send_some();
      if (random_.one_in(30)) pause();
      maybe_throw();
    }
  }

  void on_close(CloseReason reason) {
    if (forks_.is_bystander()) return;
    Present state = present();
    // A shared socket has been disconnected by now if input was unread, and no longer shows that.
    if (forks_.has_forked()) state.unread = std::max(state.unread, past_.written - seen_);
    tell(fmt::format("on_close: {}, queued {}, unsent {}", reason, state.queued, state.unsent));
    EXPECT_FALSE(reason_) << "on_close runs twice";
    reason_ = reason;
    past_.finished = past_.finished || reason == CloseReason::shutdown;
    const Rules rules(options_, past_, state);
    EXPECT_TRUE(rules.may_close(reason)) << "a peer that is doing its part is dropped";
    must_arrive_whole_ = rules.must_arrive_whole(reason);
    end_may_not_fit_ = link_.layered() && state.unsent > 0 && !is_clean(reason);
    stream_is_cut_ = rules.cuts_stream(reason);
    maybe_throw();
  }

  // Time, and the checks.

  void advance(Duration span) {
    for (const Duration end = now() + span;;) {
      try {
        loop_->advance(std::max(end - now(), Duration::zero()));
        return;
      } catch (const HandlerThrew&) {
        continue;
      }
    }
  }

  /// Lets the kernel and the loop answer each other until neither has more to do.
  void settle() {
    for (bool first = true; running(); first = false) {
      link_.quiesce();
      const std::pair before(connection_->queued(), story_.size());
      if (!first) watch_kernel();
      advance(0s);
      if (reason_ || before == std::pair(connection_->queued(), story_.size())) break;
    }
    if (running()) watch_kernel();
  }

  /// Notes whatever the library could have taken for a sign of life.
  void watch_kernel() {
    const Present state = present();
    const auto backlog = static_cast<std::int64_t>(state.queued + state.unsent);
    const std::size_t written =
        link_.layered() ? link_.given_to_kernel() : past_.sent - std::min(past_.sent, state.queued);
    const auto passed_on = static_cast<std::int64_t>(written - state.unsent);
    const bool had_backlog = last_.queued + last_.unsent > 0;
    const bool moved =
        (had_backlog && passed_on > passed_on_) || (last_.queued > 0 && written > written_);
    const bool began = (backlog > 0 && !had_backlog) || (state.queued > 0 && last_.queued == 0);
    if (moved || began) past_.moved_at = now();
    if (state.unread > 0 || last_.unread > 0) past_.heard_at = now();
    if (moved) never_moved_ = false;
    past_.silent_throughout = never_moved_ && link_.unacknowledged() > 0;
    passed_on_ = passed_on;
    written_ = written;
    last_ = state;
  }

  void pass_time(Duration span) {
    settle();
    if (!running()) return;
    notice_shutdown();
    if (!past_.paused && !connection_->closing() && !connection_->full() &&
        now() < past_.last_call_at) {
      EXPECT_LT(past_.written - past_.taken, request.size()) << "a request is never offered";
    }
    advance(span);
    settle();
    if (!running()) return;
    notice_shutdown();
    EXPECT_LT(now() / 1ms, Rules(options_, past_, last_).must_close_by() / 1ms)
        << "a peer that has gone is kept";
  }

  void check_what_arrives() {
    link_.read_to_end();
    const std::string& received = link_.received();
    EXPECT_TRUE(received == pattern(received.size())) << "bytes are changed";
    const bool whole = received.size() == past_.sent;
    if (must_arrive_whole_) {
      EXPECT_EQ(received.size(), past_.sent) << "bytes are lost";
      EXPECT_TRUE(link_.ended_cleanly() || end_may_not_fit_) << "a whole stream ends in a reset";
    }
    if ((link_.tcp() || link_.layered()) && (!whole || stream_is_cut_)) {
      EXPECT_FALSE(link_.ended_cleanly()) << "a cut stream ends cleanly";
    }
  }

  Random& random_;
  Link& link_;
  std::optional<Loop> loop_{std::in_place, draw_loop_options(random_)};
  ConnectionOptions options_ = draw_connection_options(random_);
  Server server_;
  Connection* connection_ = nullptr;  // It is valid until `reason_` is set.

  // The habits of this peer and this program.
  bool reads_ = !random_.one_in(5);
  bool speaks_ = !random_.one_in(3);
  bool peer_is_fickle_ = random_.one_in(2);
  bool stalls_ = random_.one_in(3);
  bool throws_ = random_.one_in(4);
  int large_one_in_ = pick(random_, {2, 5, 100});

  ConnectionRef ref_;
  History past_;
  Present last_{};
  std::size_t written_ = 0;     // How much the kernel had taken at the last look.
  std::int64_t passed_on_ = 0;  // How much of that it had sent.
  std::size_t seen_ = 0;        // How much input `on_data` has been shown.
  bool in_on_data_ = false;
  bool never_moved_ = false;
  bool stall_was_long_ = false;
  std::optional<CloseReason> reason_;
  bool must_arrive_whole_ = false;
  bool end_may_not_fit_ = false;  // Unlike a FIN, close_notify needs room in the kernel.
  bool stream_is_cut_ = false;
  std::string story_;
  Forks forks_;
};

TEST(ConnectionModel, KeepsLivePeersDropsGoneOnesAndNeverEndsACutStreamCleanly) {
  play_each_seed<Scenario>();
}

}  // namespace
}  // namespace test::model
