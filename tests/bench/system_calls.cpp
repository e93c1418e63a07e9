#include "system_calls.hpp"

#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "bench.hpp"

namespace bench {
namespace {

/// No server has a use for this call, so it can tell the tracer where a turn begins and ends.
constexpr long turn_marker = SYS_getppid;

bool is_epoll_wait(long number) {
#ifdef SYS_epoll_wait
  if (number == SYS_epoll_wait) return true;
#endif
#ifdef SYS_epoll_pwait2
  if (number == SYS_epoll_pwait2) return true;
#endif
  return number == SYS_epoll_pwait;
}

class CallTally {
 public:
  void on_return(long number, std::int64_t result) {
    if (number == turn_marker) {
      if (after_empty_wait_) --total_;
      in_turn_ = !in_turn_;
    } else if (in_turn_) {
      ++total_;
    }
    after_empty_wait_ = in_turn_ && is_epoll_wait(number) && result == 0;
  }
  [[nodiscard]] std::size_t total() const { return total_; }

 private:
  std::size_t total_ = 0;
  bool in_turn_ = false;
  bool after_empty_wait_ = false;
};

[[noreturn]] void run_traced(const std::function<void()>& work) {
  try {
    require(::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0, "this system forbids ptrace");
    std::raise(SIGSTOP);  // This gives the tracer time to set its options.
    work();
    ::_exit(0);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    ::_exit(1);
  }
}

}  // namespace

std::size_t count_system_calls(const std::function<void()>& work) {
  const pid_t child = ::fork();
  require(child >= 0, "cannot fork");
  if (child == 0) run_traced(work);

  CallTally tally;
  long number = -1;
  int status = -1;
  while (::waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
    long signal_to_deliver = 0;
    if (WSTOPSIG(status) == SIGSTOP) {
      ::ptrace(PTRACE_SETOPTIONS, child, nullptr, long{PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL});
    } else if (WSTOPSIG(status) == (SIGTRAP | 0x80)) {
      // The child stops like this twice for each call: on the way in, and on the way out.
      __ptrace_syscall_info call{};
      ::ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof(call), &call);
      if (call.op == PTRACE_SYSCALL_INFO_ENTRY) number = static_cast<long>(call.entry.nr);
      if (call.op == PTRACE_SYSCALL_INFO_EXIT) tally.on_return(number, call.exit.rval);
    } else {
      signal_to_deliver = WSTOPSIG(status);
    }
    ::ptrace(PTRACE_SYSCALL, child, nullptr, signal_to_deliver);
  }
  require(status == 0 && tally.total() > 0, "cannot count system calls");
  return tally.total();
}

void counted_turn(const std::function<void()>& turn) {
  ::syscall(turn_marker);
  turn();
  ::syscall(turn_marker);
}

}  // namespace bench
