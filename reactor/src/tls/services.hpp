// What the TLS connections of one loop share.
#pragma once

#include <list>
#include <tickloop/detail/time_limit.hpp>
#include <tickloop/watcher.hpp>

#include "tls/engine.hpp"

namespace tickloop::tls::detail {

/// What a read is decrypted into, together with a record that an earlier read began.
struct Plaintext {
  // NOLINTNEXTLINE(*-member-init): leaving the array alone keeps its unused pages out of memory.
  Plaintext() noexcept {}

  std::array<char, 2 * IoBuffers::read_size> bytes;
};

/// A handshake takes about a hundred times as long as a message. So a turn does only as many as fit
/// in 2 ms of real time, and a crowd of newcomers cannot hold up the open connections and the
/// timers. None begins while one that is under way is waiting, or all would time out half done.
class HandshakeBudget {
 public:
  struct Place : ListLink<Place> {};

  explicit HandshakeBudget(Core& core) noexcept : core_(core) {}

  /// Takes a step of a handshake, or else leaves it for its event in a later turn.
  template <class Step>
  void spend(Place& place, bool under_way, Step step) {
    if (std::exchange(turn_, core_.turn_number()) != turn_) spent_ = {};
    // Its event comes again unless another process has read the bytes, so we do not wait for ever.
    if (turn_ - waiting_in_ > 64) waiting_.clear();
    place.unlink();
    if (spent_ < std::chrono::milliseconds(2) && (under_way || waiting_.empty())) {
      const auto began = std::chrono::steady_clock::now();
      step();
      // On a simulated host, real time must decide nothing.
      spent_ += core_.kernel() != nullptr ? std::chrono::microseconds(250)
                                          : std::chrono::steady_clock::now() - began;
    } else if (under_way) {
      waiting_.push_back(place);
      waiting_in_ = turn_;
    }
  }

 private:
  Core& core_;
  IntrusiveList<Place> waiting_;
  std::uint32_t turn_ = 0;
  std::uint32_t waiting_in_ = 0;
  Duration spent_{};
};

/// The sockets of peers that we have sent an alert. Closing one would fail the peer's next write,
/// and many programs then stop without reading why. So we send a FIN, and discard input for a time.
class Drains final : public LoopListener {
 public:
  explicit Drains(Core& core) noexcept : core_(core) {}

  /// Takes the socket, if it can.
  void add(StreamSocket& socket, IoBuffers& buffers) noexcept try {
    if (core_.loop() == nullptr || socket.send_fin() != 0) return;
    buffers_ = &buffers;
    if (drains_.size() == 128) drains_.pop_front();  // Strangers must not use up our descriptors.
    std::list<Drain> one(1);
    const auto drain = one.begin();
    drain->watcher = Watcher(*core_.loop(), socket.fd(), Io::read, [this, drain](Io) {
      const Transfer got = drain->socket.read(buffers_->pool.landing());
      if (got.bytes == 0 && !got.would_block) drains_.erase(drain);
    });
    drain->limit.start(*core_.loop(), std::chrono::seconds(2),
                       [this, drain] { drains_.erase(drain); });
    drain->socket = std::move(socket);
    drains_.splice(drains_.end(), one);
  } catch (const std::exception&) {
    // The caller closes it.
  }

 private:
  struct Drain {
    StreamSocket socket;
    Watcher watcher;
    TimeLimit limit;
  };

  void on_close() noexcept override { drains_.clear(); }

  Core& core_;
  IoBuffers* buffers_ = nullptr;
  std::list<Drain> drains_;
};

}  // namespace tickloop::tls::detail
