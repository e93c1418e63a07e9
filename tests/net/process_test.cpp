// Child processes, from callbacks.
#include <fcntl.h>
#include <sys/resource.h>

#include <deque>
#include <fstream>

#include "support/children.hpp"

namespace test {
namespace {

class Children : public WithChildren {
 protected:
  void TearDown() override {
    child = {};
    WithChildren::TearDown();
  }

  void start(const std::vector<std::string>& command, const ProcessOptions& options = {}) {
    status.reset();
    output = errors = "";
    child = Process(loop, command,
                    {.on_output = [this](Connection&, Input& in) { output += in.take_all(); },
                     .on_errors = [this](Connection&, Input& in) { errors += in.take_all(); },
                     .on_exit = [this](ExitStatus end) { status = end; }},
                    options);
  }
  ExitStatus finish() {
    EXPECT_TRUE(run_until(loop, [this] { return status.has_value(); }));
    return status.value_or(ExitStatus());
  }
  std::string output_of(const std::vector<std::string>& command,
                        const ProcessOptions& options = {}) {
    start(command, options);
    EXPECT_EQ(to_string(finish()), "exit code 0") << errors;
    return output;
  }
  /// The id that the child prints.
  int printed_pid() {
    EXPECT_TRUE(run_until(loop, [this] { return output.ends_with('\n'); }));
    return std::stoi(output);
  }
  std::string failure_of(const std::vector<std::string>& command,
                         const ProcessOptions& options = {}) {
    return message_of<std::system_error>([&] { start(command, options); });
  }

  Process child;
  std::string output;
  std::string errors;
  std::optional<ExitStatus> status;
};

TEST_F(Children, AThousandAtOnceGiveEveryByteAndEveryStatus) {
  rlimit limit{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &limit), 0);
  limit.rlim_cur = limit.rlim_max;
  if (limit.rlim_max < 2100) GTEST_SKIP() << "too few descriptors";
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);
  const std::string data = pattern(megabyte);
  const Fd file = file_with(data);
  const std::string script = fmt::format("cat /proc/{}/fd/{}; exit $0", ::getpid(), int{file});

  std::deque<Process> children;
  std::vector<std::size_t> received(1000);
  int right = 0;
  int ended = 0;
  // No child can end before the loop runs, as its output does not fit in a pipe.
  for (std::size_t& count : received) {
    const int code = static_cast<int>(children.size() % 200);
    children.emplace_back(
        loop, std::vector<std::string>{"sh", "-c", script, std::to_string(code)},
        ProcessHandlers{.on_output =
                            [&](Connection&, Input& in) {
                              if (data.compare(count, in.size(), in.view()) == 0)
                                count += in.size();
                              in.take_all();
                            },
                        .on_exit =
                            [&, code](ExitStatus end) {
                              right +=
                                  count == megabyte && end.code == code && !end.output_cut ? 1 : 0;
                              if (++ended == 1000) loop.stop();
                            }});
  }
  loop.run_for(100s);
  EXPECT_EQ(right, 1000);
  EXPECT_FALSE(has_children());
}

TEST_F(Children, GetTheirArgumentsAsTheyAreAndTheirStreamsApartOrMerged) {
  EXPECT_EQ(output_of({"printf", "[%s]", "a b", "$HOME;*", "", "'\n"}), "[a b][$HOME;*][]['\n]");
  const auto both = sh("echo out >/dev/stdout; echo err >/dev/stderr; cat");
  EXPECT_EQ(output_of(both, {.input = Stdio::null}), "out\n");
  EXPECT_EQ(errors, "err\n");
  EXPECT_EQ(output_of(both, {.input = Stdio::null, .merge_errors = true}), "out\nerr\n");
  EXPECT_EQ(child.input(), nullptr);
}

