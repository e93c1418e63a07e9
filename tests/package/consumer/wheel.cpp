// The wheel alone, with no library to link.
#include <tickloop/timer/wheel.hpp>
#include <tickloop/version.hpp>

int main() {
  const tickloop::TimePoint deadline(std::chrono::seconds(5));
  tickloop::TimerNode node;
  tickloop::TimerWheel<> wheel;
  wheel.start(node, deadline);
  return pop_due(wheel, deadline) == &node && !tickloop::version.empty() ? 0 : 1;
}
