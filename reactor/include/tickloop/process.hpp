// Runs another program, with no shell in between. <tickloop/coro/process.hpp> does the same for a
// coroutine.
//
//   Process sorter(loop, {"sort", "-u"},
//                  {.on_output = [&](Connection&, Input& in) { sorted += in.take_all(); },
//                   .on_exit = [&](ExitStatus status) { fmt::print("{}\n", status); }},
//                  {.input = Stdio::pipe});
//   sorter.input()->send(words);
//   sorter.input()->close();
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <tickloop/loop.hpp>
#include <tickloop/net/connection.hpp>
#include <tickloop/net/input.hpp>
#include <vector>

namespace tickloop {

/// Where one of a child's standard streams leads.
enum class Stdio : std::uint8_t {
  inherit,  ///< Wherever ours does.
  pipe,     ///< To a connection of ours.
  null,     ///< To /dev/null.
};

/// Fill in what you need with designated initialisers. What they refer to need only outlive the
/// call that starts the child.
struct ProcessOptions {
  Stdio input = Stdio::inherit;
  Stdio output = Stdio::inherit;
  Stdio errors = Stdio::inherit;
  /// Sends the errors wherever the output goes, as `2>&1` does, in place of `errors`.
  bool merge_errors = false;
  /// Gives the child a session and a process group of its own. Signals then go to the whole group,
  /// and whatever is left of the session is killed when the child's exit is reported.
  bool own_group = false;
  /// Where it starts, and so where a program with a relative path is found. Empty is ours.
  std::string_view directory{};
  /// Changes to our environment: "NAME=value" sets a variable, and "NAME" removes it.
  std::span<const std::string> environment{};
  /// Makes those changes to an empty environment, and not to ours.
  bool clear_environment = false;
};

/// How a child has ended. Printable with fmt. A plain value: any thread.
struct ExitStatus {
  /// What it exited with or, as in a shell, 128 more than the signal that ended it. It is -1 if
  /// other code has taken the status, as `wait` does.
  int code = -1;
  /// The signal that ended it, or zero.
  int signal = 0;
  /// A piped stream was given up before its end: it failed, or a process that the child had
  /// started still held it a second after the exit.
  bool output_cut = false;

  /// Whether it exited with zero, and its output is whole.
  [[nodiscard]] constexpr bool success() const noexcept { return code == 0 && !output_cut; }
};

/// Such as "exit code 3" or "signal 9". Any thread. Throws `std::bad_alloc`.
[[nodiscard]] std::string to_string(const ExitStatus& status);

/// Any may be left out, and each may make any call, even destroy the process.
struct ProcessHandlers {
  /// These two are `on_data` for the child's standard output and error. A stream that has a handler
  /// is piped, whatever the options say. A line may be 64 MiB long.
  Callback<void(Connection&, Input&)> on_output{};
  Callback<void(Connection&, Input&)> on_errors{};
  /// The child's input has room again, after it was `full`.
  Callback<void(Connection&)> on_drain{};
  /// The last: the child has ended, and all of its output has been delivered.
  Callback<void(ExitStatus)> on_exit{};
};

/// Destroying it or its loop, or calling `exit` in a callback, kills a running child. So does
/// cutting its input short, as `abort` does, since it would take that for the end. Its descendants
/// die with it, daemons aside. Those whose parent has exited, or that we cannot find for lack of
/// /proc or of a free descriptor, are reached only with `own_group`.
///
/// The child is reaped in the background. It begins with no signal blocked or ignored, and with
/// none of the library's descriptors, and it costs us one descriptor, and one for each pipe. In a
/// forked process its streams end, and no handler runs. It moves and does not copy. Loop thread
/// only.
class Process {
 public:
  /// An inert handle, as one is after a move or once its loop is gone.
  Process() noexcept = default;
  /// Starts `command[0]`, which is looked for on our PATH unless it has a slash, with the rest as
  /// its arguments. Throws `std::system_error`, which names the program and the cause, also while
  /// SIGCHLD is ignored; `std::logic_error` on a simulated host; and `std::bad_alloc`.
  [[nodiscard]] Process(Loop& loop, const std::vector<std::string>& command,
                        ProcessHandlers handlers = {}, const ProcessOptions& options = {});

  /// The connection to each of the child's streams, or null if that is not piped or has ended.
  [[nodiscard]] Connection* input() const noexcept;
  [[nodiscard]] Connection* output() const noexcept;
  [[nodiscard]] Connection* errors() const noexcept;

  /// Sends a signal, which never reaches a later process with the same id. SIGKILL also reaches the
  /// child's descendants. False if it was not sent.
  bool signal(int number) noexcept;
  /// The child's id, or zero if the handle is inert.
  [[nodiscard]] int pid() const noexcept;

 private:
  detail::ImplPtr impl_;
};

}  // namespace tickloop

template <>
struct fmt::formatter<tickloop::ExitStatus> : tickloop::detail::TextFormatter {};
