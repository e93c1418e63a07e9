#include "support/common.hpp"

namespace test {

Pair::Pair() {
  std::array<int, 2> fds{};
  EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds.data()), 0);
  near = Fd(fds[0]);
  far = Fd(fds[1]);
}

void Pair::poke() const { EXPECT_EQ(::write(far, "x", 1), 1); }

std::size_t open_descriptors() {
  return static_cast<std::size_t>(
      std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
}

bool run_until(Loop& loop, const std::function<bool()>& done) {
  for (const TimePoint end = real_time() + patience; !done();) {
    if (real_time() > end) return false;
    const Stats before = loop.stats();
    loop.poll();
    const Stats after = loop.stats();
    if (after.events == before.events && after.timers_run == before.timers_run) {
      std::this_thread::sleep_for(100us);
    }
  }
  return true;
}

testing::AssertionResult contains(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

bool passes_in_child(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    [&]() noexcept { body(); }();
    std::fflush(nullptr);
    ::_exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  return ::waitpid(child, &status, 0) == child && status == 0;
}

std::shared_ptr<int> on_destruction(std::function<void()> action) {
  return {nullptr, [action = std::move(action)](int*) { action(); }};
}

}  // namespace test
