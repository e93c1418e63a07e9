// A server is an acceptor and a set of connections.

#include <deque>
#include <tickloop/detail/time_limit.hpp>
#include <tickloop/net/server.hpp>

#include "net/acceptor.hpp"
#include "net/adoption.hpp"
#include "net/session_set.hpp"
#include "sys/errors.hpp"
#include "sys/socket.hpp"

namespace tickloop {

using namespace detail;

namespace {

class ServerImpl final : public SessionSet, private Acceptor::Owner, private ReadyItem {
 public:
  ServerImpl(Loop& loop, Handlers handlers, const ConnectionOptions& options)
      : SessionSet(loop, std::move(handlers), options, true), acceptor_(loop, *this, *this) {}

  void listen(const Address& wanted, const ServerOptions& options) {
    if (options.backlog < 0) throw std::invalid_argument("backlog must not be negative");
    require_tls_role(true);
    auto listener =
        std::make_unique<BoundSocket>(core().kernel(), wanted, SOCK_STREAM,
                                      BindOptions{options.reuse_port, options.ipv6_only,
                                                  options.remove_stale, options.file_mode});
    prepare_listener(*listener, options);
    listener->listen(options.backlog);
    acceptor_.start(std::move(listener), false);
  }

  void inherit(int fd, const ServerOptions& options) {
    require_tls_role(true);
    refuse_if_simulated(core(), fd, "from_listener");
    require_listener(fd, "from_listener");
    auto listener = std::make_unique<BoundSocket>(fd);
    prepare_listener(*listener, options);
    make_nonblocking(fd);
    acceptor_.start(std::move(listener), true);
  }

  Acceptor& acceptor() noexcept { return acceptor_; }
  [[nodiscard]] const Address& address() const noexcept { return address_; }

  void for_each(const Callback<void(Connection&)>& visit) {
    for_each_stream([&](Stream& stream) {
      if (stream.is_open()) visit(stream);
    });
  }

  Connection& adopt(int fd) {
    check_adoption(fd);
    if (!is_socket(fd)) return adopt(Ends::of(fd));
    // A socket on standard input is a caller, as from inetd. One on standard output is often a log.
    if (is_standard(fd)) return adopt(fd == STDIN_FILENO ? Ends{fd, fd} : Ends::of(fd));
    Stream& stream = adopt_socket(*this, fd);
    stream.on_accepted();
    return stream;
  }

  Connection& adopt(Ends ends) {
    check_adoption(std::max(ends.input, ends.output));
    Stream& stream = adopt_ends(*this, ends);
    ends.close();
    stream.on_accepted();
    return stream;
  }

  void shutdown(Duration grace, Task done) {
    const TimePoint end = core().deadline_after(grace);
    if (has_loop() && (!grace_.active() || end < grace_.deadline())) {
      if (end != TimePoint::max()) {
        const auto stop = [this, began = core().now()] { stop_requests(began); };
        last_call_.start_at(*core().loop(), end - grace / 10, stop);
      }
      grace_.start_at(*core().loop(), end, [this] { end_grace(); });
    }
    if (done) done_.push_back(std::move(done));
    shut_down_ = true;
    acceptor_.is_shared() ? acceptor_.close() : acceptor_.finish();
    for_each_stream([](Stream& stream) { stream.close_for_shutdown(); });
    schedule_wind_up();
  }

 private:
  void check_adoption(int fd) const {
    if (shut_down_ || !has_loop())
      throw std::logic_error("adopt: the server is shut down, or its loop is gone");
    refuse_if_simulated(core(), fd, "adopt");
  }

  void prepare_listener(const BoundSocket& listener, const ServerOptions& options) {
    max_connections_ = options.max_connections;
    address_ = listener.address();
    configure_socket(listener.fd(), address_);
  }

  [[nodiscard]] bool has_room() const noexcept override {
    return max_connections_ == 0 || size() < max_connections_;
  }

  void add_connection(Acceptor::Caller& caller) override {
    if (!caller.has_our_options) configure_socket(caller.socket.fd(), caller.peer);
    newest_ = &add_stream(caller.socket, std::move(caller.peer));
    newest_->on_accepted();
    if (shut_down_) newest_->close_for_shutdown();
  }
  void on_accept() override { newest_->open(); }
  void on_accept_error(const std::system_error& error) override { report(error); }
  void on_last_caller() noexcept override { schedule_wind_up(); }

