// A server's connections, together with the work that outlasts them.
#pragma once

#include "stream/connection_set.hpp"

namespace tickloop::detail {

/// Work for one connection that can outlast it, as a coroutine can, and so still counts once the
/// connection has closed. While that is open, the work keeps it in use with a `Hold` like any
/// other.
class Session : public ListLink<Session> {
 public:
  /// It must end at once, and call `remove_session`.
  virtual void cancel_session() noexcept = 0;

  bool outlives_stream = false;

 protected:
  ~Session() = default;
};

class SessionSet : public ConnectionSet {
 public:
  using ConnectionSet::ConnectionSet;

  /// The streams, and the sessions that have outlived theirs.
  [[nodiscard]] std::size_t size() const noexcept { return ConnectionSet::size() + outliving_; }

  void add_session(Session& session) noexcept { sessions_.push_back(session); }
  /// The session's stream has just been retired, and the session takes its place in the count.
  void keep_counting(Session& session) noexcept {
    session.outlives_stream = true;
    ++outliving_;
  }
  void remove_session(Session& session) noexcept {
    session.unlink();
    if (!session.outlives_stream) return;
    --outliving_;
    on_stream_ended();
  }

 protected:
  [[nodiscard]] bool has_sessions() const noexcept { return !sessions_.empty(); }
  void cancel_sessions() noexcept {
    const KeepAlive keep_alive(*this);
    while (Session* session = sessions_.first()) session->cancel_session();
  }

 private:
  IntrusiveList<Session> sessions_;
  std::size_t outliving_ = 0;
};

}  // namespace tickloop::detail
