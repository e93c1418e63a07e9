#include <tickloop/coro/group.hpp>

namespace tickloop::co::detail {

void GroupState::open(Fiber& awaiting) noexcept {
  ListLink<Fiber>::unlink();
  attach_to(awaiting);
  open_ = true;
}

void GroupState::open(Frame& owner) noexcept {
  open(*owner.fiber);
  owner_ = &owner;
  is_local_group_ = true;
}

void GroupState::close() noexcept {
  cancel_children();
  ListLink<Fiber>::unlink();
  wake_joiners();
  while (Join* join = joiners_.pop_front()) join->group_ = nullptr;
}

void GroupState::cancel_children() noexcept {
  open_ = false;
  while (Fiber* child = children_.first()) {
    ++job_->closing_groups_;
    child->unwind();
    --job_->closing_groups_;
  }
}

Fiber* GroupState::on_child_ended(const std::exception_ptr& failure) noexcept {
  if (failure && owner_ == nullptr) {
    failure_ = failure;
  } else if (failure) {
    // The owner runs next, so the exception never waits anywhere that it could be dropped from.
    cancel_children();
    parent_->interrupt(*owner_, failure);
    open_ = true;
  }
  if (!has_children()) wake_joiners();
  return failure ? parent_ : nullptr;
}

void GroupState::wake_joiners() const noexcept {
  for (const Join& join : joiners_) {
    if (join.fiber_ != nullptr) join.fiber_->wake();
  }
}

const Fiber* GroupState::joiner() const noexcept {
  return joiners_.empty() ? nullptr : joiners_.first()->fiber_;
}

void GroupChild::launch(GroupState& group) noexcept {
  attach_to(group);
  errand_.begin(*this);
  wake();
}

Fiber* GroupChild::on_finished() noexcept {
  auto& group = static_cast<GroupState&>(*parent());
  const std::exception_ptr failure = clean_up(false);
  delete this;
  return group.on_child_ended(failure);
}

void GroupChild::on_unwound() noexcept {
  clean_up(true);
  delete this;
}

Join::Outcome Join::poll(Fiber& fiber) {
  const bool ready = group_ == nullptr || !group_->has_children();
  paused_ = ready && fiber.must_pause();
  if (ready && !paused_) return std::monostate();
  if (fiber_ != nullptr) return std::nullopt;
  if (!ready && fiber.is_below(*group_))
    throw std::logic_error("Group::join: a child of the group would wait for itself");
  fiber_ = &fiber;
  fiber.note_join();
  return std::nullopt;
}

}  // namespace tickloop::co::detail
