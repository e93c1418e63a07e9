// tickloop, through its public interface.
#include "subjects/tickloop.hpp"

namespace bench {
namespace {

class OurTimers final : public Timers {
 public:
  explicit OurTimers(std::size_t count) {
    timers_.reserve(count);
    while (timers_.size() < count) timers_.emplace_back(loop_, [this] { ++fired; });
  }

  void start(std::span<const Op> ops) override {
    const TimePoint now = loop_.now();
    for (const Op& op : ops) timers_[op.timer].start_at(now + op.delay());
  }
  void stop(std::span<const Op> ops) override {
    for (const Op& op : ops) timers_[op.timer].stop();
  }
  bool step() override {
    const TimePoint now = loop_.now();
    loop_.poll();
    return loop_.next_deadline().value_or(TimePoint::max()) <= now;
  }

 private:
  tickloop::Loop loop_;
  std::vector<tickloop::Timer> timers_;
};

class OurEcho final : public EchoServer {
 public:
  void adopt(int fd) override { server_.adopt(fd); }
  void poll() override { loop_.poll(); }

 private:
  tickloop::Loop loop_;
  tickloop::Server server_ = tickloop::Server::without_listener(
      loop_,
      {.on_data = [](tickloop::Connection& peer,
                     tickloop::Input& in) { peer.send(in.take_all()); }},
      {.idle_timeout = 60s});
};

}  // namespace

const Library ours{make<Timers, OurTimers>, make<EventLoop, OurLoop>, make<EchoServer, OurEcho>};

}  // namespace bench
