#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>

#include "support/common.hpp"

namespace test {
namespace {

class Watchers : public OnManualClock {
 protected:
  Watcher watch(int fd, Io interest) {
    return {loop, fd, interest, [this](Io ready) { seen.push_back(ready); }};
  }
  std::vector<Io> poll() {
    seen.clear();
    loop.poll();
    return seen;
  }

  Pair pair;
  std::vector<Io> seen;
};

TEST_F(Watchers, AreLevelTriggeredAndFollowSet) {
  Watcher watcher = watch(pair.near, Io::read);
  EXPECT_TRUE(poll().empty());
  pair.poke();
  EXPECT_EQ(poll(), std::vector{Io::read});
  EXPECT_EQ(poll(), std::vector{Io::read});
  watcher.set(Io::read | Io::write);
  EXPECT_EQ(poll(), std::vector{Io::read | Io::write});
  watcher.set(watcher.interest() & ~Io::read);
  EXPECT_EQ(poll(), std::vector{Io::write});
}

TEST_F(Watchers, ThosePastTheLimitOfATurnAreServedInTheNext) {
  rlimit limit{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &limit), 0);
  limit.rlim_cur = limit.rlim_max;  // the usual 1,024 is too few
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);

  std::vector<int> calls(1100);
  std::vector<Fd> copies;
  std::vector<Watcher> watchers;
  for (int& count : calls) {
    copies.emplace_back(::fcntl(pair.near, F_DUPFD_CLOEXEC, 0));
    watchers.emplace_back(loop, copies.back(), Io::read, [&count](Io) { ++count; });
  }
  pair.poke();
  loop.poll();
  EXPECT_EQ(std::count(calls.begin(), calls.end(), 1), 1024);
  loop.poll();
  EXPECT_EQ(std::count(calls.begin(), calls.end(), 0), 0);
}

TEST_F(Watchers, APausedOneHearsNothingEvenOfAHangUp) {
  Watcher watcher = watch(pair.near, Io::none);
  pair.poke();
  pair.far.close();
  loop.advance(1s);  // throws if the loop spins
  EXPECT_TRUE(seen.empty());
  watcher.set(Io::read);
  EXPECT_EQ(poll(), std::vector{Io::read | Io::hangup});
  watcher.set(Io::none);
  EXPECT_TRUE(loop.advance(1s));
}

TEST_F(Watchers, ALoneHangUpOrErrorReachesTheReaderOrWriter) {
  for (const bool reader : {true, false}) {
    std::array<int, 2> ends{};
    ASSERT_EQ(::pipe2(ends.data(), O_CLOEXEC), 0);
    const Fd kept(ends[reader ? 0 : 1]);
    ::close(ends[reader ? 1 : 0]);
    const Watcher watcher = watch(kept, reader ? Io::read : Io::write);
    EXPECT_EQ(poll(), std::vector{reader ? Io::read | Io::hangup : Io::write | Io::error});
  }
}

TEST_F(Watchers, OnePausedOrChangedInThisTurnIsNotCalled) {
  for (const Io interest : {Io::none, Io::read}) {
    const Pair other;
    Watcher second;
    const Watcher first(loop, pair.near, Io::write, [&](Io) { second.set(interest); });
    second = watch(other.near, Io::write);
    EXPECT_TRUE(poll().empty());
  }
}

TEST_F(Watchers, AFetchedEventDoesNotReachWhoeverGetsTheNumberNext) {
  const Pair victim;
  const Pair quiet;
  victim.poke();
  Watcher second;
  Watcher first(loop, pair.near, Io::write, [&](Io) {
    second = {};
    ::dup3(quiet.near, victim.near, O_CLOEXEC);
    second = watch(victim.near, Io::read);
    first = {};
  });
  second = watch(victim.near, Io::read);
  EXPECT_TRUE(poll().empty());
  quiet.poke();
  EXPECT_EQ(poll(), std::vector{Io::read});
}

TEST_F(Watchers, ACallbackMayReplaceItsOwnWatcher) {
  Watcher watcher;
  watcher = Watcher(loop, pair.near, Io::write, [&](Io) {
    watcher = {};
    watcher = watch(pair.near, Io::write);
  });
  EXPECT_TRUE(poll().empty());
  EXPECT_EQ(poll().size(), 1U);
}

TEST_F(Watchers, WhatCannotBeWatchedIsAClearError) {
  for (const char* path : {"/proc/self/exe", "/dev/null"}) {
    const Fd file(::open(path, O_RDONLY | O_CLOEXEC));
    for (const Io interest : {Io::read, Io::none}) {
      EXPECT_TRUE(contains(message_of<std::system_error>([&] { watch(file, interest); }),
                           "cannot be watched"));
    }
  }
  for (const int closed : {-1, 900, std::numeric_limits<int>::max()}) {
    EXPECT_TRUE(contains(message_of<std::system_error>([&] { watch(closed, Io::read); }),
                         "Bad file descriptor"));
  }
  const Watcher watcher = watch(pair.near, Io::write);
  EXPECT_TRUE(contains(message_of<std::logic_error>([&] { watch(pair.near, Io::read); }),
                       "has a watcher already"));
  EXPECT_EQ(poll().size(), 1U);
}

}  // namespace
}  // namespace test
