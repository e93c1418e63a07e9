// Runs a command, passes its output on, and starts it again when it fails or falls silent. Its exit
// status is the last run's, which is 128 more than the signal if one ended it.
#include <unistd.h>

#include <tickloop/coro/process.hpp>

#include "common/program.hpp"

using namespace tickloop;
using namespace std::chrono_literals;

struct Settings {
  std::vector<std::string> command;
  std::size_t restarts = 3;
  Duration timeout{};
  bool under_nohup = false;
};

struct State {
  co::Socket output;
  co::Socket errors;
  co::Process child;
  co::Event stopping;
  co::Event heard;
  int writing = 0;  // While our own reader holds us up, the silence is not the command's.
};

co::Async<> pass_on(State& state, co::Socket& from, co::Socket& to) {
  while (const auto bytes = co_await from.read_some()) {
    ++state.writing;
    co_await to.write(*bytes);
    --state.writing;
    state.heard.set();
  }
}

co::Async<> kill_if_silent(State& state, Duration timeout) {
  for (bool alive = true; alive; state.heard.reset())
    alive = co_await co::within(timeout, state.heard.wait()) || state.writing > 0;
  if (state.child.signal(SIGKILL))
    state.errors.send(
        fmt::format("supervisor: silent for {}\n", example::format_duration(timeout)));
}

co::Async<ExitStatus> run_once(State& state, const Settings& settings) {
  Loop& loop = co_await co::this_loop();
  state.child = co::Process(loop, settings.command,
                            {.output = Stdio::pipe, .errors = Stdio::pipe, .own_group = true});
  co::Group watchdog = co_await co::open_group();
  if (settings.timeout > 0s) watchdog.spawn(kill_if_silent, std::ref(state), settings.timeout);
  co_await co::all(pass_on(state, state.child.output(), state.output),
                   pass_on(state, state.child.errors(), state.errors));
  co_return co_await state.child.wait();
}

/// The command has a group of its own, so a terminal's signals reach it only through us.
co::Async<> pass_signals_on(State& state, co::Signals& signals, bool under_nohup) {
  while (const int number = co_await signals.wait()) {
    if (number == SIGHUP && under_nohup) continue;
    state.stopping.set();
    state.child.signal(number);
    state.child.signal(SIGCONT);
  }
}

/// Once we are told to stop, a reader that is stuck must not keep us.
co::Async<> limit_the_end(State& state) {
  co_await state.stopping.wait();
  co_await state.child.wait();
  co_await co::sleep(2s);
  state.output.abort();
  state.errors.abort();
}

co::Async<int> supervise(const Settings& settings) {
  Loop& loop = co_await co::this_loop();
  State state;
  state.output = co_await co::adopt(STDOUT_FILENO);
  state.errors = co_await co::adopt(STDERR_FILENO);
  co::Signals signals(loop, SIGTERM, SIGINT, SIGHUP, SIGQUIT);
  co::Group helpers = co_await co::open_group();
  helpers.spawn(pass_signals_on, std::ref(state), std::ref(signals), settings.under_nohup);
  helpers.spawn(limit_the_end, std::ref(state));

  ExitStatus status;
  Duration delay = 100ms;
  for (std::size_t left = settings.restarts;; --left) {
    const TimePoint began = loop.now();
    status = co_await run_once(state, settings);
    const bool told_to_stop = co_await co::within(0s, state.stopping.wait());
    const bool again = status.code != 0 && left > 0 && !told_to_stop;
    if (again || status.output_cut)
      state.errors.send(fmt::format("supervisor: {}{}\n", status, again ? "; starting again" : ""));
    if (loop.now() - began > 1min) delay = 100ms;
    if (!again) break;
    if (co_await co::within(delay, state.stopping.wait())) break;
    delay = std::min<Duration>(2 * delay, 30s);
  }
  co_await co::all(state.output.flush(), state.errors.flush());
  co_return status.code;
}

int main(int argc, char** argv) try {
  Settings settings;
  example::Flags flags("Runs a command, and starts it again when it fails or falls silent.");
  flags.add("--restarts", settings.restarts, 0, 1'000'000'000, "How often to start it again");
  flags.add("--timeout", settings.timeout, "Kill it once it has been silent this long; 0 is never");
  flags.add_command("COMMAND", settings.command,
                    "a program and its arguments, after the options and --");
  if (!flags.parse(argc, argv)) return 0;

  settings.under_nohup = std::signal(SIGHUP, SIG_IGN) == SIG_IGN;
  std::signal(SIGCHLD, SIG_DFL);  // Whoever started us may have ignored it.
  Loop loop;
  return co::run(loop, supervise, settings);
} catch (const std::exception& error) {
  return example::report_failure(error);
}
