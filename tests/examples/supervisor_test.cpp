// The real supervisor.
#include <sstream>

#include "examples/process.hpp"

namespace test {
namespace {

Process supervise(std::vector<std::string> words, const std::string& script) {
  words.insert(words.begin(), "supervisor");
  words.insert(words.end(), {"--", "sh", "-c", script});
  return Process(std::move(words));
}

TEST(Supervisor, PassesEachArgumentAndEachStreamOnAsItIs) {
  Process words({"supervisor", "--", "printf", "<%s>", "[a,b]", "--help", "", "--", "$HOME x"});
  EXPECT_EQ(words.finish(), 0);
  EXPECT_EQ(words.out.received, "<[a,b]><--help><><--><$HOME x>");
  Process both = supervise({}, "head -c 5000000 /dev/zero; printf err >&2");
  EXPECT_EQ(both.finish(), 0);
  EXPECT_EQ(both.out.received.size(), 5'000'000U);
  EXPECT_EQ(both.err.received, "err");
}

TEST(Supervisor, RestartsWithBackOffAndGivesTheLastStatus) {
  const TimePoint began = real_time();
  Process failing = supervise({"--restarts", "2"}, "echo run; exit 7");
  EXPECT_EQ(failing.finish(), 7);
  EXPECT_EQ(failing.out.received, "run\nrun\nrun\n");
  EXPECT_GE(real_time() - began, 300ms);
  EXPECT_TRUE(contains(failing.err.received, "exit code 7; starting again"));
  EXPECT_EQ(supervise({"--restarts", "0"}, "kill -USR1 $$").finish(), 128 + SIGUSR1);
}

TEST(Supervisor, EndsTheWholeGroupOfASilentCommand) {
  Process silent = supervise({"--restarts", "1", "--timeout", "0.3s"},
                             "trap '' TERM; sleep 60 & echo $!; exec >&- 2>&-; wait");
  EXPECT_EQ(silent.finish(), 128 + SIGKILL);
  EXPECT_TRUE(contains(silent.err.received, "silent for"));
  std::istringstream pids(silent.out.received);
  Loop idle;
  for (int pid = 0; pids >> pid;) EXPECT_TRUE(run_until(idle, [&] { return !is_running(pid); }));
}

TEST(Supervisor, SparesACommandThatSpeaksOrThatOurOwnReaderHoldsUp) {
  Process speaking = supervise({"--timeout", "1s"},
                               "for i in 1 2 3 4 5 6 7 8 9 10 11 12; do echo >&2; sleep 0.1; done");
  Process held_up = supervise({"--timeout", "1s"}, "head -c 5000000 /dev/zero");
  EXPECT_EQ(speaking.finish(), 0);
  std::this_thread::sleep_for(300ms);
  EXPECT_EQ(held_up.finish(), 0);
  EXPECT_EQ(speaking.err.received + held_up.err.received, std::string(12, '\n'));
}

TEST(Supervisor, PassesSigtermOnAndStartsNothingAfterIt) {
  Process running =
      supervise({}, "trap 'echo bye; exit 5' TERM; echo up; while :; do sleep 0.05; done");
  ASSERT_TRUE(running.out.read_until("up\n"));
  EXPECT_EQ(running.finish(SIGTERM), 5);
  EXPECT_EQ(running.out.received, "up\nbye\n");

  Process waiting = supervise({"--restarts", "1000"}, "exit 4");
  ASSERT_TRUE(
      waiting.err.read_until([&] { return std::ranges::count(waiting.err.received, '\n') >= 3; }));
  const int status = waiting.finish(SIGTERM);
  EXPECT_TRUE(status == 4 || status == 128 + SIGTERM) << status;  // A run may just have begun.
}

TEST(Supervisor, SigtermEndsItEvenIfItsReaderIsStuckOrTheCommandIsStopped) {
  Process stuck = supervise({}, "echo up >&2; yes");
  Process stopped = supervise({}, "echo up >&2; kill -STOP $$");
  for (Process* each : {&stuck, &stopped}) {
    ASSERT_TRUE(each->err.read_until("up\n"));
    std::this_thread::sleep_for(100ms);
    each->signal(SIGTERM);
  }
  EXPECT_EQ(stopped.finish(), 128 + SIGTERM);
  EXPECT_TRUE(stuck.err.read_until([&] { return stuck.err.ended; }));
}

TEST(Supervisor, OutlivesAHangUpUnderNohup) {
  Process kept(after_shell("trap '' HUP", {"supervisor", "--", "sh", "-c", "echo up; sleep 0.3"}));
  ASSERT_TRUE(kept.out.read_until("up\n"));
  EXPECT_EQ(kept.finish(SIGHUP), 0);
}

TEST(Supervisor, SaysWhyItCannotStartOrCannotWrite) {
  Process missing({"supervisor", "--", "no-such-program"});
  expect_failure(missing, "start \"no-such-program\": No such file or directory");
  Process none({"supervisor", "--restarts", "1"});
  expect_failure(none, "COMMAND is required");
  Process mistyped({"supervisor", "--restart", "1", "--", "true"});
  expect_failure(mistyped, "--restart");
  Process full(after_shell("exec >/dev/full", {"supervisor", "--", "yes"}));
  expect_failure(full, "standard output");
}

}  // namespace
}  // namespace test
