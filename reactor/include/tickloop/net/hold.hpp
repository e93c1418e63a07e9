// A promise of more output, which keeps a connection open.
//
//   loop.after(2s, [reply = peer.hold()] { if (reply) reply.get()->send("done\n"); });
#pragma once

#include <cstdint>
#include <tickloop/net/connection_ref.hpp>
#include <utility>

namespace tickloop {

namespace detail {
/// How much a hold asks for. The program's own holds ask for all. A coroutine's hold changes with
/// what the coroutine waits for.
enum class Grip : std::uint8_t {
  none,
  reply,  // The connection is in use.
  all,    // Its idle timeout is stopped too, and what is sent counts as a reply.
};
}  // namespace detail

/// While one exists, a reply is owed: neither the peer's finishing nor `Server::shutdown` closes
/// the connection, and its idle timeout is stopped. It does not prevent `close`, `abort`, a failure
/// or the end of a grace. Get one from `Connection::hold`, and destroy it once the reply is sent.
/// It moves and does not copy. Loop thread only. Never throws.
class Hold {
 public:
  /// Holds nothing, as after a move.
  Hold() noexcept = default;
  Hold(Hold&& other) noexcept = default;
  /// Takes over the other hold, and lets go of the one that it had.
  Hold& operator=(Hold&& other) noexcept {
    Hold taken(std::move(other));
    std::swap(ref_, taken.ref_);
    std::swap(grip_, taken.grip_);
    return *this;
  }
  ~Hold();

  /// The connection, or null once its `on_close` has returned or its owner is destroyed.
  [[nodiscard]] Connection* get() const noexcept { return ref_.get(); }
  /// Whether `get` would give a connection.
  explicit operator bool() const noexcept { return static_cast<bool>(ref_); }

 private:
  friend detail::Usage;

  ConnectionRef ref_;
  detail::Grip grip_ = detail::Grip::none;
};

}  // namespace tickloop
