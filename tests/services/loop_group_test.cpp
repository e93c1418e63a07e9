// A group of loops: its start, its calls and its stop.
#include <atomic>
#include <tickloop/coro.hpp>
#include <tickloop/loop_group.hpp>

#include "support/peer.hpp"

namespace test {
namespace {

struct Member;
using Members = LoopGroup<Member>;

/// A state that a test can give any behaviour.
struct Member {
  void shutdown(Duration /*grace*/, Task done) {
    on_shutdown ? on_shutdown(std::move(done)) : done();
  }

  Loop& loop;
  Members& group;
  std::size_t index;
  std::string log{};
  Callback<void(Task)> on_shutdown{};
  std::shared_ptr<int> last_words{};
  Signal signal{};
  co::Job job{};
};

/// The grace is longer than a test may take, unless the test is about its end.
Members start_members(std::size_t size, std::function<void(Member&)> set_up = {},
                      Duration grace = 1h) {
  const auto make = [set_up = std::move(set_up)](Loop& loop, Members& group, std::size_t index) {
    Member member{loop, group, index};
    if (set_up) set_up(member);
    return member;
  };
  return {size, make, {.grace = grace}};
}

void do_nothing(Member& /*member*/) {}

/// Calls the next loop again and again, whatever comes of it.
void keep_calling(Member& member) {
  member.group.call(member.loop, (member.index + 1) % member.group.size(), do_nothing,
                    [&member](std::future<void>) { keep_calling(member); });
}

TEST(LoopGroup, MakesAndDestroysEachStateOnItsOwnThreadOneAtATime) {
  std::string log;
  std::vector<std::thread::id> ids;
  Members group = start_members(3, [&](Member& member) {
    log += fmt::format("+{}", member.index);
    ids.push_back(std::this_thread::get_id());
    member.last_words = on_destruction([&, index = member.index] {
      log += fmt::format("-{}", index);
      EXPECT_EQ(std::this_thread::get_id(), ids[index]);
    });
  });
  ASSERT_EQ(group.size(), 3U);
  for (std::size_t i = 0; i < 3; ++i) {
    EXPECT_EQ(group.call_and_wait(i, [](Member&) { return std::this_thread::get_id(); }), ids[i]);
    EXPECT_NE(ids[i], std::this_thread::get_id());
    EXPECT_NE(ids[i], ids[(i + 1) % 3]);
  }
  group.stop();
  group.wait();
  EXPECT_EQ(log, "+0+1+2-2-1-0");
}

TEST(LoopGroup, ACallWaitsForItsTargetsStateEvenIfThatRunsItsLoopWhileItIsMade) {
  std::size_t heard = 0;
  Members group = start_members(2, [&](Member& member) {
    if (member.index == 1) return static_cast<void>(member.loop.poll());
    member.group.call(member.loop, 1, &Member::index,
                      [&](std::future<std::size_t> index) { heard = index.get(); });
    member.group.stop();
  });
  group.wait();
  EXPECT_EQ(heard, 1U);
}

TEST(LoopGroup, AFailedStartThrowsAndLeavesNothing) {
  Loop outside;
  const std::size_t descriptors = open_descriptors();
  std::string log;
  const auto set_up = [&](Member& member) {
    if (member.index == 2) throw std::runtime_error("no disk");
    member.last_words = on_destruction([&] { log += "destroyed "; });
    member.on_shutdown = [](Task) { ADD_FAILURE(); };
    member.group.call(
        outside, 3, [](Member&) { ADD_FAILURE(); },
        [&](std::future<void> result) {
          EXPECT_THROW(result.get(), LoopGroupStopped);
          log += "refused ";
        });
  };
  EXPECT_EQ(message_of<std::runtime_error>([&] { start_members(4, set_up); }), "no disk");
  outside.poll();
  EXPECT_EQ(log, "destroyed destroyed refused refused ");
  EXPECT_EQ(open_descriptors(), descriptors);
}

TEST(LoopGroup, RefusesMisuse) {
  const auto make = [](Loop& loop, Members& group, std::size_t i) {
    return Member{loop, group, i};
  };
  EXPECT_THROW(start_members(0), std::invalid_argument);
  EXPECT_THROW(start_members(1, {}, -1s), std::invalid_argument);
  EXPECT_THROW(const Members manual(1, make, {.loop = {.manual_clock = true}}),
               std::invalid_argument);
  Members group = start_members(2);
  EXPECT_THROW(group.call_and_wait(2, do_nothing), std::out_of_range);
  group.call_and_wait(0, [](Member& member) {
    EXPECT_THROW(member.group.call_and_wait(0, do_nothing), std::logic_error);
    EXPECT_THROW(member.group.call_and_wait(1, do_nothing), std::logic_error);
    EXPECT_THROW(member.group.wait(), std::logic_error);
  });
}

TEST(LoopGroup, ServersShareAnUnusedAddressButNotOneThatIsTaken) {
  const Address address = unused_address("127.0.0.1:0");
  ASSERT_NE(address.port(), 0);
  LoopGroup<Server> group(
      4, [&](Loop& loop, auto&...) { return Server(loop, address, {}, {}, {.reuse_port = true}); });
  EXPECT_EQ(group.call_and_wait(3, &Server::address), address);
  EXPECT_TRUE(contains(message_of<std::system_error>([&] { return unused_address(address); }),
                       "Address already in use"));
}

TEST(LoopGroup, EachKindOfCallerGetsTheResultOrTheException) {
  const auto add = [](Member& member, std::unique_ptr<std::size_t> more) {
    *more += member.index;
    return more;
  };
  const auto fail = [](Member&) { throw std::runtime_error("bad key"); };
  Members group = start_members(2);
  EXPECT_EQ(*group.call_and_wait(1, add, std::make_unique<std::size_t>(2)), 3U);
  EXPECT_THROW(group.call_and_wait(1, fail), std::runtime_error);

  Loop loop;
  std::string log;
  group.call(loop, 1, &Member::index, [&](auto index) { log += std::to_string(index.get()); });
  group.call(loop, 1, fail, [&](std::future<void> result) {
    log += message_of<std::runtime_error>([&] { result.get(); });
  });
  co::run(loop, [&]() -> co::Async<> {
    const auto sum = co_await co::call(group, 1, add, std::make_unique<std::size_t>(4));
    EXPECT_EQ(*sum, 5U);
    EXPECT_THROW(co_await co::call(group, 1, fail), std::runtime_error);
  });
  EXPECT_EQ(log, "1bad key");
  group.stop();
  EXPECT_NO_THROW(group.wait());
}

TEST(LoopGroup, TheManualClockOfACallerStandsStillForACall) {
  Members group = start_members(1);
  Loop loop({.manual_clock = true});
  const TimePoint start = real_time();
  const bool answered = co::run(loop, [&]() -> co::Async<bool> {
    const auto slow = [](Member&) { std::this_thread::sleep_for(5ms); };
    co_return co_await co::within(1ms, co::call(group, 0, slow));
  });
  EXPECT_TRUE(answered || real_time() - start >= 500ms);
}

TEST(LoopGroup, ACancelledCallIsDroppedUnlessItHasBegun) {
  Members group = start_members(1);
  Loop loop;
  static std::atomic<int> step;
  step = 0;
  const auto append = [](Member& member, char letter) {
    member.log += letter;
    ++step;
    while (step < 2) std::this_thread::yield();
  };
  const auto caller = [&](char letter) -> co::Async<> {
    co_await co::call(group, 0, append, letter);
    ADD_FAILURE();
  };
  co::Job begun = co::spawn(loop, caller, 'a');
  co::Job waiting = co::spawn(loop, caller, 'b');
  EXPECT_TRUE(run_until(loop, [] { return step == 1; }));
  begun.cancel();
  waiting.cancel();
  ++step;
  EXPECT_EQ(group.call_and_wait(0, &Member::log), "a");
  loop.poll();
}

TEST(LoopGroup, ACallerThatIsDestroyedDropsDoneOnItsOwnThreadAndTheCallStillRuns) {
  Members group = start_members(1);
  std::promise<void> gone;
  std::thread::id dropped_on;
  {
    Loop loop;
    const auto append = [&](Member& member) {
      gone.get_future().wait();
      member.log = "ran";
    };
    group.call(loop, 0, append, [witness = on_destruction([&] {
                                   dropped_on = std::this_thread::get_id();
                                 })](auto) { ADD_FAILURE(); });
  }
  EXPECT_EQ(dropped_on, std::this_thread::get_id());
  gone.set_value();
  EXPECT_EQ(group.call_and_wait(0, &Member::log), "ran");
}

TEST(LoopGroup, ALoopThatHasFinishedServesCallsUntilAllHave) {
  std::string heard;
  Members group = start_members(2);
  group.call_and_wait(0, [&](Member& member) {
    member.on_shutdown = [&](Task done) {
      member.loop.after(20ms, [&, done = std::move(done)] {
        // The second call is made when nothing but the first one's result keeps the group going.
        member.job = co::spawn(member.loop, [&]() -> co::Async<> {
          for (int i = 0; i < 200; ++i) co_await co::call(member.group, 1, do_nothing);
          heard += "coroutine";
        });
        member.group.call(member.loop, 1, do_nothing, [&](std::future<void> result) {
          result.get();
          heard += "callback ";
        });
        done();
        done();
      });
    };
  });
  group.stop();
  group.stop();
  group.wait();
  EXPECT_EQ(heard, "callback coroutine");
}

TEST(LoopGroup, CoroutinesGetTheirResultsHoweverManyTurnsThatTakes) {
  static constexpr int count = 1000;
  int results = 0;
  Members group = start_members(2);
  group.call_and_wait(0, [&](Member& member) {
    member.job = co::spawn(member.loop, [&]() -> co::Async<> {
      co::Group callers = co_await co::open_group();
      for (int i = 0; i < count; ++i) {
        callers.spawn([&]() -> co::Async<> {
          co_await co::call(member.group, 1, [](Member& other) {
            if ((other.log += 'x').size() == count) other.group.stop();
          });
          ++results;
          for (int spent = 0; spent < 30; ++spent) co_await co::this_loop();
        });
      }
      co_await callers.join();
    });
  });
  group.wait();
  EXPECT_EQ(results, count);
}

TEST(LoopGroup, ASocketThatWasDroppedDeliversItsOutputBeforeTheEnd) {
  const Port port;
  port.listen(1);
  Members group = start_members(1);
  group.call_and_wait(0, [&](Member& member) {
    member.job = co::spawn(member.loop, [&]() -> co::Async<> {
      co::Socket socket = co_await co::connect(port.address());
      co_await socket.write(pattern(16 * megabyte));
      member.group.stop();
    });
  });
  Peer backend(Fd(::accept4(port.fd(), nullptr, nullptr, SOCK_NONBLOCK)));
  std::this_thread::sleep_for(100ms);
  EXPECT_TRUE(backend.read_until([&] { return backend.ended; }));
  EXPECT_EQ(backend.received.size(), 16 * megabyte);
  EXPECT_EQ(backend.error, 0);
}

TEST(LoopGroup, ACallAfterTheEndFailsAndHasNotRun) {
  Members group = start_members(1);
  group.stop();
  group.wait();
  const auto never = [](Member&) { ADD_FAILURE(); };
  EXPECT_THROW(group.call_and_wait(0, never), LoopGroupStopped);
  Loop loop;
  EXPECT_THROW(co::run(loop, [&]() -> co::Async<> { co_await co::call(group, 0, never); }),
               LoopGroupStopped);
}

TEST(LoopGroup, ACoroutineHearsOfALateRefusalEvenIfAnExceptionCutsTheLastTurnShort) {
  bool refused = false;
  Members group = start_members(1);
  group.call_and_wait(0, [&](Member& member) {
    member.on_shutdown = [&](Task done) {
      done();
      member.job = co::spawn(member.loop, [&]() -> co::Async<> {
        // The timer posts its task after the refusal, and before the step that runs them both.
        member.loop.after(0s, [&] { member.loop.post([] { throw std::range_error("late"); }); });
        EXPECT_THROW(co_await co::call(member.group, 0, do_nothing), LoopGroupStopped);
        refused = true;
      });
    };
  });
  group.stop();
  EXPECT_THROW(group.wait(), std::range_error);
  EXPECT_TRUE(refused);
}

TEST(LoopGroup, TheGraceEndsAStateThatNeverFinishesAndCallsThatNeverCease) {
  Members group = start_members(3, {}, 30ms);
  group.call_and_wait(0, [](Member& member) { member.on_shutdown = [](Task) {}; });
  group.call_and_wait(1, keep_calling);
  group.call_and_wait(2, [](Member& member) {
    member.job = co::spawn(member.loop, [&]() -> co::Async<> {
      while (true) co_await co::call(member.group, 2, do_nothing);
    });
  });
  const TimePoint start = real_time();
  group.stop();
  EXPECT_NO_THROW(group.wait());
  EXPECT_GE(real_time() - start, 30ms);
}

TEST(LoopGroup, CallsFromOutsideDoNotKeepItFromEnding) {
  Members group = start_members(1);
  Loop loop;
  int refused = 0;
  std::function<void()> call = [&] {
    const auto slow = [](Member&) { std::this_thread::sleep_for(1ms); };
    group.call(loop, 0, slow, [&](std::future<void> result) {
      const bool ran = message_of<LoopGroupStopped>([&] { result.get(); }) == "nothing was thrown";
      ran ? call() : static_cast<void>(++refused);
    });
  };
  for (int i = 0; i < 50; ++i) call();
  group.stop();
  EXPECT_TRUE(run_until(loop, [&] { return refused == 50; }));
}

TEST(LoopGroup, ASignalALoopsStopAndAnExceptionEachStopItInOrder) {
  const std::vector<std::function<void(Member&)>> causes{
      [](Member& member) {
        member.signal = Signal(member.loop, SIGUSR1, [&] { member.group.stop(); });
        std::raise(SIGUSR1);
      },
      [](Member& member) { member.loop.stop(); },
      [](Member& member) {
        member.loop.post([] { throw std::runtime_error("first"); });
        member.loop.post([] { throw std::runtime_error("second"); });
      }};
  std::string log;
  for (const auto& cause : causes) {
    std::atomic<int> answers = 0;
    Members group = start_members(3, [&](Member& member) {
      member.on_shutdown = [&answers, &loop = member.loop, &group = member.group](Task done) {
        group.call(loop, 1, do_nothing, [&answers](std::future<void> result) {
          result.get();
          ++answers;
        });
        done();
      };
    });
    group.call_and_wait(1, cause);
    log += message_of<std::runtime_error>([&] { group.wait(); }) + "; ";
    EXPECT_EQ(answers, 3);
  }
  EXPECT_EQ(log, "nothing was thrown; nothing was thrown; first; ");
}

TEST(LoopGroup, TheDestructorPrintsAnExceptionThatNobodyWaitedFor) {
  testing::internal::CaptureStderr();
  start_members(1,
                [](Member& member) { member.loop.post([] { throw std::runtime_error("lost"); }); });
  EXPECT_TRUE(contains(testing::internal::GetCapturedStderr(), "a group of loops failed: lost"));
}

TEST(LoopGroup, OneOfItsOwnCallbacksMayDestroyIt) {
  const auto heard = std::make_shared<std::promise<std::size_t>>();
  std::future<std::size_t> result = heard->get_future();
  std::unique_ptr<Members> owner(new Members(start_members(2)));
  Members& group = *owner;
  const std::size_t threads_before = threads();
  Loop loop;
  group.call(
      loop, 0,
      [&owner, heard](Member& member) {
        member.on_shutdown = [&member, heard](Task done) {
          member.group.call(member.loop, 1, &Member::index,
                            [heard](auto index) { heard->set_value(index.get()); });
          done();
        };
        owner.reset();
      },
      [](auto) {});
  EXPECT_EQ(result.get(), 1U);
  EXPECT_TRUE(run_until(loop, [&] { return threads() <= threads_before - 2; }));
}

TEST(LoopGroup, AForkedChildCannotUseItAndDoesItNoHarm) {
  std::unique_ptr<Members> group(new Members(start_members(2)));
  EXPECT_TRUE(passes_in_child([&] {
    EXPECT_TRUE(contains(message_of<std::logic_error>([&] { group->call_and_wait(0, do_nothing); }),
                         "does not survive a fork"));
    EXPECT_THROW(group->wait(), std::logic_error);
    group->stop();
    group.reset();
  }));
  EXPECT_EQ(group->call_and_wait(1, &Member::index), 1U);
}

}  // namespace
}  // namespace test
