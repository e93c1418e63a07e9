// A program replies in one of the ways that the manual shows, and its connection is ended in one of
// the ways that there are, at a random moment. A peer that sees a clean end must have every reply
// that was begun, and nothing may stay open past its bound.
//
// Resetting everything would pass that. So half of the scenarios are patient: their limits leave
// time for all the work, which must then arrive.
#include "stream/model/forks.hpp"
#include "stream/model/options.hpp"
#include "stream/model/replier.hpp"

namespace test::model {
namespace {

enum class Ending : std::uint8_t {
  peer_finishes,
  shutdown,
  idle_timeout,
  server_destroyed,
  loop_destroyed,
  abort,
  session_fails,
};

class EndingScenario {
 public:
  EndingScenario(Random& random, Link& link, bool forks)
      : random_(random),
        link_(link),
        forks_(random, link, forks,
               {loop_, server_, program_.connection, [this] { return program_.drop_socket(); }}) {}

  void play() {
    server_ = program_.make_server(*loop_, for_server(options_));
    link_.join(*loop_, server_);
    loop_->advance(0s);
    for (int left = random_.below(8); left > 0 && running() && !ended_; --left) {
      peer_writes();
      pass_time(random_.one_in(3) ? 0ms : 10ms * random_.below(40));
    }
    // A request may be in the kernel still when the ending comes.
    if (running() && !ended_ && random_.one_in(2)) peer_writes();
    if (running()) maybe_fork();
    if (running()) end();
    while (running()) {
      if (!patient_ && ending_ == Ending::shutdown && random_.one_in(3)) peer_writes();
      pass_time(150ms);
    }
    // Whichever of the two is left goes last, after the peer has seen the end.
    if (!testing::Test::HasFailure()) check_what_arrives();
    random_.one_in(2) ? loop_.reset() : static_cast<void>(server_ = {});
  }

  [[nodiscard]] std::string story() const {
    return fmt::format("{}, way {}, ending {}, patient {}, reads {}, grace {}, {}\n{}",
                       link_.tcp() ? "TCP" : "Unix", static_cast<int>(way_),
                       static_cast<int>(ending_), patient_, reads_, grace_ / 1ms,
                       describe(options_), story_);
  }

 private:
  static constexpr std::string_view request = "more\n";
  /// The loop's `resolution`, and the steps in which we look.
  static constexpr Duration margin = 200ms;

  ConnectionOptions draw_options() {
    ConnectionOptions options = draw_connection_options(random_);
    options.heartbeat = {};
    options.max_input = 1000;
    if (options.send_timeout == AnyDuration()) options.send_timeout = 1min;
    if (patient_) options.linger = options.send_timeout = 1min;
    if (patient_) options.idle_timeout = {};
    if (ending_ == Ending::idle_timeout) options.idle_timeout = patient_ ? 4s : 1s;
    return options;
  }

  [[nodiscard]] bool running() const {
    return loop_ && static_cast<bool>(program_.connection) && !testing::Test::HasFailure();
  }
  void tell(const std::string& event) {
    if (loop_) now_ = loop_->read_clock().time_since_epoch();
    story_ += fmt::format("{} {}\n", now_ / 1ms, event);
    last_event_at_ = now_;
  }

  /// A patient peer writes whole requests, and any other may stop in the middle of one.
  void peer_writes() {
    std::string bytes;
    const auto size =
        patient_ ? pick<std::size_t>(random_, {5, 15}) : pick<std::size_t>(random_, {2, 5, 5, 15});
    while (bytes.size() < size) bytes += request[(written_ + bytes.size()) % request.size()];
    written_ += link_.write(bytes);
    tell("peer writes " + std::to_string(size));
    link_.quiesce();
  }

  /// A child that drops a socket which it has never used only closes its copy. So a session goes on
  /// in a child only if an ending that uses the socket is still to come.
  void maybe_fork() {
    const bool may_only_drop =
        program_.is_session() && (ended_ || ending_ == Ending::session_fails);
    const std::string story = forks_.maybe_fork(!may_only_drop);
    if (!story.empty()) story_ += story + "\n";
  }

  void on_program_step(const std::string& step) {
    if (forks_.is_bystander()) return;
    if (running()) maybe_fork();
    tell(fmt::format("{}: {} of {} sent", step, program_.sent, program_.promised));
    if (random_.one_in(12)) end();
  }

  void end() {
    if (std::exchange(ended_, true)) return;
    tell("the ending");
    ended_at_ = now_;
    switch (ending_) {
      case Ending::peer_finishes:
        return link_.half_close();
      case Ending::shutdown:
        return server_.shutdown(grace_, [this] { done_ = true; });
      case Ending::idle_timeout:
        return;
      case Ending::server_destroyed:
        server_ = {};
        return;
      case Ending::loop_destroyed:
        return loop_.reset();
      case Ending::abort:
        if (Connection* connection = program_.connection.get()) connection->abort();
        return;
      case Ending::session_fails:
        return program_.fail();
    }
  }

  /// Lets the kernel and the loop answer each other until neither has more to do.
  void settle() {
    for (int quiet = 0; running() && quiet < 2;) {
      link_.quiesce();
      const std::pair before(program_.connection.get()->queued(), story_.size());
      loop_->advance(0s);
      if (!running()) return;
      quiet =
          before == std::pair(program_.connection.get()->queued(), story_.size()) ? quiet + 1 : 0;
    }
  }

