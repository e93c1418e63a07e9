#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>

#include "support/peer.hpp"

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

TEST_F(Watchers, NoDescriptorWithNoInterestIsAPause) {
  Watcher watcher = watch(pair.near, Io::write);
  watcher.set(-1, Io::none);
  EXPECT_TRUE(poll().empty());
  EXPECT_THROW(watcher.set(-1, Io::read), std::system_error);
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
  const Server server(loop, "0", {});
  Watcher watcher = watch(pair.near, Io::write);
  EXPECT_TRUE(contains(message_of<std::logic_error>([&] { watch(server.listener_fd(), Io::read); }),
                       "has a watcher already"));
  EXPECT_THROW(watcher.set(server.listener_fd(), Io::read), std::logic_error);
  EXPECT_THROW(watcher.set(-1, Io::read), std::system_error);
  EXPECT_EQ(watcher.fd(), pair.near);
  EXPECT_EQ(poll(), std::vector{Io::write});
}

TEST_F(Watchers, AServerIsRefusedADescriptorThatIsStillWatched) {
  const Port port;
  port.listen(1);
  const Watcher watcher = watch(port.fd(), Io::none);
  EXPECT_THROW(std::ignore = Server::from_listener(loop, port.fd(), {}), std::logic_error);
}

TEST_F(Watchers, SeveralOnOneDescriptorEachHearWhatTheyAskedFor) {
  const Watcher reader = watch(pair.near, Io::read);
  const Watcher paused = watch(pair.near, Io::none);
  Watcher writer = watch(pair.near, Io::write);
  EXPECT_EQ(poll(), std::vector{Io::write});
  writer = {};
  loop.advance(1s);  // This throws if the loop spins.
  pair.far.close();
  EXPECT_EQ(poll(), std::vector{Io::read | Io::hangup});
}

TEST_F(Watchers, OneThatAlwaysThrowsDoesNotStarveAnotherOnItsDescriptor) {
  const Watcher thrower(loop, pair.near, Io::write, [](Io) { throw std::range_error("always"); });
  const Watcher other = watch(pair.near, Io::write);
  for (int turn = 0; turn < 2; ++turn) EXPECT_THROW(loop.poll(), std::range_error);
  EXPECT_EQ(seen, std::vector{Io::write});
}

TEST_F(Watchers, OneMovesToAnotherDescriptorAndLeavesItsEventsBehind) {
  const Pair other;
  Watcher moved;
  Watcher first(loop, other.far, Io::write, [&](Io) {
    moved.set(other.near, Io::read);
    first = {};
  });
  pair.poke();
  moved = watch(pair.near, Io::read);
  EXPECT_TRUE(poll().empty());
  EXPECT_EQ(moved.fd(), other.near);
  other.poke();
  EXPECT_EQ(poll(), std::vector{Io::read});
}

/// The parameter says whether the file that is closed stays open elsewhere, as in a child process.
class ClosedUnderAWatcher : public Watchers, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    if (GetParam()) copy = Fd(::fcntl(pair.near, F_DUPFD_CLOEXEC, 0));
    pair.poke();
  }
  void reopen() { ASSERT_EQ(::dup3(next.near, pair.near, O_CLOEXEC), pair.near); }
  void expect_to_hear_only_the_new_file() {
    seen.clear();
    loop.advance(1s);  // This throws if the loop spins.
    EXPECT_TRUE(seen.empty());
    next.poke();
    EXPECT_EQ(poll(), std::vector{Io::read});
  }

  Pair next;
  Fd copy;
};

TEST_P(ClosedUnderAWatcher, SetWithTheSameInterestFindsTheNewFile) {
  Watcher watcher = watch(pair.near, Io::read);
  reopen();
  watcher.set(Io::read);
  expect_to_hear_only_the_new_file();
}

TEST_P(ClosedUnderAWatcher, SoDoesSetWithAnother) {
  Watcher watcher = watch(pair.near, Io::write);
  reopen();
  watcher.set(Io::read);
  expect_to_hear_only_the_new_file();
}

TEST_P(ClosedUnderAWatcher, AssigningANewWatcherWorksWhetherOrNotItWasReopened) {
  Watcher watcher = watch(pair.near, Io::write);
  watcher = watch(pair.near, Io::read);
  EXPECT_EQ(poll(), std::vector{Io::read});
  reopen();
  watcher = watch(pair.near, Io::read);
  expect_to_hear_only_the_new_file();
}

TEST_P(ClosedUnderAWatcher, AStaleWatcherNeitherHearsNorHarmsTheNextOne) {
  Watcher stale = watch(pair.near, Io::read | Io::write);
  reopen();
  const Watcher watcher = watch(pair.near, Io::read);
  expect_to_hear_only_the_new_file();
  stale = {};
  EXPECT_EQ(poll(), std::vector{Io::read});
}

TEST_P(ClosedUnderAWatcher, NorOneOfOurOwnSockets) {
  for (const Io interest : {Io::read, Io::none}) {
    Pair library;
    Watcher stale = watch(library.near, interest);
    library.poke();
    const Fd kept(GetParam() ? ::fcntl(library.near, F_DUPFD_CLOEXEC, 0) : -1);
    library.near.close();
    UdpSocket socket(loop, "0", {.on_datagram = [&](auto bytes, auto&) { log += bytes; }});
    ASSERT_EQ(socket.fd(), stale.fd());
    EXPECT_THROW(stale.set(Io::write), std::system_error);
    stale.set(Io::none);
    stale = {};
    socket.send_to("x", socket.address());
    loop.advance(1s);
  }
  EXPECT_EQ(log, "xx");
  EXPECT_TRUE(seen.empty());
}

TEST_P(ClosedUnderAWatcher, NorOneThatAForkedChildMakes) {
  const Watcher stale = watch(pair.near, Io::read);
  pair.near.close();
  EXPECT_TRUE(passes_in_child([&] { EXPECT_EQ(UdpSocket(loop, "0", {}).fd(), stale.fd()); }));
}

TEST_P(ClosedUnderAWatcher, AnEventThatWasFetchedIsDroppedAndNothingSpins) {
  Watcher first(loop, next.far, Io::write, [&](Io) {
    pair.near.close();
    first = {};
  });
  Watcher watcher = watch(pair.near, Io::read);
  loop.advance(1s);
  EXPECT_TRUE(seen.empty());
  EXPECT_THROW(watcher.set(Io::read), std::system_error);
  watcher.set(Io::none);
}

INSTANTIATE_TEST_SUITE_P(, ClosedUnderAWatcher, testing::Bool());

TEST_F(Watchers, AFileThatComesBackUnderItsNumberCanBeWatchedAgain) {
  const Fd copy(::fcntl(pair.near, F_DUPFD_CLOEXEC, 0));
  Watcher watcher = watch(pair.near, Io::read);
  ASSERT_EQ(::dup3(pair.far, pair.near, O_CLOEXEC), pair.near);
  watcher = {};
  ASSERT_EQ(::dup3(copy, pair.near, O_CLOEXEC), pair.near);
  watcher = watch(pair.near, Io::write);
  EXPECT_EQ(poll(), std::vector{Io::write});
}

}  // namespace
}  // namespace test
