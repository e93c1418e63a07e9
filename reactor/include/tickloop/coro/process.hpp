// A child process for a coroutine.
//
//   co::Process lister(loop, {"ls", "-l"}, {.output = Stdio::pipe});
//   while (auto line = co_await lister.output().read_line()) use(*line);
//   const ExitStatus status = co_await lister.wait();
#pragma once

#include <tickloop/coro.hpp>
#include <tickloop/process.hpp>

namespace tickloop::co {
namespace detail {

class ProcessState;
using ProcessPtr = std::shared_ptr<ProcessState>;

class [[nodiscard]] AwaitExit final : public QueuedOperation<ExitStatus, ProcessPtr> {
 public:
  explicit AwaitExit(const ProcessPtr& process) noexcept;
  Outcome poll(Fiber& fiber);
  void stop() noexcept {
    errand_.unlink();
    place.leave();
  }

 private:
  Errand errand_;
};

}  // namespace detail

/// It keeps the promises of `tickloop::Process`, so destroying it kills the child. Its streams may
/// be used in any order: while a coroutine waits for the child, output that it has left for later
/// is kept for it, up to 64 MiB a stream. It moves and does not copy; an operation on one that has
/// been moved from throws `std::logic_error`.
class Process {
 public:
  /// An inert handle, as one is after a move.
  Process() noexcept = default;
  /// Starts the command, and throws as `tickloop::Process` does. If a session does not catch the
  /// `std::system_error`, it is reported, and ends only that session.
  [[nodiscard]] Process(Loop& loop, const std::vector<std::string>& command,
                        const ProcessOptions& options = {});
  Process(Process&&) noexcept = default;
  /// Takes over the other process, and kills the one that it had.
  Process& operator=(Process&& other) noexcept {
    Process taken(std::move(other));
    std::swap(state_, taken.state_);
    return *this;
  }
  ~Process();

  /// The child's streams. Each throws `std::logic_error` unless its option is `Stdio::pipe`.
  [[nodiscard]] Socket& input() const;
  [[nodiscard]] Socket& output() const;
  [[nodiscard]] Socket& errors() const;

  /// Gives the `ExitStatus`, as often as it is asked, once the child has ended and the rest of its
  /// output can be read. Reads that are waiting finish first. Throws `std::system_error` if the
  /// handle is destroyed meanwhile, and in a forked process. Cancelling it leaves the child
  /// running.
  auto wait() const { return detail::AwaitExit(checked_state()); }

  /// These two are `tickloop::Process`'s.
  bool signal(int number) noexcept;
  [[nodiscard]] int pid() const noexcept;

 private:
  [[nodiscard]] const detail::ProcessPtr& checked_state() const;

  detail::ProcessPtr state_;
};

}  // namespace tickloop::co
