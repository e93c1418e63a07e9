// What the tests of coroutines share.
#pragma once

#include <deque>
#include <tickloop/coro.hpp>

#include "support/peer.hpp"

namespace test {

using co::Async;

class Coroutines : public OnManualClock {
 protected:
  ~Coroutines() override { jobs.clear(); }

  /// Spawns a job that lasts until the test ends, and lets it run as far as it can at this instant.
  template <class F>
  void start(F body) {
    jobs.push_back(co::spawn(loop, std::move(body)));
    loop.advance(0s);
  }
  /// Appends `text` to the log when it is destroyed.
  std::shared_ptr<int> trace(const std::string& text) {
    return on_destruction([this, text] { log += text; });
  }
  Async<int> after(Duration delay, int value) {
    const auto destroyed = trace(fmt::format("~{} ", value));
    co_await co::sleep(delay);
    if (value < 0) throw std::runtime_error("negative");
    co_return value;
  }

  std::deque<co::Job> jobs;
};

}  // namespace test
