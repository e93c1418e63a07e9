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
    loop_.poll();
    const std::optional<TimePoint> next = loop_.next_deadline();
    return next && *next <= loop_.now();
  }

 private:
  tickloop::Loop loop_;
  std::vector<tickloop::Timer> timers_;
};

}  // namespace

const Library ours{make<Timers, OurTimers>, make<EventLoop, OurLoop>, nullptr};

}  // namespace bench
