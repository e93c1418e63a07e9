// Each queue behind one mutex. The threads restart and stop their own shares of 100,000 timers.
#include <fmt/format.h>

#include <mutex>
#include <thread>
#include <tickloop/timer/heap.hpp>
#include <tickloop/timer/ring.hpp>
#include <tickloop/timer/tree.hpp>
#include <tickloop/timer/wheel.hpp>

#include "ops.hpp"

namespace bench {
namespace {

template <tickloop::TimerQueue Queue>
double contend(std::size_t threads) {
  constexpr std::size_t count = 100'000;
  constexpr std::size_t passes = 12;
  const std::vector<Op> ops = shuffled_ops(count, 30s, 30s, 1);
  const TimePoint now = steady_now();
  std::vector<typename Queue::Node> nodes(count);
  Queue queue(now);
  std::mutex mutex;
  const auto work = [&](std::size_t first) {
    for (std::size_t pass = 0; pass < passes; ++pass) {
      for (std::size_t i = first; i < first + count / threads; ++i) {
        const TimePoint deadline = now + ops[(i + pass) % count].delay();
        auto& node = nodes[ops[i].timer];
        const std::lock_guard lock(mutex);
        if ((i + pass) % 4 == 0) {
          queue.stop(node);
        } else {
          queue.start(node, deadline);
        }
      }
    }
  };
  return nanoseconds_for([&] {
           std::vector<std::jthread> workers;
           while (workers.size() < threads)
             workers.emplace_back(work, workers.size() * count / threads);
         }) /
         (count * passes);
}

template <tickloop::TimerQueue Queue>
void add_contended(const std::string& name) {
  add("threads/" + name, 5, [] {
    Figures figures;
    for (const std::size_t threads : {1U, 2U, 4U})
      figures[fmt::format("{} threads", threads)] = contend<Queue>(threads);
    return figures;
  });
}

}  // namespace

void add_threads() {
  add_contended<tickloop::TimerWheel<>>("wheel");
  add_contended<tickloop::TimerRing<>>("ring");
  add_contended<tickloop::TimerRing<tickloop::RingSearch::step>>("ring-step");
  add_contended<tickloop::TimerHeap>("heap");
  add_contended<tickloop::TimerTree>("tree");
}

}  // namespace bench
