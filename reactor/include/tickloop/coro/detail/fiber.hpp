// How coroutines are run.
//
// A *frame* is one call of a coroutine. A *fiber* is a stack of frames, of which only the top one
// can run. A *job* is a tree of fibers: a race, a timeout or a group gives each coroutine in it a
// fiber, as a child of the fiber that awaits it.
//
//     job:  fiber [ session -> relay ]  awaits all(...)
//              |-- fiber [ pump ]       awaits read_some()
//              `-- fiber [ pump ]       awaits write()
//
// 1. A fiber that waits holds the operation that it waits for. Waking it only puts it in the
//    loop's ready queue. When its turn comes the operation is polled, and only a poll can take
//    effect. If the poll gives a result the coroutine resumes at once, so a cancellation cannot
//    come in between.
// 2. No frame resumes another. Each returns to `JobState::drive`, which resumes the next, and
//    frames are destroyed in a loop too. So the depth of the calls never touches the thread's
//    stack. Only a local group's destructor nests, and `Fiber::unwind` limits how deep.
// 3. A job is never destroyed while one of its frames is running or being destroyed. A cancellation
//    from within is noted, and carried out by `drive`.
// 4. A job that has spent its budget still polls each operation, so one that has to wait begins to
//    at its `co_await`, and misses nothing. One that is ready keeps its place in its queue, and
//    takes effect in the next turn. Only coroutines that await nothing at all can go on from there,
//    until they have spent an overdraft too.
#pragma once

#include <coroutine>
#include <cstdint>
#include <exception>
#include <tickloop/coro/detail/frame_cache.hpp>
#include <tickloop/detail/intrusive_list.hpp>
#include <tickloop/loop.hpp>

namespace tickloop::co::detail {

using tickloop::detail::IntrusiveList;
using tickloop::detail::ListLink;

class JobState;
class Fiber;
class GroupState;

/// While one of these lives, objects on this thread are being destroyed because of a cancellation
/// or an exception. A socket that is destroyed then is reset.
class AbnormalExit {
 public:
  explicit AbnormalExit(bool abnormal = true) noexcept
      : former_(std::exchange(under_way, abnormal)) {}
  AbnormalExit(const AbnormalExit&) = delete;
  AbnormalExit& operator=(const AbnormalExit&) = delete;
  ~AbnormalExit() { under_way = former_; }

  static inline constinit thread_local bool under_way = false;

 private:
  bool former_;
};

/// Something that a job may have unfinished business with, which is to say a socket. A job tells
/// only its first duty of each change, so that the cost does not grow with their number. It is
/// never at rest for the others.
class Duty : public ListLink<Duty> {
 public:
  virtual void on_job_resumed() noexcept = 0;
  /// The job is `at_rest` if its only errand is a read of this duty.
  virtual void on_job_suspended(bool at_rest) noexcept = 0;
  /// The duty has left the job's list by then.
  virtual void on_job_ended() noexcept = 0;

 protected:
  ~Duty() = default;
};

/// Marks work that a job has under way: a read that waits, an `all`, a group's child, a connect, an
/// offload, or a wait for a descriptor or a datagram. A sleep, a tick, a signal or a channel is
/// none, as it may only be racing against a read.
class Errand : public ListLink<Errand> {
 public:
  Errand() noexcept = default;
  /// The other must not have begun.
  Errand(Errand&& /*other*/) noexcept {}

  /// `reading` is the duty that it reads, if it does. It ends when it is unlinked or destroyed.
  inline void begin(Fiber& fiber, const Duty* reading = nullptr) noexcept;

 private:
  friend JobState;

  const Duty* reading_ = nullptr;
};

/// Remembers which fiber last did something. When that ends, the mark passes to the fiber that was
/// awaiting it, if there is one.
class FiberMark : public ListLink<FiberMark> {
 public:
  void set(Fiber& fiber) noexcept;
  /// Whether the mark is on no fiber, on `waiting`, or on one that is awaiting or joining that.
  [[nodiscard]] bool is_held_up_by(const Fiber& waiting) const noexcept;

 protected:
  ~FiberMark() = default;

 private:
  friend Fiber;
  /// `is_held_up_by` may have become true.
  virtual void on_changed() noexcept = 0;

