#include <fcntl.h>

#include <deque>
#include <optional>
#include <tickloop/net/server.hpp>

#include "base/descriptor.hpp"
#include "base/errors.hpp"
#include "net/hub.hpp"
#include "net/socket.hpp"

namespace tickloop {
namespace {

using detail::checked;
using detail::Stream;

/// The errors of a connection that died in the backlog. The listener itself is well.
bool concerns_one_connection(int error) {
  constexpr std::array errors{ECONNABORTED, EINTR,      EPERM,       ETIMEDOUT,
                              ENETDOWN,     EPROTO,     ENOPROTOOPT, ENONET,
                              EHOSTUNREACH, EOPNOTSUPP, EHOSTDOWN,   ENETUNREACH};
  return std::find(errors.begin(), errors.end(), error) != errors.end();
}

class ServerHub final : public detail::Hub {
 public:
  ServerHub(Loop& loop, Handlers handlers, const ConnectionOptions& options)
      : Hub(std::move(handlers), options, true), timer_(loop, [this] { on_timer(); }) {}

  void listen(Loop& loop, const Address& wanted, const ServerOptions& options) {
    if (options.backlog < 0) throw std::invalid_argument("backlog must not be negative");
    max_connections_ = options.max_connections;
    listener_.emplace(
        wanted, SOCK_STREAM,
        detail::BindOptions{options.reuse_port, options.ipv6_only, options.remove_stale});
    address_ = listener_->address();
    set_no_delay(listener_->fd(), address_);  // accepted sockets inherit it
    const std::string subject = to_string(address_);
    checked(::listen(listener_->fd(), options.backlog), "listen", subject);
    watcher_ = Watcher(loop, listener_->fd(), Io::read, [this](Io) { accept_some(); });
  }

  [[nodiscard]] const Address& address() const noexcept { return address_; }

  void for_each(const Callback<void(Connection&)>& visit) {
    const Guard guard(*this);
    for (Stream& stream : streams()) {
      if (stream.is_open()) visit(stream);
    }
  }

  Connection& adopt(int fd) {
    if (shut_down_ || timer_.loop() == nullptr) {
      throw std::logic_error("adopt: the server is shut down, or its loop is gone");
    }
    const std::string subject = fmt::format("descriptor {}", fd);
    Address peer = detail::SocketAddress::peer_of(fd);
    int type = 0;
    socklen_t size = sizeof(type);
    checked(::getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size), "getsockopt", subject);
    if (type != SOCK_STREAM) throw detail::system_failure(EPROTOTYPE, "adopt", subject);
    set_no_delay(fd, peer);
    const int flags = checked(::fcntl(fd, F_GETFL), "fcntl", subject);
    checked(::fcntl(fd, F_SETFL, flags | O_NONBLOCK), "fcntl", subject);
    checked(::fcntl(fd, F_SETFD, FD_CLOEXEC), "fcntl", subject);
    return add_stream(*timer_.loop(), fd, std::move(peer));
  }

  void stop_listening() noexcept {
    watcher_ = {};
    listener_.reset();
  }

  void shutdown(Duration grace, Task done) {
    timer_.start(Duration::zero());
    if (done) done_.push_back(std::move(done));
    shut_down_ = true;
    stop_listening();
    for (Stream& stream : streams()) stream.close_within(grace, CloseReason::shutdown);
  }

 private:
  [[nodiscard]] bool at_limit() const noexcept {
    return max_connections_ != 0 && size() >= max_connections_;
  }

  void accept_some() {
    constexpr int batch = 64;  // so that a rush of newcomers leaves time for everyone else
    const Guard guard(*this);
    for (int i = 0; i < batch && watcher_.loop() != nullptr; ++i) {
      if (at_limit()) return watcher_.set(Io::none);
      detail::SocketAddress peer;
      const int fd =
          ::accept4(listener_->fd(), peer.get(), &peer.size(), SOCK_NONBLOCK | SOCK_CLOEXEC);
      if (fd >= 0) {
        welcome(detail::Descriptor(fd), peer);
      } else if (const int error = errno; error == EAGAIN) {
        return;
      } else if (!concerns_one_connection(error)) {
        return rest(detail::system_failure(error, "accept4", to_string(address_)));
      }
      if (!watcher_.interest()) return;
    }
  }

  void welcome(detail::Descriptor socket, const detail::SocketAddress& peer) {
    Stream* stream = nullptr;
    try {
      stream = &add_stream(*timer_.loop(), socket.get(), peer.address());
    } catch (const std::system_error& error) {
      return rest(error);
    } catch (const std::bad_alloc&) {
      return rest(detail::system_failure(ENOMEM, "accept4", to_string(address_)));
    }
    socket.release();
    stream->open();
  }

  /// Out of descriptors or memory. The listener stays ready, so watching it would spin.
  void rest(const std::system_error& error) {
    timer_.start(retry_delay);
    watcher_.set(Io::none);
    report(error);
  }

  void on_timer() {
    const Guard guard(*this);
    if (!shut_down_) {
      timer_.start(retry_delay);  // stays if the next line throws
      try {
        watcher_.set(Io::read);
      } catch (const std::system_error& error) {
        return report(error);
      }
      timer_.stop();
    } else if (size() == 0 && !done_.empty()) {
      if (done_.size() > 1) timer_.start(Duration::zero());
      const Task done = std::move(done_.front());
      done_.pop_front();
      done();
    }
  }

  void stream_ending() override {
    const bool has_room_again = listener_ && !watcher_.interest() && !timer_.active();
    if (has_room_again || (shut_down_ && size() == 1)) timer_.start(Duration::zero());
  }

  void close_sockets() noexcept override {
    timer_ = {};
    stop_listening();
    Hub::close_sockets();
  }

  static constexpr std::chrono::milliseconds retry_delay{100};

  Address address_;
  std::optional<detail::BoundSocket> listener_;
  Watcher watcher_;
  Timer timer_;  // resumes accepting, or runs `done_`
  std::deque<Task> done_;
  std::size_t max_connections_ = 0;
  bool shut_down_ = false;
};

ServerHub& server(const detail::LifelinePtr& hub) { return static_cast<ServerHub&>(*hub); }

}  // namespace

Server::Server(Loop& loop, const Address& address, Handlers handlers,
               const ConnectionOptions& connection_options, const ServerOptions& server_options)
    : Server(without_listener(loop, std::move(handlers), connection_options)) {
  server(hub_).listen(loop, address, server_options);
}

Server Server::without_listener(Loop& loop, Handlers handlers,
                                const ConnectionOptions& connection_options) {
  Server result;
  result.hub_ = detail::LifelinePtr(new ServerHub(loop, std::move(handlers), connection_options));
  return result;
}

Address Server::address() const noexcept { return hub_ ? server(hub_).address() : Address(); }

std::size_t Server::size() const noexcept { return hub_ ? server(hub_).size() : 0; }

void Server::for_each(const Callback<void(Connection&)>& visit) {
  if (hub_) server(hub_).for_each(visit);
}

Connection& Server::adopt(int fd) {
  if (!hub_) throw std::logic_error("adopt: the server is inert");
  return server(hub_).adopt(fd);
}

void Server::stop_listening() noexcept {
  if (hub_) server(hub_).stop_listening();
}

void Server::shutdown(AnyDuration grace, Task done) {
  if (hub_) server(hub_).shutdown(grace, std::move(done));
}

}  // namespace tickloop
