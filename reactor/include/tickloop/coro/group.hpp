// Any number of coroutines that cannot outlive the one that started them.
#pragma once

#include <tickloop/coro/async.hpp>
#include <tickloop/coro/job.hpp>

namespace tickloop::co {
namespace detail {

class GroupChild;
class Join;

/// A fiber that has no frames, and never runs. The group's children are its children.
class GroupState final : public Fiber {
 public:
  GroupState() noexcept = default;
  ~GroupState() { close(); }

  /// For `with_group`, which is polled on `awaiting` when a child has failed.
  void open(Fiber& awaiting) noexcept;
  /// For a variable of `owner`, which is interrupted when a child has failed.
  void open(Frame& owner) noexcept;
  /// Cancels the children, the newest first, and refuses more.
  void close() noexcept;

  [[nodiscard]] bool is_open() const noexcept { return open_; }
  [[nodiscard]] const std::exception_ptr& failure() const noexcept { return failure_; }

 private:
  friend GroupChild;
  friend Join;

  void begin() noexcept override {}
  Fiber* on_finished() noexcept override { return nullptr; }
  void on_unwound() noexcept override { open_ = false; }
  [[nodiscard]] const Fiber* joiner() const noexcept override;

  [[nodiscard]] bool has_children() const noexcept { return !children_.empty(); }
  void cancel_children() noexcept;
  /// Returns the fiber to run next, if any.
  Fiber* on_child_ended(const std::exception_ptr& failure) noexcept;
  void wake_joiners() const noexcept;

  Frame* owner_ = nullptr;
  IntrusiveList<Join> joiners_;
  std::exception_ptr failure_;
  bool open_ = false;
};

/// It deletes itself when it ends.
class GroupChild : public OwningFiber {
 public:
  void launch(GroupState& group) noexcept;

 private:
  Fiber* on_finished() noexcept override;
  void on_unwound() noexcept override;

  Errand errand_;
};

class [[nodiscard]] Join final : public Operation<void>, public ListLink<Join> {
 public:
  /// It is in the group's list from the start, since the group may end before its first poll.
  explicit Join(GroupState* group) noexcept : group_(group) {
    if (group_ != nullptr) group_->joiners_.push_back(*this);
  }
  Join(Join&& other) noexcept : Join(other.group_) { other.unlink(); }

  Outcome poll(Fiber& fiber);
  void stop() noexcept { unlink(); }
  [[nodiscard]] bool is_paused() const noexcept { return paused_; }

 private:
  friend GroupState;

  GroupState* group_;  // It is null if the group has ended while another job was waiting for it.
  Fiber* fiber_ = nullptr;
  bool paused_ = false;
};

/// This is no `Operation`, since its result can be nothing but a variable of the coroutine.
struct [[nodiscard]] OpenGroup {
  using tickloop_must_be_awaited = void;
};

template <class Body>
class WithGroup;

}  // namespace detail

/// Owns any number of coroutines, and cancels those that are left when it is destroyed. It is a
/// local variable of a coroutine, made by `open_group`, and neither moves nor copies. Declare it
/// after all that its children use, so that they are destroyed first.
class Group {
 public:
  Group() = delete;  // Write: co::Group group = co_await co::open_group();
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() = default;
  static void* operator new(std::size_t) = delete;

  /// Starts `f(args...)` as a child, from the loop, with copies of both as `co::spawn` makes.
  /// Throws `std::bad_alloc`.
  template <class F, class... Args>
  void spawn(F&& f, Args&&... args) {
    if (!state_.is_open()) return;
    detail::make_spawned<detail::GroupChild>(std::forward<F>(f), std::forward<Args>(args)...)
        ->launch(state_);
  }
  /// Waits until no child is left. Cancelling it leaves them running. In a child, which would wait
  /// for itself, it throws `std::logic_error`.
  auto join() noexcept { return detail::Join(&state_); }

 private:
  template <class Op>
  friend class detail::Awaiter;
  template <class Body>
  friend class detail::WithGroup;

  /// Without an owner it is not open yet.
  explicit Group(detail::Frame* owner) noexcept {
    if (owner != nullptr) state_.open(*owner);
  }

  detail::GroupState state_;
};

namespace detail {

template <>
class Awaiter<OpenGroup> {
 public:
  explicit Awaiter(OpenGroup& /*request*/) noexcept {}

  [[nodiscard]] static bool await_ready() noexcept { return false; }
  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> frame) noexcept {
    owner_ = &frame.promise();
    return false;
  }
  Group await_resume() noexcept { return Group(owner_); }

 private:
  Frame* owner_ = nullptr;
};

template <class Body>
using BodyResult = typename std::invoke_result_t<Body&, Group&>::Result;

/// `Body` is a reference if the program's callable has a name.
template <class Body>
class [[nodiscard]] WithGroup final : public Operation<BodyResult<Body>> {
 public:
  explicit WithGroup(Body&& body) : body_(std::forward<Body>(body)) {}
  WithGroup(WithGroup&& other) noexcept : body_(std::forward<Body>(other.body_)) {}
  ~WithGroup() { stop(); }

  auto poll(Fiber& fiber) {
    if (group_.state_.failure()) std::rethrow_exception(group_.state_.failure());
    if (branch_) return branch_->poll(fiber);
    group_.state_.open(fiber);
    branch_.emplace(std::invoke(body_, group_));
    auto outcome = branch_->poll(fiber);
    // The newest fiber is cancelled first, and that must be the group and not the body.
    group_.state_.open(fiber);
    return outcome;
  }
  void stop() noexcept {
    group_.state_.close();  // The children go first, since they may use the body's variables.
    branch_.reset();
  }
  [[nodiscard]] bool has_taken_effect() const noexcept {
    return group_.state_.failure() || (branch_ && branch_->has_taken_effect());
  }

 private:
  Body body_;
  Group group_{nullptr};
  std::optional<Branch<BodyResult<Body>>> branch_;
};

}  // namespace detail

/// Gives a `Group`, without waiting: `co::Group group = co_await co::open_group();`. A child's
/// exception cancels the other children, and whatever this coroutine is then waiting for, and is
/// thrown from that `co_await`. If it is caught, the group can be used again.
inline auto open_group() noexcept { return detail::OpenGroup(); }

/// Runs the coroutine `body(group)`, and gives its result. The group ends with the body, and
/// cancels the children that are left, so `join` them first if they are to finish. By then the
/// body's variables are gone, which `open_group` avoids. A child's exception cancels the other
/// children and the body, and is thrown from here. Cancelling this cancels them all.
template <class Body>
auto with_group(Body&& body) {
  detail::refuse_unsafe_temporary<Body>();
  return detail::WithGroup<Body>(std::forward<Body>(body));
}

}  // namespace tickloop::co