  const Fiber* fiber_ = nullptr;
};

/// The part of a coroutine's promise that does not depend on its result.
struct Frame : Cached {
  /// Destroys the frame, and with it this object.
  void destroy() noexcept {
    *owner = nullptr;
    if (handle.done() && !failure) return handle.destroy();
    const AbnormalExit abnormal;
    handle.destroy();
  }

  std::coroutine_handle<> handle;
  Frame** owner = nullptr;  // The pointer that owns this frame.
  Frame* caller = nullptr;
  Fiber* fiber = nullptr;
  std::exception_ptr failure;
};

/// An operation that a frame is suspended on.
class Suspension {
 public:
  /// True if it has finished, with a result or an exception.
  virtual bool try_finish(Fiber& fiber) noexcept = 0;
  /// Cancels the operation, and has its `co_await` throw this.
  virtual void fail(const std::exception_ptr& failure) noexcept = 0;

 protected:
  ~Suspension() = default;
};

class Fiber : private tickloop::detail::ReadyItem, public ListLink<Fiber> {
 public:
  // For operations.

  /// The loop. It exists whenever an operation is polled.
  [[nodiscard]] inline Loop& loop() const noexcept;
  /// Has the fiber's operation polled again. A needless poll does no harm.
  void wake() noexcept;
  void wake_next_turn() noexcept;
  [[nodiscard]] std::uint32_t turn_number() const noexcept;
  /// Stops the loop's current run, and never the next one.
  void end_run() noexcept;
  /// For a poll that could take effect. True if the job has spent its budget, so that it must not.
  /// The poll is then made again in the next turn.
  [[nodiscard]] inline bool must_pause() noexcept;
  /// Whether a child is about to begin. If so the poll must return, and it is then made again.
  [[nodiscard]] inline bool is_starting_child() const noexcept;
  /// Tells the marks on this fiber, and on those that await it, that it has begun to join a group.
  void note_join() const noexcept;
  [[nodiscard]] const JobState& job() const noexcept { return *job_; }
  /// Whether `other` is its parent, or the parent of that, and so on.
  [[nodiscard]] bool is_below(const Fiber& other) const noexcept {
    const Fiber* above = parent_;
    while (above != nullptr && above != &other) above = above->parent_;
    return above != nullptr;
  }
  /// Makes this a duty of the fiber's job.
  inline void take_on(Duty& duty) noexcept;
  /// Whether that is the job's first duty, and it has no errand but perhaps this one.
  [[nodiscard]] inline bool attends_only_to(const Duty& duty, const Errand& errand) const noexcept;

  // For frames that are suspending.

  /// False if the operation has finished at once, so that the frame goes on.
  inline bool suspend_on(Suspension& operation) noexcept;
  inline void call(Frame& callee) noexcept;
  void return_to_caller() noexcept {
    top_ = top_->caller;
    resume_at_once_ = top_ != nullptr;
  }

  /// Destroys the frames of this fiber and of all below it, the innermost first.
  void unwind() noexcept;

 protected:
  Fiber() noexcept = default;
  ~Fiber() = default;

  void attach_to(Fiber& parent) noexcept;
  /// Attaches this fiber, and has it run as soon as the poll that calls this has returned.
  void start_within(Fiber& parent) noexcept;
  void push(Frame& frame) noexcept {
    frame.caller = std::exchange(top_, &frame);
    frame.fiber = this;
  }
  [[nodiscard]] Fiber* parent() const noexcept { return parent_; }

 private:
  friend Errand;
  friend FiberMark;
  friend GroupState;
  friend JobState;

  /// The fiber is about to run and has no frame. This pushes the first, or else it has finished.
  virtual void begin() noexcept = 0;
  /// The last frame has returned. This may delete the fiber. Returns the fiber to poll next, if
  /// any.
  virtual Fiber* on_finished() noexcept = 0;
  /// The fiber has been cancelled, and has no frames left. This may delete it.
  virtual void on_unwound() noexcept {}
  /// For a group: a fiber that is waiting for its children, or null.
  [[nodiscard]] virtual const Fiber* joiner() const noexcept { return nullptr; }

  void on_ready() override;
  void detach() noexcept;
  void destroy_top() noexcept { std::exchange(top_, top_->caller)->destroy(); }
  /// Cancels what `frame` is waiting for, so that it throws `failure` when the fiber next runs.
  void interrupt(Frame& frame, const std::exception_ptr& failure) noexcept;

