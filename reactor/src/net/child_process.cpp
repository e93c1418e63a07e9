#include "net/child_process.hpp"

#include "sys/child.hpp"

namespace tickloop {
namespace detail {

/// A child and the watch on it. If its handle goes first, the loop owns it until it has died. That
/// needs no memory, since destroying a handle cannot fail.
class Reaper final : public ListLink<Reaper> {
 public:
  struct Orphans final : LoopListener {
    void on_close() noexcept override {
      while (Reaper* reaper = reapers.pop_front()) delete reaper;
    }

    IntrusiveList<Reaper> reapers;
  };

  Reaper(Core& core, const Launch& launch, Task on_exit)
      : orphans_(core.service<Orphans>()),
        on_exit_(std::move(on_exit)),
        child_(launch),
        watcher_(*core.loop(), child_.fd(), Io::read, [this](Io) { on_event(); }) {}

  Child& child() noexcept { return child_; }

  static void kill(std::unique_ptr<Reaper> reaper) noexcept {
    if (reaper->child_.end()) return;
    reaper->child_.signal(SIGKILL);
    IntrusiveList<Reaper>& orphans = reaper->orphans_.reapers;
    orphans.push_back(*reaper.release());
  }

 private:
  void on_event() {
    if (!child_.end()) return;  // A debugger has yet to let it go.
    watcher_ = {};
    linked() ? delete this : on_exit_();
  }

