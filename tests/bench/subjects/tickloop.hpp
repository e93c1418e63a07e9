#pragma once

#include <deque>
#include <tickloop/tickloop.hpp>

#include "subjects/subjects.hpp"

namespace bench {

class OurLoop final : public EventLoop {
 public:
  explicit OurLoop(const tickloop::LoopOptions& options = {}) : loop_(options) {}

  void wait(Duration delay, const std::function<void()>& fired) override {
    loop_.after(delay, [this, &fired] {
      fired();
      loop_.stop();
    });
    loop_.run();
  }

  void watch(int fd, std::function<void()>& readable) override {
    watchers_.emplace_back(loop_, fd, tickloop::Io::read,
                           [&readable](tickloop::Io) { readable(); });
  }

  void repeat(TimePoint first, Duration period, Duration slack) override {
    tickloop::Timer& timer = background_.emplace_back(loop_, [this] { ++repeats; });
    timer.set_slack(slack);
    timer.start_every_at(first, period);
  }

 private:
  tickloop::Loop loop_;
  std::deque<tickloop::Watcher> watchers_;
  std::deque<tickloop::Timer> background_;
};

}  // namespace bench