  JobState* job_ = nullptr;
  Fiber* parent_ = nullptr;
  IntrusiveList<Fiber> children_;  // The newest is first.
  IntrusiveList<FiberMark> marks_;
  Frame* top_ = nullptr;
  Suspension* waiting_for_ = nullptr;
  bool resume_at_once_ = false;  // The top frame has changed, by a call or a return.
  bool starting_ = false;        // The parent is polled again once this fiber first suspends.
  bool is_awaited_ = false;      // It is a part of the operation that its parent waits for.
  bool is_local_group_ = false;  // It is a variable in one of the parent's frames.
};

/// A fiber that owns its first frame, and the function and arguments that make it.
class OwningFiber : public Fiber, public Cached {
 public:
  virtual ~OwningFiber() = default;

 protected:
  /// Calls the function, and moves the frame that it returns into `owner`.
  virtual void make_frame(Frame*& owner) = 0;
  virtual void destroy_arguments() noexcept = 0;

  /// Destroys the frame and then the arguments. Returns the exception that ended it, if one did.
  std::exception_ptr clean_up(bool cancelled) noexcept;

 private:
  void begin() noexcept override;

  Frame* first_ = nullptr;
  std::exception_ptr failure_;
};

/// The root of a tree of fibers.
class JobState : public OwningFiber {
 public:
  /// Has the job begin from the loop. If the loop is being destroyed, it never does.
  void launch(Loop& loop) noexcept;
  /// Cancels the job, and deletes it as soon as that is safe.
  void release() noexcept;
  [[nodiscard]] bool active() const noexcept {
    return !ended_ && !cancelled_ && core_.loop() != nullptr;
  }

 private:
  friend Errand;
  friend Fiber;
  friend GroupState;

  /// The job has returned or thrown. What this throws leaves the loop's `run`.
  virtual void on_ended(const std::exception_ptr& failure) {
    if (failure) std::rethrow_exception(failure);
  }

  Fiber* on_finished() noexcept override;
  void drive(Fiber* fiber);
  void charge_turn() const noexcept;
  void settle() noexcept;
  void report_to_duties() noexcept;
  /// Operations that are always ready must not keep the loop from its other work, so each has a
  /// cost.
  bool may_go_on(int cost) noexcept {
    return (budget_ -= cost) > -overdraft && core_.loop() != nullptr;
  }

  static constexpr int full_budget = 1024;
  static constexpr int overdraft = 3072;
  static constexpr int cost_of_operation = 4;  // A call costs one.

  tickloop::detail::CoreRef core_;
  IntrusiveList<Duty> duties_;
  IntrusiveList<Errand> errands_;
  Fiber* next_ = nullptr;            // A child that is to begin now.
  int budget_ = 0;                   // A cancellation spends it, with the overdraft.
  std::uint8_t closing_groups_ = 0;  // This many are cancelling their children, one within another.
  bool busy_ = false;
  bool ended_ = false;
  bool cancelled_ = false;
};

inline Loop& Fiber::loop() const noexcept { return *job_->core_.loop(); }

inline void Fiber::take_on(Duty& duty) noexcept { job_->duties_.push_back(duty); }

inline bool Fiber::attends_only_to(const Duty& duty, const Errand& errand) const noexcept {
  const Errand* first = job_->errands_.first();
  return job_->duties_.first() == &duty &&
         (first == nullptr || (first == &errand && job_->errands_.after(errand) == nullptr));
}

inline void Errand::begin(Fiber& fiber, const Duty* reading) noexcept {
  reading_ = reading;
  if (!linked()) fiber.job_->errands_.push_back(*this);
}

inline bool Fiber::is_starting_child() const noexcept { return job_->next_ != nullptr; }

inline bool Fiber::must_pause() noexcept {
  if (job_->budget_ > 0) return false;
  wake_next_turn();
  return true;
}

inline bool Fiber::suspend_on(Suspension& operation) noexcept {
  if (!job_->may_go_on(JobState::cost_of_operation)) {
    wake_next_turn();
  } else if (operation.try_finish(*this)) {
    return false;
  }
  waiting_for_ = &operation;
  return true;
}

inline void Fiber::call(Frame& callee) noexcept {
  push(callee);
  resume_at_once_ = job_->may_go_on(1);
  if (!resume_at_once_) wake_next_turn();
}

}  // namespace tickloop::co::detail
