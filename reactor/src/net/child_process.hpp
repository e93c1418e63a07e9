// A child process, and the connections to its three streams.
//
//     running --the pidfd is ready--> exited --no pipe has a writer, or a second has passed-->
//     finished, and reaped --the pipes have been read to their ends--> on_exit
#pragma once

#include <tickloop/detail/time_limit.hpp>
#include <tickloop/process.hpp>

#include "net/pipes.hpp"
#include "stream/connection_set.hpp"

namespace tickloop::detail {

class Reaper;

class ChildProcess final : public ConnectionSet, private ReadyItem, private ForkParticipant {
 public:
  /// These are also the streams' numbers in the child.
  enum Which : std::uint8_t { input, output, errors };

  /// Sets the streams up. `gather` is the option of that name for the input.
  ChildProcess(Loop& loop, const std::vector<std::string>& command, ProcessHandlers handlers,
               std::optional<bool> gather);
  ~ChildProcess() override;
  /// Throws what `Process` does. `prepare` comes once the streams exist, and before the child does.
  void start(const std::vector<std::string>& command, ProcessOptions options,
             const Task& prepare = {});

  /// Null if it is not piped, or has ended.
  [[nodiscard]] Stream* stream(Which which) const noexcept { return pipes_[which].stream; }
  bool signal(int number) const noexcept;
  [[nodiscard]] int pid() const noexcept { return pid_; }

  /// It is set once the child has finished.
  [[nodiscard]] const std::optional<ExitStatus>& status() const noexcept { return finished_; }
  /// Whether we have given the child up, and will never know its status.
  [[nodiscard]] bool is_abandoned() const noexcept { return !reaper_; }
  /// This is called when either of those changes. It may run none of the program's code.
  Task on_change;

 private:
  struct Pipe {
    Stream* stream = nullptr;
    Pipes* conduit = nullptr;
  };

  Handlers stream_handlers();
  Descriptor open_stream(Which which, Stdio stdio);
  void on_stream_closed(const Connection& connection, CloseReason reason, std::error_code error);
  void on_child_exit() noexcept;
  void on_ready() override;
  void finish() noexcept;
  void abandon() noexcept;

  void on_stream_ended() noexcept override {}
  void on_release() noexcept override { abandon(); }
  void before_close() noexcept override { abandon(); }
  void on_takeover() override {
    if (fork_.forked()) abandon();
  }
  void on_exit() noexcept override { signal(SIGKILL); }
  void after_fork(bool in_child) noexcept override;

  ProcessHandlers handlers_;
  std::string program_;
  std::array<Pipe, 3> pipes_;
  std::unique_ptr<Reaper> reaper_;
  int pid_ = 0;
  std::optional<ExitStatus> exited_;
  std::optional<ExitStatus> finished_;
  bool output_failed_ = false;
  bool out_of_time_ = false;
  TimeLimit grace_;
  Inbox::Expectation expected_;
  std::atomic<int> input_fd_ = -1;  // Any thread may fork.
  ForkDetector fork_;
  ForkGuard fork_guard_{*this};
};

}  // namespace tickloop::detail
