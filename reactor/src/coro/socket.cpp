// A coroutine's socket and its operations.
#include <tickloop/coro/serve.hpp>

#include "coro/socket_state.hpp"

namespace tickloop::co {

Socket::~Socket() {
  if (connection() == nullptr) return;
  const bool cut_short =
      detail::AbnormalExit::under_way || std::uncaught_exceptions() > exceptions_;
  state_->drop(cut_short);
}

const Address& Socket::peer() const noexcept {
  static const Address none;
  return state_.get() != nullptr ? state_->peer() : none;
}

Connection* Socket::connection() const noexcept {
  return state_.get() != nullptr ? state_->stream() : nullptr;
}

namespace detail {

SocketState* SocketRef::operator->() const noexcept { return static_cast<SocketState*>(state_); }

void SocketRef::destroy() noexcept { delete operator->(); }

bool poll_read(const SocketRef& socket, InputParser& parser, Place& place, Errand& errand,
               Fiber& fiber) {
  socket->use_from(fiber);
  if (socket->observer != nullptr) socket->observer->on_read(*socket.operator->(), fiber);
  const bool done = place.has_turn() && !(parser.needs_bytes && socket->only_awaits_input()) &&
                    socket->try_read(parser);
  // Beside other work, as in a proxy, there is no telling when an answer begins or ends.
  socket->set_answering(done && fiber.attends_only_to(*socket.operator->(), errand));
  if (done) return true;
  socket->wait(place, fiber);
  errand.begin(fiber, socket.operator->());
  return false;
}

std::string_view waiting_input(const SocketRef& socket) noexcept { return socket->input(); }

Write::Outcome Write::poll(Fiber& fiber) {
  state->use_from(fiber);
  if (!place.has_turn() || state->is_full()) return state->wait(place, fiber);
  if (pauses(fiber)) return place.wait(fiber);
  state->write(bytes_);
  return std::monostate();
}

Flush::Outcome Flush::poll(Fiber& fiber) {
  using std::chrono::milliseconds;
  state->use_from(fiber);
  if (state->has_closed() || state->stream()->check_delivery()) return std::monostate();
  if (timer_.loop() == nullptr) timer_ = Timer(fiber.loop(), [&fiber] { fiber.wake(); });
  if (!timer_.active()) {
    timer_.start(pause_);
    pause_ = std::clamp<Duration>(2 * pause_, milliseconds(1), milliseconds(32));
  }
  return state->wait(place, fiber);
}

Await::Outcome Await::poll(Fiber& fiber) {
  const bool done = what_ == For::heartbeat      ? state->try_take_heartbeat()
                    : what_ == For::end_of_input ? state->has_input_ended()
                    : what_ == For::any_close    ? state->has_closed()
                                                 : state->try_close();
  if (done) return std::monostate();
  return state->wait(place, fiber);
}

ConnectionOptions for_coroutines(ConnectionOptions options) noexcept {
  options.gather = options.gather.value_or(true);
  options.pause_when_full = options.pause_when_full.value_or(false);
  return options;
}

}  // namespace detail
}  // namespace tickloop::co
