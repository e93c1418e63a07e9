// A group goes through these stages, and each thread follows them in `LoopThreads::live`:
//
//   starting   The states are made, one at a time. Calls are held back.
//   serving    The loops run.
//   finishing  The loops still run, while each state shuts down.
//   ended      The loops stop. Once all have, the states are destroyed, one at a time.
//
// `busy_` counts the loops that have not finished and the calls in flight. Nothing is added to it
// once it is zero, and that is the end. So a call that was counted finds both its loops running.
//
// The stage changes under the mutex, and the loops hear of it as a request to stop, which needs no
// memory. None of the program's code is run or destroyed under the mutex.
#include <fmt/format.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <tickloop/detail/time_limit.hpp>
#include <tickloop/loop_group.hpp>
#include <vector>

#include "loop/core.hpp"
#include "sys/bound_socket.hpp"
#include "sys/errors.hpp"
#include "sys/fork.hpp"
#include "sys/thread.hpp"

namespace tickloop {
namespace detail {

/// The calls that one loop has made, and whose results it has not had. The tasks that carry a call
/// own it, and the last of those is dropped only after `on_close`.
class CallsOut final : public LoopListener {
 public:
  IntrusiveList<LoopCall> calls;

 private:
  void on_close() noexcept override {
    while (LoopCall* call = calls.first()) call->take_done();
  }
};

class LoopThreads final : public std::enable_shared_from_this<LoopThreads> {
 public:
  LoopThreads(std::size_t size, const LoopGroupOptions& options)
      : grace_(not_negative(options.grace, "grace")), unfinished_(size), busy_(size) {
    refuse_simulated(Kernel::running());
    if (size == 0) throw std::invalid_argument("a group needs at least one loop");
    if (options.loop.manual_clock)
      throw std::invalid_argument("the loops of a group cannot have a manual clock");
    while (members_.size() < size) members_.emplace_back(*this, members_.size(), options.loop);
  }

  ~LoopThreads() {
    if (failure_ && !failure_thrown_) print(failure_);
  }

  [[nodiscard]] std::size_t size() const noexcept { return members_.size(); }

  void start(AnyLoopGroup::Make make) {
    make_ = std::move(make);
    try {
      for (Member& member : members_) start_thread(member);
    } catch (...) {
      abandon();
      throw;
    }
    const std::lock_guard lock(mutex_);
    for (const Request& request : held_) retry_until_memory_allows([&] { post(request); });
    held_.clear();
    started_ = true;
    enter(stop_asked_ ? Stage::finishing : Stage::serving);
  }

  void send(Loop& from, std::size_t index, const std::shared_ptr<LoopCall>& call) {
    Core& core = Core::of(from);
    refuse_simulated(core.kernel());
    if (core.loop() == nullptr) return;  // The caller is a capture that ~Loop is destroying.
    auto& out = core.service<CallsOut>();
    call->expected = core.inbox()->expect_mail(std::chrono::steady_clock::now());
    Member* caller = is_our_thread() && current->inbox == core.inbox() ? current : nullptr;
    submit({call, index, core.inbox(), caller});
    out.calls.push_back(*call);
  }

  void send_and_wait(std::size_t index, const std::shared_ptr<LoopCall>& call) {
    refuse_simulated(Kernel::running());
    refuse_to_block("call_and_wait");
    std::promise<void> answered;
    const std::future<void> answer = answered.get_future();
    // The promise is moved out first, since we may return the moment that it is set.
    call->done = [&answered] { std::promise<void>(std::move(answered)).set_value(); };
    submit({call, index, nullptr, nullptr});
    answer.wait();
  }

  void stop() noexcept {
    if (fork_.forked()) return;
    const std::lock_guard lock(mutex_);
    stop_asked_ = true;
    if (stage_ == Stage::serving) enter(Stage::finishing);
  }

  void wait() {
    refuse_forked();
    refuse_to_block("wait");
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stage_ == Stage::ended && alive_ == 0; });
    failure_thrown_ = true;
    if (failure_) std::rethrow_exception(failure_);
  }

  /// The owner is being destroyed. Each thread has a share of this object, so in a forked child,
  /// which lacks those threads, nothing is ever destroyed.
  void close() noexcept {
    if (fork_.forked()) return;
    stop();
    for (Member& member : members_) {
      if (member.thread.joinable()) is_our_thread() ? member.thread.detach() : member.thread.join();
    }
  }

 private:
  enum class Stage : std::uint8_t { starting, serving, finishing, ended };

  /// One loop. Other threads use only its inbox and `finished`.
  struct Member final : StepListener {
    Member(LoopThreads& owner, std::size_t position, const LoopOptions& options)
        : group(owner), index(position), loop(std::in_place, options) {}

    /// A call stays in flight until the step is over, so that a coroutine which its result has
    /// woken can make another.
    void count_result() noexcept {
      ++results;
      Core& core = Core::of(*loop);
      core.running() ? core.call_at_step_end(*this) : on_step_end({});
    }
    void flush() noexcept override {}
    void on_step_end(TimePoint /*now*/) noexcept override {
      group.release(std::exchange(results, 0));
    }