  void pass_time(Duration span) {
    settle();
    if (running()) forks_.let_bystanders_try();
    if (running()) maybe_fork();
    if (running() && reads_ && link_.read(3 * Link::gulp) > 0) tell("peer reads");
    settle();
    if (running()) loop_->advance(span);
    settle();
    if (!running()) return;
    now_ = loop_->read_clock().time_since_epoch();
    EXPECT_LT(now_ / 1ms, (must_close_by() + margin) / 1ms) << "it stays open past its bound";
  }

  [[nodiscard]] bool has_rested() const {
    return written_ == program_.requests * request.size() && program_.holding == 0 &&
           link_.received().size() == program_.promised;
  }

  [[nodiscard]] Duration must_close_by() const {
    if (!ended_) return 1h;
    // A quarter of a second shows that it is unused, and a close waits a second for the peer's FIN.
    const Duration when_unused = has_rested() ? last_event_at_ + 1250ms : 1h;
    // Progress is seen up to a quarter of a timeout late, and so is its absence.
    const Duration lingered = last_event_at_ + std::max<Duration>(options_.linger, 250ms) * 3 / 2;
    switch (ending_) {
      case Ending::shutdown:
        return std::min(ended_at_ + grace_, way_ == Way::session_with_all ? 1h : when_unused);
      case Ending::peer_finishes:
        // A close that waits for a reply can linger once for that, and once for the peer to read.
        return program_.holding > 0 || !sees_the_fin()
                   ? last_event_at_ + 2min
                   : std::min(when_unused, lingered + options_.linger.get() * 3 / 2 + slowest_);
      case Ending::idle_timeout:
        return last_event_at_ + slowest_ +
               (sees_the_fin() ? options_.idle_timeout.get() * 4 : 2min);
      case Ending::session_fails:
        return link_.received().size() == program_.sent ? std::min(lingered, last_event_at_ + 250ms)
                                                        : lingered;
      default:
        return ended_at_;
    }
  }

  /// A connection that has stopped reading is left to `send_timeout`.
  [[nodiscard]] bool sees_the_fin() const { return reads_ && way_ != Way::while_paused; }

  void check_what_arrives() {
    // Destroying a copy that has not been used since a fork leaves the connection to the others.
    if (ending_ == Ending::server_destroyed || ending_ == Ending::loop_destroyed)
      forks_.dismiss_bystanders();
    link_.read_to_end();
    const std::string& received = link_.received();
    EXPECT_TRUE(received == pattern(received.size())) << "bytes are changed";
    // A plain Unix socket has no way to show a cut.
    if (link_.ended_cleanly() && (link_.tcp() || link_.layered())) {
      EXPECT_EQ(received.size(), program_.promised) << "a cut stream ends cleanly";
      EXPECT_TRUE(ending_ != Ending::peer_finishes || !ended_ ||
                  program_.requests == written_ / request.size())
          << "a request is dropped in silence";
    }
    if (patient_) check_that_nothing_is_lost();
    if (ending_ == Ending::shutdown && ended_) {
      loop_->advance(std::max(ended_at_ + grace_ + margin - now_, Duration::zero()));
      EXPECT_TRUE(done_) << "the shutdown never ends";
    }
  }

  void check_that_nothing_is_lost() const {
    const std::size_t received = link_.received().size();
    if (ending_ == Ending::session_fails) {
      EXPECT_EQ(received, program_.sent) << "accepted output is dropped";
    } else if (ending_ == Ending::idle_timeout && way_ > Way::session) {
      return;  // While a read waits beside the work, the timeout runs.
    } else if (ending_ <= Ending::idle_timeout) {
      EXPECT_EQ(program_.requests, written_ / request.size()) << "a request is not served";
      EXPECT_EQ(received, program_.promised) << "work that had time is cut";
      // A read inside `all` is never at rest, so only its peer's FIN can end it cleanly.
      const bool rests = ending_ == Ending::shutdown && way_ != Way::session_with_all;
      EXPECT_TRUE(link_.ended_cleanly() || !(rests || ending_ == Ending::peer_finishes))
          << "a whole stream ends in a reset";
    }
  }

  Random& random_;
  Link& link_;
  Way way_ = static_cast<Way>(random_.below(way_count));
  Ending ending_ = static_cast<Ending>(random_.below(way_ >= Way::session ? 7 : 6));
  bool patient_ = random_.one_in(2);
  bool reads_ = patient_ || !random_.one_in(4);
  Duration slowest_ =
      patient_ ? pick(random_, {0ms, 200ms, 1500ms}) : pick(random_, {200ms, 3000ms});
  Duration grace_ = patient_ ? 2min : pick(random_, {0s, 1s, 3s});
  ConnectionOptions options_ = draw_options();

  std::string story_;
  Duration now_{};
  Duration last_event_at_{};
  Duration ended_at_{};
  std::size_t written_ = 0;
  bool ended_ = false;
  bool done_ = false;

  Replier program_{random_, way_, slowest_,
                   [this](const std::string& step) { on_program_step(step); }};
  std::optional<Loop> loop_{std::in_place, draw_loop_options(random_)};
  Server server_;
  Forks forks_;
};

TEST(ConnectionModel, FinishesOrVisiblyCutsEveryReplyHoweverItEnds) {
  play_each_seed<EndingScenario>();
}

}  // namespace
}  // namespace test::model