TEST_F(Children, GetTheDirectoryAndEnvironmentThatWereAskedFor) {
  EXPECT_EQ(output_of({"./sh", "-c", "basename $PWD"}, {.directory = "/bin"}), "bin\n");
  ::setenv("TICKLOOP_A", "ours", 1);
  ::setenv("TICKLOOP_AB", "kept", 1);
  const auto show = sh("echo ${TICKLOOP_A-unset} ${TICKLOOP_AB-unset} ${TICKLOOP_C-unset}");
  const std::vector<std::string> changes{"TICKLOOP_A", "TICKLOOP_C=1", "TICKLOOP_C=x=y"};
  EXPECT_EQ(output_of(show), "ours kept unset\n");
  EXPECT_EQ(output_of(show, {.environment = changes}), "unset kept x=y\n");
  EXPECT_EQ(output_of({"env"}, {.environment = changes, .clear_environment = true}),
            "TICKLOOP_C=x=y\n");
}

TEST_F(Children, BeginWithNoSignalBlockedOrIgnoredAndNoDescriptorOfOurs) {
  EXPECT_TRUE(passes_in_child([&] {
    std::signal(SIGPIPE, SIG_IGN);
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGALRM);
    ::sigprocmask(SIG_SETMASK, &blocked, nullptr);
    EXPECT_EQ(output_of({"grep", "-cE", "^Sig(Blk|Ign):.*0{7}$", "/proc/self/status"}), "2\n");
    const std::string before = output_of({"ls", "/proc/self/fd"});
    const Process other(loop, {"cat"}, {}, {.input = Stdio::pipe, .output = Stdio::pipe});
    EXPECT_EQ(output_of({"ls", "/proc/self/fd"}), before);
  }));
}

TEST_F(Children, HaveTheRightStreamsEvenIfOursAreClosed) {
  EXPECT_TRUE(passes_in_child([&] {
    for (const int fd : {0, 1, 2}) ::close(fd);
    start(sh("cat; echo err >&2"), {.input = Stdio::pipe});
    child.input()->send("in");
    child.input()->close();
    EXPECT_TRUE(finish().success());
    EXPECT_EQ(output + errors, "inerr\n");
  }));
}

TEST_F(Children, OneThatCannotStartIsAnErrorThatNamesItAndTheCause) {
  EXPECT_EQ(failure_of({"no-such-program"}),
            "start \"no-such-program\": No such file or directory");
  EXPECT_EQ(failure_of({"/"}), "start \"/\": Permission denied");
  EXPECT_EQ(failure_of({"ls"}, {.directory = "/no/such"}),
            "start \"ls\": directory /no/such: No such file or directory");
  EXPECT_TRUE(contains(failure_of({"ls -l"}), "no shell"));
  EXPECT_TRUE(contains(failure_of({}), "empty"));
  EXPECT_TRUE(contains(failure_of({"echo", std::string("a\0b", 3)}), "NUL"));
  EXPECT_TRUE(contains(failure_of({"echo", std::string(megabyte, 'x')}), "too long"));
  const std::string path = testing::TempDir() + fmt::format("tickloop-script-{}", ::getpid());
  for (const auto& [text, cause] :
       {std::pair{"echo hi\n", "#! line"}, {"#!/bin/sh\r\n", "interpreter"}}) {
    std::ofstream(path) << text;
    ::chmod(path.c_str(), 0700);
    EXPECT_TRUE(contains(failure_of({path}), cause));
  }
  ::unlink(path.c_str());
  EXPECT_TRUE(passes_in_child([&] {
    std::signal(SIGCHLD, SIG_IGN);
    EXPECT_TRUE(contains(failure_of({"true"}), "SIGCHLD"));
  }));
}

TEST_F(Children, TheStatusSaysHowOneEndedAndNoLaterSignalIsSent) {
  start({"sleep", "60"});
  EXPECT_TRUE(child.signal(SIGTERM));
  EXPECT_EQ(finish().code, 128 + SIGTERM);
  EXPECT_EQ(fmt::format("{}", *status), "signal 15");
  EXPECT_FALSE(child.signal(SIGTERM));

  start({"true"});
  ::waitpid(child.pid(), nullptr, 0);
  EXPECT_FALSE(finish().success());
  EXPECT_EQ(to_string(*status), "an unknown status");
}

