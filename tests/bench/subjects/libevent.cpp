// libevent: no locks, events in one array, common timeouts where they apply, and the precise timer
// where lateness is measured.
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

}  // namespace

const Library libevent{make<Timers, EventTimers>, make<EventLoop, EventBaseLoop>, nullptr};

}  // namespace bench