    LoopThreads& group;
    const std::size_t index;
    std::optional<Loop> loop;
    const std::shared_ptr<Inbox> inbox = Core::of(*loop).inbox();
    CallsOut& out = Core::of(*loop).service<CallsOut>();
    std::unique_ptr<LoopState> state;
    std::thread thread;
    std::size_t results = 0;
    bool out_of_time = false;
    std::atomic<bool> finished = false;
  };

  struct Request {
    std::shared_ptr<LoopCall> call;
    std::size_t index;
    std::shared_ptr<Inbox> reply_to;  // It is null if the caller is blocked.
    Member* caller;                   // It is null unless the calling loop is one of ours.
  };

  // A thread's life.

  /// These are not quiet threads, since they run the program's callbacks, and may be the only ones
  /// that can take a signal.
  void start_thread(Member& member) {
    std::unique_lock lock(mutex_);
    try {
      member.thread = std::thread([self = shared_from_this(), &member] { self->live(member); });
    } catch (const std::system_error& error) {
      throw std::system_error(
          error.code(), fmt::format("only {} of {} threads could start", member.index, size()));
    }
    changed_.wait(lock, [&] { return alive_ > member.index; });
    if (!failure_) return;
    failure_thrown_ = true;
    std::rethrow_exception(failure_);
  }

  void live(Member& member) {
    current = &member;
    attempt([&] { make_(*member.loop, member.index, member.state); });
    std::unique_lock lock(mutex_);
    ++alive_;
    ++running_;
    changed_.notify_all();
    changed_.wait(lock, [this] { return stage_ != Stage::starting; });
    lock.unlock();

    if (started_) run_loop(member);
    if (fork_.forked()) return;  // A callback has forked, and the child's one loop has stopped.

    lock.lock();
    if (--running_ == 0) changed_.notify_all();
    changed_.wait(lock, [&] { return running_ == 0 && alive_ == member.index + 1; });
    lock.unlock();
    member.state.reset();
    member.loop.reset();
    lock.lock();
    --alive_;
    changed_.notify_all();
    current = nullptr;
  }

  void run_loop(Member& member) {
    Loop& loop = *member.loop;
    const auto run = [&loop] { loop.run(); };
    attempt(run);
    if (fork_.forked()) return;
    stop();  // It may be the program that stopped this loop, or an exception.

    attempt([&] { member.state->shutdown(grace_, [this, &member] { finish(member); }); });
    // The limit starts second, so that a server with the same grace has dealt with its end first.
    TimeLimit limit;
    const auto give_up = [this, &member] {
      member.out_of_time = true;
      finish(member);
    };
    attempt([&] { limit.start(loop, grace_, give_up); });
    if (!limit.active()) give_up();
    while (stage_ != Stage::ended && !fork_.forked()) attempt(run);

    // What has been posted still runs, and that includes the refusals of late calls. A caller that
    // tries again each time must not keep us here for ever.
    for (int runs = 0; runs < 100; ++runs) {
      loop.stop();
      if (attempt(run) && member.out.calls.empty()) break;
    }
    // A connection that was closed or dropped may still be delivering its output. No event says
    // when that is over, so we look between short runs.
    while (limit.active() && Core::of(loop).is_delivering() && !fork_.forked())
      attempt([&loop] { loop.run_for(std::chrono::milliseconds(4)); });
  }

  /// False if the action threw. It keeps the first exception, for `start` or `wait` to throw.
  template <class Action>
  bool attempt(Action action) {
    try {
      action();
      return true;
    } catch (const LoopGroupStopped&) {
      // Background work that meets the end of its own group has not failed.
      if (unfinished_ != 0) keep_failure();
    } catch (...) {
      keep_failure();
    }
    return false;
  }

  void keep_failure() {
    if (fork_.forked()) throw;  // No thread of the child's is waiting to hear of it.
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
  }

  /// The mutex must be held.
  void enter(Stage stage) noexcept {
    stage_ = stage;
    changed_.notify_all();
    if (stage == Stage::serving) return;
    for (const Member& member : members_) member.inbox->request_stop();
  }

  /// Ends a group that could not start. None of its loops has run.
  void abandon() noexcept {
    std::unique_lock lock(mutex_);
    const std::vector<Request> held = std::move(held_);
    busy_ = 0;
    // The threads may go on only once the calls have failed, since a state may be waiting for one.
    lock.unlock();
    for (const Request& request : held) retry_until_memory_allows([&] { refuse(request); });
    lock.lock();
    enter(Stage::ended);
  }

  void finish(Member& member) noexcept {
    if (member.finished.exchange(true)) return;
    --unfinished_;
    release(1);
  }

  // A call's life.

  void submit(Request request) {
    refuse_forked();
    if (request.index >= size()) {
      throw std::out_of_range(
          fmt::format("there is no loop {} in a group of {}", request.index, size()));
    }
    if (!started_ && hold_back(request)) return;
    if (!admit(request.caller)) return refuse(request);
    try {
      post(std::move(request));
    } catch (...) {
      release(1);
      throw;
    }
  }

