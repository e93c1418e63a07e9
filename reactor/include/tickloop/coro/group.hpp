// Any number of coroutines that cannot outlive the one that started them.
#pragma once

#include <tickloop/coro/async.hpp>
#include <tickloop/coro/job.hpp>

namespace tickloop::co {
namespace detail {

class GroupChild;

struct GroupState {
  /// Cancels the children, the newest first, and refuses more.
  void close() noexcept;

  // This is the fiber that awaits the group. It is null once the group is closed.
  Fiber* parent = nullptr;
  IntrusiveList<GroupChild> children;
  WaitQueue joiners;
  std::exception_ptr failure;
};

/// It deletes itself when it ends.
class GroupChild : public OwningFiber, public ListLink<GroupChild> {
 public:
  void launch(GroupState& group) noexcept;

 private:
  Fiber* on_finished() noexcept override;
  void on_unwound() noexcept override;

  GroupState* group_ = nullptr;
  Errand errand_;
};

class [[nodiscard]] Join final : public QueuedOperation<void, GroupState*> {
 public:
  explicit Join(GroupState& group) noexcept : QueuedOperation(&group, group.joiners) {}
  Outcome poll(Fiber& fiber) noexcept {
    if (state->children.empty() && !pauses(fiber)) return std::monostate();
    return place.wait(fiber);
  }
};

template <class Body>
class WithGroup;

}  // namespace detail

/// What `with_group` gives to its body. It is valid until `with_group` ends.
class Group {
 public:
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  /// Starts `f(args...)` as a child, from the loop, with copies of both as `co::spawn` makes.
  /// Throws `std::bad_alloc`.
  template <class F, class... Args>
  void spawn(F&& f, Args&&... args) {
    if (state_.parent == nullptr) return;
    detail::make_spawned<detail::GroupChild>(std::forward<F>(f), std::forward<Args>(args)...)
        ->launch(state_);
  }
  /// Waits until no child is left, so a child must not call it. Cancelling it leaves them running.
  auto join() noexcept { return detail::Join(state_); }

 private:
  template <class Body>
  friend class detail::WithGroup;
  Group() noexcept = default;
  ~Group() = default;

  detail::GroupState state_;
};

namespace detail {

template <class Body>
using BodyResult = typename std::invoke_result_t<Body&, Group&>::Result;

/// `Body` is a reference if the program's callable has a name.
template <class Body>
class [[nodiscard]] WithGroup final : public Operation<BodyResult<Body>> {
 public:
  explicit WithGroup(Body&& body) : body_(std::forward<Body>(body)) {}
  WithGroup(WithGroup&& other) noexcept : body_(std::forward<Body>(other.body_)) {}
  ~WithGroup() { group_.state_.close(); }

  auto poll(Fiber& fiber) {
    group_.state_.parent = &fiber;
    if (group_.state_.failure) std::rethrow_exception(group_.state_.failure);
    if (!branch_) branch_.emplace(std::invoke(body_, group_));
    return branch_->poll(fiber);
  }
  void stop() noexcept {
    group_.state_.close();  // The children go first, since they may use the body's variables.
    branch_.reset();
  }
  [[nodiscard]] bool has_taken_effect() const noexcept {
    return group_.state_.failure || (branch_ && branch_->has_taken_effect());
  }

 private:
  Body body_;
  Group group_;
  std::optional<Branch<BodyResult<Body>>> branch_;
};

}  // namespace detail

/// Runs the coroutine `body(group)`, and gives its result. The group ends with the body, and
/// cancels the children that are left, so `join` them first if they are to finish. A child's
/// exception cancels the other children and the body, and is thrown from here. Cancelling this
/// cancels them all.
template <class Body>
auto with_group(Body&& body) {
  detail::refuse_unsafe_temporary<Body>();
  return detail::WithGroup<Body>(std::forward<Body>(body));
}

}  // namespace tickloop::co