  Orphans& orphans_;
  Task on_exit_;
  Child child_;
  SoleWatcher watcher_;
};

namespace {

/// How long after the child's exit the processes that it started may go on writing to its pipes.
constexpr Duration grace_for_others = std::chrono::seconds(1);

/// A program's name may come from a stranger, and a message is one line.
std::string name_of_program(const std::vector<std::string>& command) {
  std::string name = command.empty() ? "" : command[0].substr(0, 200);
  std::replace_if(
      name.begin(), name.end(), [](unsigned char byte) { return byte < ' '; }, '?');
  return '"' + name + '"';
}

}  // namespace

ChildProcess::ChildProcess(Loop& loop, const std::vector<std::string>& command,
                           ProcessHandlers handlers, std::optional<bool> gather)
    : ConnectionSet(loop, stream_handlers(),
                    {.max_input = std::size_t{64} << 20U, .gather = gather}, false),
      handlers_(std::move(handlers)),
      program_(name_of_program(command)) {}

ChildProcess::~ChildProcess() = default;

Handlers ChildProcess::stream_handlers() {
  return {
      .on_data =
          [this](Connection& connection, Input& bytes) {
            const auto& handler =
                &connection == stream(output) ? handlers_.on_output : handlers_.on_errors;
            handler ? handler(connection, bytes) : static_cast<void>(bytes.take_all());
          },
      .on_drain =
          [this](Connection& connection) {
            if (handlers_.on_drain) handlers_.on_drain(connection);
          },
      .on_close = [this](Connection& connection, CloseReason reason,
                         std::error_code error) { on_stream_closed(connection, reason, error); }};
}

void ChildProcess::start(const std::vector<std::string>& command, ProcessOptions options,
                         const Task& prepare) try {
  if (!has_loop()) throw std::logic_error("a process cannot start once its loop is gone");
  if (core().kernel() != nullptr) throw std::logic_error("a simulated host cannot start a process");
  if (handlers_.on_output) options.output = Stdio::pipe;
  if (handlers_.on_errors) options.errors = Stdio::pipe;
  const Descriptor in = open_stream(input, options.input);
  const Descriptor out = open_stream(output, options.output);
  const Descriptor err =
      open_stream(errors, options.merge_errors ? Stdio::inherit : options.errors);
  if (prepare) prepare();
  expected_ = core().inbox()->expect_mail(std::chrono::steady_clock::now());
  const Launch launch{command,
                      options.directory,
                      options.environment,
                      options.clear_environment,
                      options.own_group,
                      {in.get(), out.get(), options.merge_errors ? STDOUT_FILENO : err.get()}};
  reaper_ = std::make_unique<Reaper>(core(), launch, [this] { on_child_exit(); });
  pid_ = reaper_->child().pid();
} catch (const std::system_error& error) {
  // The exception adds the code's own message again.
  std::string_view detail = error.what();
  detail.remove_suffix(std::min(detail.size(), error.code().message().size() + 2));
  const char* separator = detail.empty() ? "" : ": ";
  throw std::system_error(error.code(), fmt::format("start {}{}{}", program_, separator, detail));
}

/// Returns what the child is to get.
Descriptor ChildProcess::open_stream(Which which, Stdio stdio) {
  if (stdio != Stdio::pipe) return stdio == Stdio::null ? open_null_device() : Descriptor();
  constexpr std::array names{"the input", "the output", "the errors"};
  Descriptor theirs;
  PipeEnd in = which == input ? PipeEnd() : PipeEnd::make(Io::read, theirs);
  PipeEnd out = which == input ? PipeEnd::make(Io::write, theirs) : PipeEnd();
  auto conduit = std::make_unique<Pipes>(core(), std::move(in), std::move(out),
                                         fmt::format("{} of {}", names[which], program_));
  pipes_[which].conduit = conduit.get();
  pipes_[which].stream = &add_stream(std::move(conduit));
  if (which == input) input_fd_ = stream(input)->fd();
  return theirs;
}

bool ChildProcess::signal(int number) const noexcept {
  return reaper_ && reaper_->child().signal(number);
}

/// A forked process that kept its copy of the pipe would keep the child from seeing the end.
void ChildProcess::after_fork(bool in_child) noexcept {
  if (in_child && input_fd_ >= 0) empty_descriptor(input_fd_);
}

/// The stream's descriptor is still open, so the child has not seen an end yet.
void ChildProcess::on_stream_closed(const Connection& connection, CloseReason reason,
                                    std::error_code error) {
  const bool is_input = &connection == stream(input);
  Pipe& pipe = pipes_[is_input ? input : &connection == stream(output) ? output : errors];
  const Pipe closed = std::exchange(pipe, {});
  core().schedule(*this);
  if (is_input) input_fd_ = -1;
  if (is_clean(reason) || (is_input && error == std::errc::broken_pipe)) return;
  if (is_input) signal(SIGKILL);
  output_failed_ = output_failed_ || !is_input;
  // A coroutine gets the failure of an output from its read.
  if (reason == CloseReason::aborted || (on_change && !is_input)) return;
  report(core().errors().describe([&] {
    const std::error_code code = error ? error : make_error_code(std::errc::no_buffer_space);
    return std::system_error(code, fmt::format("{}: {}", closed.conduit->name(), reason));
  }));
}

void ChildProcess::on_child_exit() noexcept {
  const Child::End end = reaper_->child().end().value_or(Child::End());
  exited_ = {end.signal ? 128 + *end.signal : end.code.value_or(-1), end.signal.value_or(0)};
  core().schedule(*this);
}

void ChildProcess::on_ready() {
  const KeepAlive keep_alive(*this);
  if (!exited_) return;
  const auto is_held = [](const Pipe& pipe) {
    return pipe.stream != nullptr && pipe.conduit->is_held_open();
  };
  if (!finished_ && !out_of_time_ && (is_held(pipes_[output]) || is_held(pipes_[errors]))) {
    if (grace_.active()) return;
    try {
      return grace_.start(*core().loop(), grace_for_others, [this] {
        out_of_time_ = true;
        core().schedule(*this);
      });
    } catch (const std::bad_alloc&) {
      return core().schedule_retry(*this);
    }
  }
  if (!finished_) finish();
  finished_->output_cut = finished_->output_cut || output_failed_;
  if (on_change) on_change();
  if (stream(output) != nullptr || stream(errors) != nullptr) return;
  // It is destroyed with its captures once it has run, which it does only once.
  if (const auto on_exit = std::move(handlers_.on_exit)) on_exit(*finished_);
}

void ChildProcess::finish() noexcept {
  grace_.stop();
  expected_.reset();
  finished_ = exited_;
  for (const Pipe& pipe : {pipes_[output], pipes_[errors]}) {
    if (pipe.stream == nullptr || !pipe.conduit->is_held_open()) continue;
    finished_->output_cut = true;
    pipe.conduit->stop_reading();  // All that the child itself wrote is in the pipe by now.
    pipe.stream->settle_later();
  }
  reaper_->child().reap();
  if (Stream* in = stream(input))
    in->queued() > 0 ? in->end_with(CloseReason::error, EPIPE) : in->close();
}

/// The child is killed first, so that it cannot act on an input that has been cut.
void ChildProcess::abandon() noexcept {
  if (reaper_) Reaper::kill(std::move(reaper_));
  ReadyItem::unlink();
  grace_.stop();
  expected_.reset();
  input_fd_ = -1;
  pipes_ = {};
  pid_ = 0;
  ConnectionSet::on_release();
  if (on_change) on_change();
}

}  // namespace detail

using detail::ChildProcess;

namespace {

ChildProcess& child(const detail::ImplPtr& impl) { return static_cast<ChildProcess&>(*impl); }

}  // namespace

Process::Process(Loop& loop, const std::vector<std::string>& command, ProcessHandlers handlers,
                 const ProcessOptions& options)
    : impl_(new ChildProcess(loop, command, std::move(handlers), std::nullopt)) {
  child(impl_).start(command, options);
}

Connection* Process::input() const noexcept {
  return impl_ ? child(impl_).stream(ChildProcess::input) : nullptr;
}

Connection* Process::output() const noexcept {
  return impl_ ? child(impl_).stream(ChildProcess::output) : nullptr;
}

Connection* Process::errors() const noexcept {
  return impl_ ? child(impl_).stream(ChildProcess::errors) : nullptr;
}

bool Process::signal(int number) noexcept { return impl_ && child(impl_).signal(number); }

int Process::pid() const noexcept { return impl_ ? child(impl_).pid() : 0; }

std::string to_string(const ExitStatus& status) {
  const std::string text = status.signal != 0 ? fmt::format("signal {}", status.signal)
                           : status.code >= 0 ? fmt::format("exit code {}", status.code)
                                              : "an unknown status";
  return status.output_cut ? text + ", with its output cut short" : text;
}

}  // namespace tickloop
