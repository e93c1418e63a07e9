// Runs a command, passes its output on, and starts it again when it fails or falls silent. Its exit
// status is the last run's, which is 128 more than the signal if one ended it.
#include <unistd.h>

#include <tickloop/coro/process.hpp>
#include <tickloop/coro/signals.hpp>

#include "common/program.hpp"

using namespace tickloop;
using namespace std::chrono_literals;

struct Settings {
  std::vector<std::string> command;
  std::size_t restarts = 3;
  Duration timeout{};
};

/// One run of the command. Destroying it ends the command's whole group.
struct Run {
  co::Process child;
  co::Event heard{};
  int writing = 0;  // While our own reader holds us up, the silence is not the command's.
};

co::Async<std::optional<std::string>> next_bytes(co::Socket& from) {
  try {
    co_return co_await from.read_some();
  } catch (const co::SocketError&) {
    co_return std::nullopt;  // The command has ended, and something that it started would not stop.
  }
}

co::Async<> pass_on(Run& run, co::Socket& from, co::Socket& to) {
  while (const auto bytes = co_await next_bytes(from)) {
    ++run.writing;
    co_await to.write(*bytes);
    --run.writing;
    run.heard.set();
  }
}

co::Async<> end_if_silent(Run& run, Duration timeout, co::Socket& errors) {
  for (bool alive = true; alive; run.heard.reset())
    alive = co_await co::within(timeout, run.heard.wait()) || run.writing > 0;
  if (run.child.signal(SIGKILL))
    errors.send(fmt::format("supervisor: silent for {}\n", example::format_duration(timeout)));
  co_await co::sleep(Duration::max());
}

co::Async<> pass_signals_on(Run& run, co::Signals& signals, bool& stopping) {
  while (const int number = co_await signals.wait()) {
    stopping = true;
    run.child.signal(number);
  }
}

co::Async<int> supervise(const Settings& settings) {
  Loop& loop = co_await co::this_loop();
  co::Socket output = co_await co::adopt(STDOUT_FILENO);
  co::Socket errors = co_await co::adopt(STDERR_FILENO);
  // The command has a group of its own, so a terminal's signals reach it only through us.
  co::Signals signals(loop, SIGTERM, SIGINT, SIGHUP, SIGQUIT);
  const Duration timeout = settings.timeout > 0s ? settings.timeout : Duration::max();
  ExitStatus status;
  Duration delay = 100ms;
  for (std::size_t left = settings.restarts;; --left) {
    const TimePoint began = loop.now();
    bool stopping = false;
    Run run{co::Process(loop, settings.command,
                        {.output = Stdio::pipe, .errors = Stdio::pipe, .own_group = true})};
    co_await co::race(co::all(pass_on(run, run.child.output(), output),
                              pass_on(run, run.child.errors(), errors), run.child.wait()),
                      end_if_silent(run, timeout, errors), pass_signals_on(run, signals, stopping));
    status = co_await run.child.wait();
    if (status.success() || stopping || left == 0) break;

    if (loop.now() - began > 1min) delay = 100ms;
    errors.send(fmt::format("supervisor: {}; starting again in {}\n", status,
                            example::format_duration(delay)));
    if (const auto signal = co_await co::within(delay, signals.wait())) break;
    delay = std::min<Duration>(2 * delay, 30s);
  }
  co_await output.flush();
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

  std::signal(SIGCHLD, SIG_DFL);  // Whoever started us may have ignored it.
  Loop loop;
  return co::run(loop, supervise, settings);
} catch (const std::exception& error) {
  return example::report_failure(error);
}
