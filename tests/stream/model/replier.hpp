// The program of the model of endings. It answers each line with the next part of one numbered
// stream, in one of the ways that the manual shows. It does nothing about endings.
#pragma once

#include <tickloop/coro.hpp>

#include "stream/model/link.hpp"

namespace test::model {

enum class Way : std::uint8_t {
  in_on_data,
  from_on_drain,
  through_a_ref,
  through_a_hold,
  while_paused,
  // The rest are sessions.
  session,
  session_with_a_group,
  session_with_all,
};
constexpr int way_count = 8;

class Replier {
 public:
  /// No piece of a reply takes longer than `slowest`. `interrupt` is called from within the program
  /// at each of its steps, and may end the connection in any way.
  Replier(Random& random, Way way, Duration slowest,
          std::function<void(const std::string&)> interrupt)
      : random_(random), way_(way), slowest_(slowest), interrupt_(std::move(interrupt)) {}

  [[nodiscard]] bool is_session() const { return way_ >= Way::session; }
  /// Makes a server with no connection yet.
  Server make_server(Loop& loop, const ConnectionOptions& options);
  /// Has a session end by an exception, at once if it is waiting.
  void fail() { failure_.set(); }
  /// Destroys a session's socket under it. False if there is none.
  bool drop_socket();

  ConnectionRef connection;
  std::size_t requests = 0;  // Those whose replies have been begun.
  std::size_t promised = 0;  // The size of those replies.
  std::size_t sent = 0;      // How much of that has been accepted.
  int holding = 0;           // The replies that may take as long as they like.

 private:
  std::size_t begin_reply();
  Duration delay();
  std::size_t piece_of(std::size_t left);
  void send(Connection& peer, std::size_t size);

  void on_data(Connection& peer, Input& in);
  void pump(Connection& peer);
  void reply_through(Hold hold, std::size_t left);
  void reply_while_paused(Connection& peer, std::size_t left);

  co::Async<> session(co::Socket peer);
  co::Async<> serve(co::Socket& peer);
  co::Async<> serve_with(co::Group& group, co::Socket& peer);
  co::Async<> read_requests(co::Socket& peer, co::Channel<std::size_t>& replies);
  co::Async<> write_replies(co::Socket& peer, co::Channel<std::size_t>& replies);
  co::Async<> write_reply(co::Socket& peer, std::size_t left);

  Random& random_;
  Way way_;
  Duration slowest_;
  std::function<void(const std::string&)> interrupt_;
  co::Event failure_;
  co::Socket* socket_ = nullptr;
};

}  // namespace test::model
