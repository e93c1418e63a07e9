// libev: cached time, and ev_timer_again to push back.
#include <ev.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <deque>

#include "subjects/subjects.hpp"

namespace bench {
namespace {

using EvHandle = std::unique_ptr<struct ev_loop, decltype(&ev_loop_destroy)>;

EvHandle new_ev_loop() { return {ev_loop_new(EVBACKEND_EPOLL), ev_loop_destroy}; }

class EvTimers final : public Timers {
 public:
  explicit EvTimers(std::size_t count) : timers_(count) {
    for (ev_timer& timer : timers_) {
      ev_init(&timer, on_timer);
      timer.data = this;
    }
  }

  void start(std::span<const Op> ops) override {
    ev_now_update(loop_.get());
    for (const Op& op : ops) {
      ev_timer_set(&timers_[op.timer], op.microseconds * 1e-6, 0);
      ev_timer_start(loop_.get(), &timers_[op.timer]);
    }
  }
  void push_back(std::span<const Op> ops) override {
    ev_now_update(loop_.get());
    for (const Op& op : ops) {
      timers_[op.timer].repeat = op.microseconds * 1e-6;
      ev_timer_again(loop_.get(), &timers_[op.timer]);
    }
  }
  void stop(std::span<const Op> ops) override {
    for (const Op& op : ops) ev_timer_stop(loop_.get(), &timers_[op.timer]);
  }
  bool step() override {
    ev_run(loop_.get(), EVRUN_NOWAIT);
    return false;
  }

 private:
  static void on_timer(struct ev_loop* /*loop*/, ev_timer* timer, int /*events*/) {
    ++static_cast<EvTimers*>(timer->data)->fired;
  }

  std::vector<ev_timer> timers_;
  EvHandle loop_ = new_ev_loop();
};

class EvLoop final : public EventLoop {
 public:
  void wait(Duration delay, const std::function<void()>& fired) override {
    ev_now_update(loop_.get());
    ev_timer timer{};
    ev_timer_init(&timer, on_timer, std::chrono::duration<double>(delay).count(), 0);
    timer.data = const_cast<std::function<void()>*>(&fired);
    ev_timer_start(loop_.get(), &timer);
    ev_run(loop_.get(), 0);
  }
  void watch(int fd, std::function<void()>& readable) override {
    ev_io* watcher = &watchers_.emplace_back();
    ev_io_init(watcher, on_readable, fd, EV_READ);
    watcher->data = &readable;
    ev_io_start(loop_.get(), watcher);
  }

 private:
  static void on_timer(struct ev_loop* loop, ev_timer* timer, int /*events*/) {
    (*static_cast<std::function<void()>*>(timer->data))();
    ev_break(loop, EVBREAK_ONE);
  }
  static void on_readable(struct ev_loop* /*loop*/, ev_io* watcher, int /*events*/) {
    (*static_cast<std::function<void()>*>(watcher->data))();
  }

  std::deque<ev_io> watchers_;
  EvHandle loop_ = new_ev_loop();
};

class EvEcho final : public SocketServer {
 public:
  ~EvEcho() override {
    for (const ev_io& watcher : watchers_) ::close(watcher.fd);
  }

  void adopt(int fd) override {
    ev_io* watcher = &watchers_.emplace_back();
    ev_io_init(watcher, on_readable, fd, EV_READ);
    ev_io_start(loop_.get(), watcher);
  }
  void poll() override { ev_run(loop_.get(), EVRUN_NOWAIT); }

 private:
  static void on_readable(struct ev_loop* /*loop*/, ev_io* watcher, int /*events*/) {
    static std::array<char, 65536> buffer;
    const ssize_t count = ::recv(watcher->fd, buffer.data(), buffer.size(), 0);
    if (count > 0)
      ::send(watcher->fd, buffer.data(), static_cast<std::size_t>(count), MSG_NOSIGNAL);
  }

  std::deque<ev_io> watchers_;
  EvHandle loop_ = new_ev_loop();
};

}  // namespace

const Library libev{make<Timers, EvTimers>, make<EventLoop, EvLoop>, make<SocketServer, EvEcho>};

}  // namespace bench
