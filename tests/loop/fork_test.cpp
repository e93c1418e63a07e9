// A fork leaves each process whole, whichever of them goes on with the loop.
#include <sys/mman.h>

#include <tickloop/worker_pool.hpp>

#include "support/peer.hpp"

namespace test {
namespace {

/// AddressSanitizer takes locks of its own while a thread starts, and a child would inherit them.
void let_threads_start() { std::this_thread::sleep_for(200ms); }

void echo_all(Connection& peer, Input& in) { peer.send(in.take_all()); }

class Forks : public testing::TestWithParam<Wake> {
 protected:
  std::optional<Loop> loop{std::in_place, LoopOptions{.wake = GetParam()}};
  const std::string path = testing::TempDir() + fmt::format("tickloop-forks-{}", ::getpid());
  Pair baton;  // One process pokes it to let the other go on.
};

TEST_P(Forks, ADaemonServesAndHearsSignalsAfterItsParentHasDestroyedEverything) {
  Server server(*loop, "0", {.on_data = echo_all});
  Signal terminate(*loop, SIGTERM, [&] { loop->stop(); });
  const Address address = server.address();
  const Forked daemon([&] {
    await_byte(baton.near);
    EXPECT_FALSE(loop->run_for(patience));
  });
  server = {};
  terminate = {};
  loop.reset();
  baton.poke();
  Peer peer(address);
  peer.write("hello");
  EXPECT_TRUE(peer.read_until("hello"));
  daemon.signal(SIGTERM);
  EXPECT_EQ(daemon.status(), 0);
}

TEST_P(Forks, EachOfFourWorkersAcceptsAndKeepsItsOwnTimers) {
  int ticks = 0;
  loop->every(1ms, [&] { ++ticks; });
  const Server server(*loop, "0", {.on_open = [](Connection& peer) { peer.send("hi"); }}, {},
                      {.max_connections = 1});
  std::vector<Forked> workers;
  workers.reserve(4);
  for (int i = 0; i < 4; ++i) {
    workers.emplace_back([&] {
      const Watcher quit(*loop, baton.near, Io::read, [&](Io) {
        if (ticks >= 20) loop->stop();
      });
      loop->run();
      EXPECT_EQ(server.size(), 1U);
    });
  }
  std::vector<Peer> peers(4);
  for (Peer& peer : peers) EXPECT_TRUE((peer = Peer(server.address())).read_until("hi"));
  baton.poke();
  for (const Forked& worker : workers) EXPECT_EQ(worker.status(), 0);
  EXPECT_TRUE(loop->run_for(1ms)) << "the workers' watchers are not in our epoll set";
}

TEST_P(Forks, AChildOfACallbackGoesOnAndGatheredBytesAreSentOnce) {
  pid_t child = -1;
  const auto fork_now = [&](Connection& peer) {
    peer.send("once");
    child = ::fork();
    loop->after(5ms, [&] { loop->stop(); });
  };
  Server server(*loop, "0", {.on_open = fork_now}, {.gather = true});
  Peer peer(server.address());
  loop->run();
  if (child == 0) ::_exit(0);
  ::waitpid(child, nullptr, 0);
  server = {};
  peer.read_until([] { return false; });
  EXPECT_EQ(peer.received, "once");
}

TEST_P(Forks, WhoeverUsesItDecidesHowAConnectionEnds) {
  enum class Ending : std::uint8_t { child_drops, parent_drops_first, parent_drops_later };
  for (const Ending ending :
       {Ending::child_drops, Ending::parent_drops_first, Ending::parent_drops_later}) {
    Server server(*loop, "0", {.on_open = [](Connection& peer) { peer.send(pattern(30 << 20)); }});
    Peer peer(server.address());
    ASSERT_TRUE(run_until(*loop, [&] { return server.size() == 1; }));
    const Forked child([&] {
      if (ending == Ending::parent_drops_first) await_byte(baton.near);
      loop->poll();
      EXPECT_EQ(::write(baton.near, "x", 1), 1);
      if (ending != Ending::child_drops) {
        const auto flushed = [&] {
          std::size_t queued = 0;
          server.for_each([&](Connection& each) { queued += each.queued(); });
          return queued == 0;
        };
        EXPECT_TRUE(run_until(*loop, flushed));
      }
      server = {};
    });
    if (ending == Ending::parent_drops_first) {
      server = {};
      baton.poke();
    }
    await_byte(baton.far);
    server = {};
    peer.read_until([] { return false; });
    EXPECT_EQ(child.status(), 0);
    EXPECT_EQ(peer.error, ending == Ending::child_drops ? ECONNRESET : 0);
    EXPECT_EQ(peer.received.size() == 30U << 20, ending != Ending::child_drops);
  }
}

TEST_P(Forks, TheLastProcessToCloseAUnixListenerRemovesItsFileWhereverItHasMoved) {
  std::filesystem::create_directory(path);
  const auto home = std::filesystem::current_path();
  std::filesystem::current_path(path);
  Server server(*loop, "unix:socket", {});
  std::filesystem::current_path(home);
  const Forked daemon([&] {
    await_byte(baton.near);
    server = {};
  });
  server = {};
  EXPECT_FALSE(std::filesystem::is_empty(path));
  baton.poke();
  EXPECT_EQ(daemon.status(), 0);
  EXPECT_TRUE(std::filesystem::is_empty(path));
  std::filesystem::remove_all(path);
}

TEST_P(Forks, AChildThatNeverRunsTheLoopGetsASignalsFormerAction) {
  const Signal terminate(*loop, SIGTERM, [] { ADD_FAILURE() << "the child's signal reached us"; });
  const Forked worker([] { ::pause(); });
  worker.signal(SIGTERM);
  EXPECT_EQ(WTERMSIG(worker.status()), SIGTERM);
  loop->poll();
}

TEST_P(Forks, NoLockIsInheritedFromAThreadThatWasPosting) {
  const std::jthread poster([mailbox = loop->mailbox()](const std::stop_token& stop) {
    for (int i = 0; i < 1'000'000 && !stop.stop_requested(); ++i) mailbox.post([] {});
  });
  loop->run_once();  // The thread has started once its first task is here.
  for (int i = 0; i < 10; ++i) {
    loop->poll();
    const Forked child([&] {
      loop->post([] {});
      loop->poll();
      loop.reset();
    });
    EXPECT_EQ(child.status(), 0);
  }
}

TEST_P(Forks, ATimerThreadRefusesInAChildAndAPoolFailsItsOldWorkAndTakesNew) {
  TimerThread timers;
  WorkerPool pool({.threads = 1});
  std::string log;
  const auto record = [&](std::future<void> result) {
    log += message_of<std::system_error>([&] { result.get(); }) + "; ";
  };
  const Work old = pool.submit(
      *loop, [&] { await_byte(baton.near); }, record);
  let_threads_start();
  const Forked child([&] {
    EXPECT_THROW(timers.after(1ms, loop->mailbox(), [] {}), std::logic_error);
    const Work fresh = pool.submit(
        *loop, [] {}, record);
    EXPECT_TRUE(run_until(*loop, [&] { return !fresh.active(); }));
    EXPECT_EQ(log, "work that was unfinished at a fork: Operation canceled; nothing was thrown; ");
  });
  EXPECT_EQ(child.status(), 0);
  baton.poke();
}

INSTANTIATE_FOR_EACH_WAKE(Forks);

TEST(FaultSignals, ReachTheLoopIfSentButARealFaultGetsTheFormerAction) {
  const Forked child([] {
    std::signal(SIGSEGV, [](int) { ::_exit(42); });
    Loop loop;
    const Signal fault(loop, SIGSEGV, [&] { loop.stop(); });
    std::raise(SIGSEGV);
    loop.run();
    *static_cast<volatile char*>(
        ::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
  });
  EXPECT_EQ(WEXITSTATUS(child.status()), 42);
}

}  // namespace
}  // namespace test
