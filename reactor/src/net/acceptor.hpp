// Takes connections from a listening socket, for as long as its owner has room for them.
#pragma once

#include <memory>
#include <tickloop/detail/ready_item.hpp>
#include <tickloop/timer.hpp>
#include <tickloop/watcher.hpp>

#include "base/handle_impl.hpp"
#include "net/bound_socket.hpp"

namespace tickloop::detail {

class Acceptor final : private ReadyItem {
 public:
  class Owner {
   public:
    [[nodiscard]] virtual bool has_room() const noexcept = 0;
    /// Takes the socket, and runs no handler. If it throws, the acceptor reports that and pauses.
    virtual void add_connection(Descriptor& socket, Address peer) = 0;
    /// Follows each `add_connection`. This and the next may make any call.
    virtual void on_accept() = 0;
    virtual void on_accept_error(const std::system_error& error) = 0;

   protected:
    ~Owner() = default;
  };

  /// `impl` holds this acceptor and its owner, and is kept alive while the owner is being called.
  Acceptor(Loop& loop, HandleImpl& impl, Owner& owner);

  /// Begins to accept from a socket that is listening.
  void start(std::unique_ptr<BoundSocket> listener);
  /// Closes the listener for good.
  void close() noexcept;
  /// The owner calls this when a connection has ended, in case we were waiting for room.
  void on_room() noexcept;

 private:
  void accept_some();
  bool accept_one();
  void pause_after(const std::system_error& error);
  void on_ready() override;

  HandleImpl& impl_;
  Owner& owner_;
  std::unique_ptr<BoundSocket> listener_;
  Watcher watcher_;
  Timer retry_;  // It is active while we pause after an error.
};

}  // namespace tickloop::detail
