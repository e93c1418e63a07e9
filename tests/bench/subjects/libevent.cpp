// libevent: no locks, events in one array, common timeouts where they apply, and the precise timer
// where lateness is measured. Bufferevents batch their changes to epoll, and hold a published
// message by reference.
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/event_struct.h>

#include <deque>

#include "subjects/subjects.hpp"

namespace bench {
namespace {

using EventBase = std::unique_ptr<event_base, decltype(&event_base_free)>;

EventBase new_event_base(int flags) {
  const std::unique_ptr<event_config, decltype(&event_config_free)> config(event_config_new(),
                                                                           event_config_free);
  event_config_set_flag(config.get(), EVENT_BASE_FLAG_NOLOCK | flags);
  return {event_base_new_with_config(config.get()), event_base_free};
}

timeval to_timeval(Duration delay) {
  const auto microseconds = std::chrono::ceil<std::chrono::microseconds>(delay).count();
  return {microseconds / std::micro::den, microseconds % std::micro::den};
}

class EventTimers final : public Timers {
 public:
  explicit EventTimers(std::size_t count) : timers_(count) {
    const auto on_timer = [](evutil_socket_t, short, void* self) {
      ++static_cast<EventTimers*>(self)->fired;
    };
    for (event& timer : timers_) event_assign(&timer, base_.get(), -1, 0, on_timer, this);
  }

  void start(std::span<const Op> ops) override {
    for (const Op& op : ops) {
      const timeval delay = to_timeval(op.delay());
      event_add(&timers_[op.timer], common_ != nullptr ? common_ : &delay);
    }
  }
  void stop(std::span<const Op> ops) override {
    for (const Op& op : ops) event_del(&timers_[op.timer]);
  }
  bool step() override {
    event_base_loop(base_.get(), EVLOOP_NONBLOCK);
    return false;
  }
  void expect_only(Duration delay) override {
    const timeval time = to_timeval(delay);
    common_ = event_base_init_common_timeout(base_.get(), &time);
  }

 private:
  std::vector<event> timers_;
  EventBase base_ = new_event_base(0);
  const timeval* common_ = nullptr;
};

class EventBaseLoop final : public EventLoop {
 public:
  void wait(Duration delay, const std::function<void()>& fired) override {
    std::function<void()> finish = [&] {
      fired();
      event_base_loopexit(base_.get(), nullptr);
    };
    event timer{};
    event_assign(&timer, base_.get(), -1, 0, call, &finish);
    const timeval time = to_timeval(delay);
    event_add(&timer, &time);
    event_base_dispatch(base_.get());
  }
  void watch(int fd, std::function<void()>& readable) override {
    event_assign(&watchers_.emplace_back(), base_.get(), fd, EV_READ | EV_PERSIST, call, &readable);
    event_add(&watchers_.back(), nullptr);
  }

 private:
  static void call(evutil_socket_t /*fd*/, short /*events*/, void* function) {
    (*static_cast<std::function<void()>*>(function))();
  }

  std::deque<event> watchers_;
  EventBase base_ = new_event_base(EVENT_BASE_FLAG_PRECISE_TIMER);
};

class Bufferevents {
 public:
  Bufferevents() = default;
  Bufferevents(const Bufferevents&) = delete;
  Bufferevents& operator=(const Bufferevents&) = delete;
  ~Bufferevents() {
    for (bufferevent* stream : streams) bufferevent_free(stream);
  }

  void adopt(int fd, bufferevent_data_cb on_read) {
    streams.push_back(bufferevent_socket_new(base.get(), fd, BEV_OPT_CLOSE_ON_FREE));
    bufferevent_setcb(streams.back(), on_read, nullptr, nullptr, nullptr);
    bufferevent_enable(streams.back(), EV_READ);
  }
  void poll() const { event_base_loop(base.get(), EVLOOP_NONBLOCK); }

  EventBase base = new_event_base(EVENT_BASE_FLAG_EPOLL_USE_CHANGELIST);
  std::vector<bufferevent*> streams;
};

class EventResponder final : public SocketServer {
 public:
  void adopt(int fd) override { sockets_.adopt(fd, on_read); }
  void poll() override { sockets_.poll(); }

 private:
  static void on_read(bufferevent* stream, void* /*context*/) {
    evbuffer* input = bufferevent_get_input(stream);
    const std::size_t whole = evbuffer_get_length(input) / request_size * request_size;
    const unsigned char* bytes = evbuffer_pullup(input, static_cast<ev_ssize_t>(whole));
    for (std::size_t at = 0; at < whole; at += request_size) {
      bufferevent_write(stream, bytes + at, request_size);
    }
    evbuffer_drain(input, whole);
  }

  Bufferevents sockets_;
};

class EventPublisher final : public Publisher {
 public:
  void adopt(int fd) override { sockets_.adopt(fd, nullptr); }
  void poll() override { sockets_.poll(); }
  void publish(const std::shared_ptr<const std::string>& message, int count) override {
    messages_.push_back(message);
    // A bufferevent writes only from the loop, so this is the same as publishing from a callback.
    for (int i = 0; i < count; ++i) {
      for (bufferevent* stream : sockets_.streams) {
        evbuffer_add_reference(bufferevent_get_output(stream), message->data(), message->size(),
                               nullptr, nullptr);
      }
    }
    poll();
  }
  std::size_t queued() override {
    std::size_t bytes = 0;
    for (bufferevent* stream : sockets_.streams) {
      bytes += evbuffer_get_length(bufferevent_get_output(stream));
    }
    return bytes;
  }

 private:
  std::vector<std::shared_ptr<const std::string>> messages_;  // The buffers point into these.
  Bufferevents sockets_;
};

}  // namespace

std::unique_ptr<SocketServer> libevent_responder() { return std::make_unique<EventResponder>(); }

std::unique_ptr<Publisher> libevent_publisher() { return std::make_unique<EventPublisher>(); }

const Library libevent{make<Timers, EventTimers>, make<EventLoop, EventBaseLoop>, nullptr};

}  // namespace bench