TEST_F(Children, TheExitComesAfterOutputThatWasPaused) {
  start({"echo", "last words"});
  child.output()->pause();
  ASSERT_TRUE(run_until(loop, [] { return !has_children(); }));
  loop.run_for(20ms);
  EXPECT_FALSE(status);
  child.output()->resume();
  EXPECT_EQ(to_string(finish()), "exit code 0");
  EXPECT_EQ(output, "last words\n");
}

TEST_F(Children, OneThatStopsReadingRaisesNoSignalAndIsLeftToFinish) {
  start(sh("exec <&-; sleep 0.1; echo done"), {.input = Stdio::pipe});
  child.input()->send(pattern(megabyte));
  EXPECT_TRUE(finish().success());
  EXPECT_EQ(output, "done\n");
}

TEST_F(Children, OneWhoseInputIsCutNeverSeesItsEnd) {
  for (const int way : {0, 1, 2}) {
    Pipe witness;
    ::fcntl(witness.in, F_SETFD, 0);
    std::optional<Loop> own(std::in_place);
    Process saver(
        *own,
        sh(fmt::format("while read -r x; do :; done; echo saved >/dev/fd/{}", int{witness.in})), {},
        {.input = Stdio::pipe});
    witness.in.close();
    own->run_for(20ms);
    if (way == 0) saver.input()->abort();
    if (way == 1) saver = {};
    way == 2 ? own.reset() : static_cast<void>(own->poll());
    char byte = 0;
    EXPECT_EQ(::read(witness.out, &byte, 1), 0) << way;
  }
}

TEST_F(Children, AnInputThatFailsIsReportedAndOneThatNobodyReadsEndsWithTheChild) {
  std::string reported;
  loop.on_error([&](const std::system_error& error) { reported = error.what(); });
  start({"cat"}, {.input = Stdio::pipe});
  child.input()->send_file(file_with(""), 0, 10);
  EXPECT_EQ(finish().signal, SIGKILL);
  EXPECT_TRUE(contains(reported, "the input of \"cat\""));

  start(sh("exec 3<&0; sleep 20 <&3 >/dev/null 2>&1 & echo $!"), {.input = Stdio::pipe});
  child.input()->send(pattern(megabyte));
  child.input()->close();
  const int holder = printed_pid();
  EXPECT_TRUE(run_until(loop, [&] { return child.input() == nullptr; }));
  EXPECT_TRUE(is_running(holder));
  ::kill(holder, SIGKILL);
}

TEST_F(Children, AGrandchildThatHoldsThePipeDelaysTheExitOnlyBriefly) {
  const TimePoint began = real_time();
  start(sh("sleep 20 & echo $!"));
  const int daemon = printed_pid();
  EXPECT_EQ(to_string(finish()), "exit code 0, with its output cut short");
  EXPECT_GE(real_time() - began, 1s);
  EXPECT_TRUE(is_running(daemon));
  ::kill(daemon, SIGKILL);
}

TEST_F(Children, AGrandchildMayFinishTheOutputButOneThatNeverStopsIsCutAndIsNoSuccess) {
  EXPECT_EQ(output_of(sh("(sleep 0.05; echo late) &")), "late\n");
  start(sh("while echo tick; do sleep 0.05; done 2>/dev/null &"));
  EXPECT_TRUE(finish().output_cut);
  EXPECT_FALSE(status->success());
}

TEST_F(Children, AGroupOfItsOwnIsSignalledAndEndsTogether) {
  for (const int way : {0, 1, 2}) {
    start(sh("sleep 20 >/dev/null 2>&1 & echo $!; cat"), {.input = Stdio::pipe, .own_group = true});
    const int grandchild = printed_pid();
    EXPECT_EQ(::getpgid(grandchild), child.pid());
    if (way == 0) child.signal(SIGTERM);
    if (way == 1) child.input()->close();
    if (way == 2) child = {};
    const TimePoint began = real_time();
    EXPECT_TRUE(run_until(loop, [&] { return !is_running(grandchild); }));
    EXPECT_LT(real_time() - began, 10s);
  }
}