  void on_stream_ended() noexcept override {
    acceptor_.on_room();
    schedule_wind_up();
  }

  void stop_requests(TimePoint began) noexcept {
    for_each_stream([&](Stream& stream) { stream.stop_requests_if_answered_after(began); });
  }

  void end_grace() noexcept {
    const KeepAlive keep_alive(*this);
    grace_is_over_ = true;
    acceptor_.close();
    for_each_stream([](Stream& stream) { stream.end_for_lack_of_time(); });
    cancel_sessions();
    schedule_wind_up();
  }

  [[nodiscard]] bool is_empty() const noexcept { return size() == 0 && !acceptor_.has_callers(); }

  void schedule_wind_up() noexcept {
    if (!shut_down_ || !has_loop()) return;
    if (is_empty() || (grace_is_over_ && has_sessions())) core().schedule(*this);
  }

  /// Runs one `done`, if nothing is left. The next is scheduled first, in case this one throws.
  void on_ready() override {
    const KeepAlive keep_alive(*this);
    // A stream that had not opened by the end of the grace has begun its session since.
    if (grace_is_over_) cancel_sessions();
    if (!shut_down_ || !has_loop() || !is_empty()) return;
    last_call_.stop();
    grace_.stop();
    if (done_.empty()) return;
    const Task done = std::move(done_.front());
    done_.pop_front();
    schedule_wind_up();
    done();
  }

  void on_release() noexcept override {
    acceptor_.close();
    // The streams go first, while the sessions' holds still show which of them are in use.
    ConnectionSet::on_release();
    cancel_sessions();
    last_call_.stop();
    grace_.stop();
    shut_down_ = false;  // Nothing is left to wind up, so no `done` runs.
    ReadyItem::unlink();
  }

  Address address_;
  Acceptor acceptor_;
  TimeLimit last_call_;  // It ends when a tenth of the grace is left.
  TimeLimit grace_;
  Stream* newest_ = nullptr;
  std::deque<Task> done_;  // What the calls of `shutdown` are waiting to run.
  std::size_t max_connections_ = 0;
  bool shut_down_ = false;
  bool grace_is_over_ = false;
};

ServerImpl& server(const ImplPtr& impl) { return static_cast<ServerImpl&>(*impl); }

}  // namespace

Server::Server(Loop& loop, const Address& address, Handlers handlers,
               const ConnectionOptions& connection_options, const ServerOptions& server_options)
    : Server(without_listener(loop, std::move(handlers), connection_options)) {
  server(impl_).listen(address, server_options);
}

Server Server::without_listener(Loop& loop, Handlers handlers,
                                const ConnectionOptions& connection_options) {
  Server result;
  result.impl_ = ImplPtr(new ServerImpl(loop, std::move(handlers), connection_options));
  return result;
}

Server Server::from_listener(Loop& loop, int fd, Handlers handlers,
                             const ConnectionOptions& connection_options,
                             const ServerOptions& server_options) {
  Server result = without_listener(loop, std::move(handlers), connection_options);
  server(result.impl_).inherit(fd, server_options);
  return result;
}

int Server::listener_fd() const noexcept { return impl_ ? server(impl_).acceptor().lend() : -1; }

Address Server::address() const noexcept { return impl_ ? server(impl_).address() : Address(); }

std::size_t Server::size() const noexcept {
  return impl_ ? server(impl_).size() + server(impl_).acceptor().waiting() : 0;
}

void Server::for_each(const Callback<void(Connection&)>& visit) {
  if (impl_) server(impl_).for_each(visit);
}

Connection& Server::adopt(int fd) {
  if (!impl_) throw std::logic_error("adopt: the server is inert");
  return server(impl_).adopt(fd);
}

Connection& Server::adopt(int input, int output) {
  if (!impl_) throw std::logic_error("adopt: the server is inert");
  return server(impl_).adopt(Ends{input, output});
}

void Server::stop_listening() noexcept {
  if (impl_) server(impl_).acceptor().finish();
}

void Server::shutdown(AnyDuration grace, Task done) {
  if (impl_) server(impl_).shutdown(grace, std::move(done));
}

}  // namespace tickloop
