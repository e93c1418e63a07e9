#include "stream/model/replier.hpp"

namespace test::model {

Server Replier::make_server(Loop& loop, const ConnectionOptions& options) {
  if (is_session()) {
    return co::serve(
        loop, "0", [this](co::Socket peer) { return session(std::move(peer)); }, options);
  }
  Handlers handlers{.on_open = [this](Connection& peer) { connection = peer.ref(); },
                    .on_data = [this](Connection& peer, Input& in) { on_data(peer, in); }};
  if (way_ == Way::from_on_drain) handlers.on_drain = [this](Connection& peer) { pump(peer); };
  return Server::without_listener(loop, std::move(handlers), options);
}

std::size_t Replier::begin_reply() {
  const std::size_t size = 1 + random_.below<std::size_t>(random_.one_in(4) ? 300'000 : 300);
  ++requests;
  promised += size;
  return size;
}

Duration Replier::delay() { return random_.below(slowest_ / 1ms + 1) * 1ms; }

std::size_t Replier::piece_of(std::size_t left) {
  return random_.one_in(2) ? left : (left + 1) / 2;
}

void Replier::send(Connection& peer, std::size_t size) {
  if (peer.send(pattern(size, sent))) sent += size;
}

// Callbacks.

void Replier::on_data(Connection& peer, Input& in) {
  while (in.take_line()) {
    const std::size_t size = begin_reply();
    if (way_ == Way::in_on_data) send(peer, size);
    if (way_ == Way::from_on_drain) pump(peer);
    if (way_ == Way::through_a_hold) {
      ++holding;
      reply_through(peer.hold(), size);
    }
    if (way_ == Way::through_a_ref) {
      peer.loop()->after(delay(), [this, size, ref = peer.ref()] {
        if (ref) send(*ref.get(), size);
        interrupt_("a late reply");
      });
    }
    if (way_ == Way::while_paused) {
      peer.pause();
      reply_while_paused(peer, size);
    }
    interrupt_("a request");
    if (way_ == Way::while_paused) return;
  }
}

void Replier::pump(Connection& peer) {
  while (sent < promised && !peer.full())
    send(peer, std::min<std::size_t>(promised - sent, 20'000));
}

void Replier::reply_through(Hold hold, std::size_t left) {
  Loop& loop = *hold.get()->loop();
  loop.after(delay(), [this, left, hold = std::move(hold)]() mutable {
    if (!hold) return;
    const std::size_t piece = piece_of(left);
    send(*hold.get(), piece);
    if (piece < left) reply_through(std::move(hold), left - piece);
    if (piece == left) --holding;
    interrupt_("a held piece");
  });
}

/// A timer in the connection's state stands for the worker, so that a seed repeats exactly.
void Replier::reply_while_paused(Connection& peer, std::size_t left) {
  const auto on_done = [this, &peer, left] {
    const std::size_t piece = piece_of(left);
    send(peer, piece);
    piece < left ? reply_while_paused(peer, left - piece) : peer.resume();
    interrupt_("a worker's piece");
  };
  peer.emplace_state<Timer>(*peer.loop(), on_done).start(delay());
}

// Sessions.

bool Replier::drop_socket() {
  if (socket_ == nullptr) return false;
  *socket_ = {};
  fail();
  return true;
}

co::Async<> Replier::session(co::Socket peer) {
  socket_ = &peer;
  const auto forget = on_destruction([this] { socket_ = nullptr; });
  if (peer.connection() != nullptr) connection = peer.connection()->ref();
  const auto first = co_await co::race(serve(peer), failure_.wait());
  if (first.index() == 1) throw co::TimedOut();
}

co::Async<> Replier::serve(co::Socket& peer) {
  if (way_ == Way::session_with_a_group) {
    co_await co::with_group([&](co::Group& group) { return serve_with(group, peer); });
  } else if (way_ == Way::session_with_all) {
    co::Channel<std::size_t> replies(1000);
    co_await co::all(read_requests(peer, replies), write_replies(peer, replies));
  } else {
    while (const auto line = co_await co::timeout(1h, peer.read_line()))
      co_await write_reply(peer, begin_reply());
  }
}

co::Async<> Replier::serve_with(co::Group& group, co::Socket& peer) {
  while (const auto line = co_await peer.read_line())
    group.spawn(&Replier::write_reply, this, std::ref(peer), begin_reply());
  co_await group.join();
}

co::Async<> Replier::read_requests(co::Socket& peer, co::Channel<std::size_t>& replies) {
  while (const auto line = co_await peer.read_line()) replies.try_send(begin_reply());
  replies.close();
}

co::Async<> Replier::write_replies(co::Socket& peer, co::Channel<std::size_t>& replies) {
  while (const auto size = co_await replies.receive()) co_await write_reply(peer, *size);
}

co::Async<> Replier::write_reply(co::Socket& peer, std::size_t left) {
  ++holding;
  const auto done = on_destruction([this] { --holding; });
  while (left > 0) {
    if (random_.one_in(2)) co_await co::sleep(delay());
    const std::size_t piece = piece_of(left);
    // Several children may be writing, so we wait for room before we number the bytes.
    co_await peer.write("");
    const bool accepted = peer.send(pattern(piece, sent));
    if (accepted) sent += piece;
    left -= piece;
    interrupt_("a session's piece");
  }
}

}  // namespace test::model
