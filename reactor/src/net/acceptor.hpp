// Takes connections from a listening socket, for as long as its owner has room for them.
#pragma once

#include <list>
#include <memory>
#include <tickloop/detail/intrusive_list.hpp>

#include "loop/handle_impl.hpp"
#include "loop/sole_watcher.hpp"
#include "sys/bound_socket.hpp"

namespace tickloop::detail {

class Acceptor final : private ReadyItem {
 public:
  /// A connection that the kernel has given us.
  struct Caller {
    StreamSocket socket;
    Address peer;
    bool has_our_options = true;  // It inherited them from the listener.
  };

  class Owner {
   public:
    [[nodiscard]] virtual bool has_room() const noexcept = 0;
    /// Takes the socket, and runs no handler. If it throws, the acceptor reports that and pauses.
    virtual void add_connection(Caller& caller) = 0;
    /// Follows each `add_connection`. This and the next may make any call.
    virtual void on_accept() = 0;
    virtual void on_accept_error(const std::system_error& error) = 0;
    /// After `finish`, no caller is left to come. This may run no handler.
    virtual void on_last_caller() noexcept = 0;

   protected:
    ~Owner() = default;
  };

  /// `impl` holds this acceptor and its owner, and is kept alive while the owner is being called.
  Acceptor(Loop& loop, HandleImpl& impl, Owner& owner);

  /// Begins to accept from a socket that is listening. If it is `inherited`, callers may have come
  /// before the owner set its options.
  void start(std::unique_ptr<BoundSocket> listener, bool inherited);
  /// Returns the listener, or -1. We then take it that a successor will serve its backlog.
  int lend() noexcept;
  /// Closes the listener for good. The callers in its backlog are still given to the owner.
  void finish() noexcept;
  /// Closes the listener for good, and turns away the callers that the owner has not been given.
  void close() noexcept;

  /// Whether another process may have the listener too, and so may serve its backlog.
  [[nodiscard]] bool is_shared() const noexcept {
    return !finishing_ && listener_ && listener_->is_shared();
  }
  /// Whether any caller may still come, from the listener or from those that `finish` took.
  [[nodiscard]] bool has_callers() const noexcept { return listener_ || !waiting_.empty(); }
  /// The callers that still wait for the owner after `finish`, including those in the backlog.
  [[nodiscard]] std::size_t waiting() const noexcept {
    return waiting_.size() + (finishing_ && listener_ ? listener_->backlog() : 0);
  }
  /// The owner calls this when a connection has ended, in case we were waiting for room.
  void on_room() noexcept;

 private:
  int accept(Caller& caller);
  void empty_backlog() noexcept;
  void admit_some();
  [[nodiscard]] bool is_known_empty() const noexcept;
  bool admit_one();
  template <class Step>
  bool pause_unless(Step step);
  void on_ready() override;

  CoreRef core_;
  HandleImpl& impl_;
  Owner& owner_;
  std::unique_ptr<BoundSocket> listener_;
  Address address_;
  SoleWatcher watcher_;
  std::list<Caller> waiting_;
  bool finishing_ = false;
  bool lent_ = false;
  bool backlog_predates_us_ = false;
};

}  // namespace tickloop::detail