  bool hold_back(const Request& request) {
    const std::lock_guard lock(mutex_);
    if (started_ || busy_ == 0) return false;
    held_.push_back(request);
    ++busy_;
    return true;
  }

  /// Once every loop has finished, a call may only follow up on those in flight, and only within
  /// the grace. Otherwise a steady stream of them would keep the group from ending.
  bool admit(const Member* caller) noexcept {
    if (unfinished_ == 0 && (caller == nullptr || caller->out_of_time)) return false;
    std::size_t busy = busy_;
    while (busy != 0 && !busy_.compare_exchange_weak(busy, busy + 1)) continue;
    return busy != 0;
  }

  void release(std::size_t count) noexcept {
    if (busy_.fetch_sub(count) != count || fork_.forked()) return;
    const std::lock_guard lock(mutex_);
    enter(Stage::ended);
  }

  void post(Request request) {
    // The group may end, and be destroyed, before this returns.
    const std::shared_ptr<Inbox> inbox = members_[request.index].inbox;
    Task task = [this, request = std::move(request)] {
      if (!request.call->cancelled) request.call->run(*members_[request.index].state);
      retry_until_memory_allows([&] { reply(request, request.caller); });
      // We cannot wait for another loop to take its result, as its thread may be waiting for us.
      if (request.caller == nullptr) release(1);
    };
    inbox->post(task);
  }

  static void refuse(const Request& request) {
    request.call->fail(std::make_exception_ptr(LoopGroupStopped()));
    retry_until_memory_allows([&] { reply(request, nullptr); });
  }

  /// `counter` is the member that counts the call as in flight, if one does.
  static void reply(const Request& request, Member* counter) {
    if (!request.reply_to) return request.call->take_done()();
    Task task = [call = request.call, counter] {
      if (counter != nullptr && call->is_taken_later && call->done) {
        call->on_taken = [counter] { counter->count_result(); };
      } else if (counter != nullptr) {
        counter->count_result();
      }
      if (const Task done = call->take_done()) done();
    };
    request.reply_to->post(task);
  }

  // Misuse.

  [[nodiscard]] bool is_our_thread() const noexcept {
    return current != nullptr && &current->group == this;
  }

  void refuse_to_block(std::string_view call) const {
    if (!is_our_thread()) return;
    throw std::logic_error(fmt::format("{} would block one of the group's own loops", call));
  }

  void refuse_forked() const {
    if (fork_.forked()) throw std::logic_error("a LoopGroup does not survive a fork");
  }

  static void refuse_simulated(const Kernel* kernel) {
    if (kernel == nullptr) return;
    throw std::logic_error("a simulated host has one thread, and cannot use a LoopGroup");
  }

  static void print(const std::exception_ptr& failure) noexcept {
    const auto write = [](const char* cause) {
      retry_until_memory_allows([cause] {
        ErrorLog().report(system_failure(ECANCELED, "a group of loops failed:", cause), {}, nullptr,
                          ErrorLog::Unhandled::print);
      });
    };
    try {
      std::rethrow_exception(failure);
    } catch (const std::exception& error) {
      write(error.what());
    } catch (...) {
      write("an unknown exception");
    }
  }

  static inline thread_local Member* current = nullptr;

  const Duration grace_;
  ForkDetector fork_;
  AnyLoopGroup::Make make_;  // It is kept to the end, since the states may refer to its captures.
  std::deque<Member> members_;
  std::atomic<Stage> stage_ = Stage::starting;
  std::atomic<bool> started_ = false;
  std::atomic<std::size_t> unfinished_;
  std::atomic<std::size_t> busy_;

  std::mutex mutex_;  // It guards the rest.
  std::condition_variable changed_;
  std::vector<Request> held_;
  std::size_t alive_ = 0;    // The threads that have had their turn to make a state, but not to go.
  std::size_t running_ = 0;  // Those of them whose loops may still run.
  std::exception_ptr failure_;
  bool failure_thrown_ = false;
  bool stop_asked_ = false;
};

AnyLoopGroup::AnyLoopGroup(std::size_t size, const LoopGroupOptions& options)
    : owned_(std::make_shared<LoopThreads>(size, options)), threads_(*owned_) {}

AnyLoopGroup::~AnyLoopGroup() {
  if (owned_) owned_->close();
}

std::size_t AnyLoopGroup::size() const noexcept { return threads_.size(); }

void AnyLoopGroup::start(Make make) { threads_.start(std::move(make)); }

void AnyLoopGroup::send(Loop& from, std::size_t index, const std::shared_ptr<LoopCall>& call) {
  threads_.send(from, index, call);
}

void AnyLoopGroup::send_and_wait(std::size_t index, const std::shared_ptr<LoopCall>& call) {
  threads_.send_and_wait(index, call);
}

void AnyLoopGroup::stop() noexcept { threads_.stop(); }

// A callback may destroy the group while we wait.
void AnyLoopGroup::wait() { threads_.shared_from_this()->wait(); }

}  // namespace detail

Address unused_address(const Address& address) {
  return detail::BoundSocket(detail::Kernel::running(), address, SOCK_STREAM, {}).address();
}

}  // namespace tickloop