TEST_F(Children, AKillReachesAllThatItHasStarted) {
  if (::access("/proc/thread-self/children", R_OK) != 0) GTEST_SKIP() << "/proc lists no children";
  for (const int way : {0, 1, 2, 3}) {
    // `timeout` makes a process group of its own.
    start(sh("cat | timeout 20 sh -c 'sleep 20 & echo $!; wait'; true"),
          {.input = Stdio::pipe, .own_group = way == 3});
    const int descendant = printed_pid();
    ASSERT_TRUE(is_running(descendant));
    if (way == 0) child.signal(SIGKILL);
    if (way == 1) child.input()->abort();
    if (way >= 2) child = {};
    const TimePoint began = real_time();
    EXPECT_TRUE(run_until(loop, [&] { return !is_running(descendant); }));
    EXPECT_LT(real_time() - began, 10s);
  }
}

TEST_F(Children, AnOrphanInAnotherGroupEndsWithASessionOfItsOwn) {
  // `timeout` makes a process group of its own.
  start(sh("(timeout 20 sh -c 'echo $$; exec sleep 20' &); sleep 20"), {.own_group = true});
  const int orphan = printed_pid();
  ASSERT_TRUE(is_running(orphan));
  const TimePoint began = real_time();
  child = {};
  EXPECT_TRUE(run_until(loop, [&] { return !is_running(orphan); }));
  EXPECT_LT(real_time() - began, 10s);
}

TEST_F(Children, NoStageOfAPipelineTakesACutInputForAWholeOne) {
  if (::access("/proc/thread-self/children", R_OK) != 0) GTEST_SKIP() << "/proc lists no children";
  start(sh("cat | (echo 1; cat >/dev/null; echo whole); true"), {.input = Stdio::pipe});
  printed_pid();
  output.clear();
  child.input()->abort();
  EXPECT_EQ(finish().signal, SIGKILL);
  EXPECT_EQ(output, "");
}

TEST_F(Children, AKillSparesADaemon) {
  start(sh("setsid sh -c 'echo $$; exec sleep 20 >/dev/null 2>&1' & wait"));
  const int daemon = printed_pid();
  child.signal(SIGKILL);
  EXPECT_EQ(finish().signal, SIGKILL);
  EXPECT_TRUE(is_running(daemon));
  ::kill(daemon, SIGKILL);
}

TEST_F(Children, AForkedProcessNeitherHarmsOneNorHoldsItsInputOpen) {
  start({"cat"}, {.input = Stdio::pipe});
  child.input()->send("ours");
  const Forked sleeper([] { ::pause(); });
  EXPECT_TRUE(passes_in_child([&] { child = {}; }));
  EXPECT_TRUE(passes_in_child([&] {
    EXPECT_FALSE(child.signal(SIGKILL));
    loop.run_for(20ms);
    EXPECT_EQ(output, "");
    EXPECT_EQ(child.input(), nullptr);
  }));
  child.input()->close();
  EXPECT_TRUE(finish().success());
  EXPECT_EQ(output, "ours");
}

TEST_F(Children, AnExitFromACallbackEndsThem) {
  const Pipe report;
  static_cast<void>(Forked([&] {
                      start({"sleep", "20"});
                      const int pid = child.pid();
                      EXPECT_GT(::write(report.in, &pid, sizeof(pid)), 0);
                      loop.post([] { std::exit(0); });
                      loop.run();
                    }).status());
  int pid = 0;
  ASSERT_GT(::read(report.out, &pid, sizeof(pid)), 0);
  const TimePoint began = real_time();
  EXPECT_TRUE(run_until(loop, [&] { return !is_running(pid); }));
  EXPECT_LT(real_time() - began, 10s);
}

}  // namespace
}  // namespace test
