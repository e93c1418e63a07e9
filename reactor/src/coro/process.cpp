// A coroutine's child process.
#include <tickloop/coro/process.hpp>

#include "coro/socket_state.hpp"
#include "net/child_process.hpp"

namespace tickloop::co {
namespace detail {

/// A child that writes to a full pipe waits, so a coroutine that waits for that child in one way
/// while its output piles up in another would wait for ever. A stream has been left for later if it
/// has no reader, or if its last reader cannot go on until that wait ends. It then reads ahead
/// until its next read.
class ProcessState final : private SocketObserver {
 public:
  using Which = ChildProcess::Which;

  void start(Loop& loop, const std::vector<std::string>& command, const ProcessOptions& options) {
    impl_ = ImplPtr(new ChildProcess(loop, command, {}, true));
    child()->on_change = [this] { waiters.release_all(); };
    child()->start(command, options, [this] {
      for (const Which which : {Which::input, Which::output, Which::errors}) {
        if (child()->stream(which) == nullptr) continue;
        Pipe& pipe = pipes_[which];
        pipe.state = SocketState::attach(*child()->stream(which));
        pipe.state->observer = this;
        pipe.socket = pipe.state->make_socket();
      }
    });
  }
  ~ProcessState() { release(); }

  void release() noexcept {
    impl_.reset();
    for (Pipe& pipe : pipes_) {
      if (pipe.state.get() != nullptr) pipe.state->observer = nullptr;
      pipe.socket = {};
      pipe.state = {};
      pipe.unlink();
    }
  }

  /// Null once the handle is destroyed.
  [[nodiscard]] ChildProcess* child() const noexcept {
    return static_cast<ChildProcess*>(impl_.get());
  }

  Socket& socket(Which which, const char* option) {
    if (pipes_[which].state.get() != nullptr) return pipes_[which].socket;
    throw std::logic_error(
        fmt::format("the child's stream is not piped: set .{} = Stdio::pipe", option));
  }

  [[nodiscard]] bool has_readers() const noexcept {
    return pipes_[Which::output].has_reader() || pipes_[Which::errors].has_reader();
  }

  void on_wait(const Fiber& fiber) noexcept override {
    for (const Pipe* pipe : {&pipes_[Which::output], &pipes_[Which::errors]}) {
      if (pipe->state.get() != nullptr && !pipe->has_reader() && pipe->is_held_up_by(fiber))
        pipe->state->set_reads_ahead(true);
    }
  }

  WaitQueue waiters;

 private:
  /// The mark is on its last reader.
  struct Pipe final : FiberMark {
    [[nodiscard]] bool has_reader() const noexcept {
      return state.get() != nullptr && state->has_reader();
    }
    void on_changed() noexcept override { static_cast<ProcessState*>(state->observer)->wake_all(); }

    SocketRef state;
    Socket socket;
  };

  void on_read(SocketState& socket, Fiber& fiber) noexcept override {
    socket.set_reads_ahead(false);
    for (Pipe& pipe : pipes_) {
      if (pipe.state.get() == &socket) pipe.set(fiber);
    }
  }

  /// Whoever still has to wait calls `on_wait` again.
  void wake_all() noexcept {
    waiters.release_all();
    for (const Pipe& pipe : pipes_) {
      if (pipe.state.get() != nullptr) pipe.state->wake_everyone();
    }
  }

  ImplPtr impl_;
  std::array<Pipe, 3> pipes_;
};

AwaitExit::AwaitExit(const ProcessPtr& process) noexcept
    : QueuedOperation(process, process->waiters) {}

AwaitExit::Outcome AwaitExit::poll(Fiber& fiber) {
  const ChildProcess* child = state->child();
  if (child == nullptr || (!child->status() && child->is_abandoned()))
    throw system_failure(child == nullptr ? ECANCELED : ESTALE, "wait", "for a child process");
  if (!child->status()) {
    state->on_wait(fiber);
  } else if (state->has_readers()) {
    fiber.wake_next_turn();  // No writer is left, so they will not be long.
  } else if (!pauses(fiber)) {
    return child->status();
  }
  errand_.begin(fiber);
  return place.wait(fiber);
}

}  // namespace detail

Process::Process(Loop& loop, const std::vector<std::string>& command, const ProcessOptions& options)
    : state_(std::make_shared<detail::ProcessState>()) {
  try {
    state_->start(loop, command, options);
  } catch (const std::system_error& error) {
    throw detail::StartFailed(error);
  }
}

Process::~Process() {
  if (state_) state_->release();
}

const detail::ProcessPtr& Process::checked_state() const {
  if (!state_) throw std::logic_error("the process is inert: it has been moved from");
  return state_;
}

Socket& Process::input() const {
  return checked_state()->socket(detail::ChildProcess::input, "input");
}

Socket& Process::output() const {
  return checked_state()->socket(detail::ChildProcess::output, "output");
}

Socket& Process::errors() const {
  return checked_state()->socket(detail::ChildProcess::errors, "errors");
}

bool Process::signal(int number) noexcept { return state_ && state_->child()->signal(number); }

int Process::pid() const noexcept { return state_ ? state_->child()->pid() : 0; }

}  // namespace tickloop::co
