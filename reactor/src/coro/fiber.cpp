// Running and destroying frames, and waking them from other threads. The header has the rules.
#include <tickloop/coro/pending.hpp>

#include "loop/core.hpp"
#include "sys/errors.hpp"

// Only a program that is linked with AddressSanitizer has this.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] void __asan_init();

namespace tickloop::co::detail {

using namespace tickloop::detail;

void Cached::release(void* memory) noexcept {
  ::operator delete(memory);
  // The cache is opened on the first call. Later it is emptied from time to time, or frames of a
  // size that is no longer used could keep it full.
  static constinit thread_local std::uint32_t calls = 0;
  static constinit thread_local bool closed = false;
  // A cache would hide the use of a freed frame from the sanitizer.
  if (calls++ % 1024 != 0 || closed || &__asan_init != nullptr) return;
  static constexpr auto empty = [] {
    for (FreeBlock*& first : cache.first) {
      while (first != nullptr) ::operator delete(std::exchange(first, first->next));
    }
  };
  empty();
  cache.room = std::size_t{256} << 10U;
  static thread_local const Finally at_thread_exit([] {
    empty();
    cache.room = 0;
    closed = true;
  });
}

void Fiber::wake() noexcept {
  if (Core* core = Core::live(job_->core_)) core->schedule(*this);
}

void Fiber::wake_next_turn() noexcept {
  if (Core* core = Core::live(job_->core_)) core->schedule_for_next_turn(*this);
}

std::uint32_t Fiber::turn_number() const noexcept { return job_->core_->turn_number(); }

void Fiber::end_run() noexcept { job_->core_->stop_this_run(); }

void Fiber::on_ready() { job_->drive(this); }

void Fiber::attach_to(Fiber& parent) noexcept {
  job_ = parent.job_;
  parent_ = &parent;
  parent.children_.push_front(*this);
}

void Fiber::start_within(Fiber& parent) noexcept {
  attach_to(parent);
  starting_ = is_awaited_ = true;
  job_->next_ = this;
}

void Fiber::detach() noexcept {
  ReadyItem::unlink();
  ListLink<Fiber>::unlink();
  if (job_->next_ == this) job_->next_ = nullptr;
  while (!marks_.empty()) {
    FiberMark& mark = *marks_.pop_front();
    if (is_awaited_) mark.set(*parent_);
    mark.on_changed();
  }
}

void FiberMark::set(Fiber& fiber) noexcept {
  unlink();
  fiber.marks_.push_back(*this);
  fiber_ = &fiber;
}

bool FiberMark::is_held_up_by(const Fiber& waiting) const noexcept {
  // A child that joins its own group, which it must not, would make this a circle.
  const Fiber* fiber = &waiting;
  for (int steps = 0; steps < 1000 && fiber != nullptr && fiber != fiber_; ++steps) {
    const Fiber* parent = fiber->parent_;
    fiber = fiber->is_awaited_ || parent == nullptr ? parent : parent->joiner();
  }
  return !linked() || fiber == fiber_;
}

void Fiber::note_join() const noexcept {
  for (const Fiber* fiber = this; fiber != nullptr;
       fiber = fiber->is_awaited_ ? fiber->parent_ : nullptr) {
    for (FiberMark& each : fiber->marks_) each.on_changed();
  }
}

void Fiber::unwind() noexcept {
  constexpr int most_nested_groups = 32;
  if (!ListLink<Fiber>::linked() && job_ != this) return;  // It has ended, or never began.
  for (Fiber* fiber = this;;) {
    if (Fiber* child = fiber->children_.first()) {
      // A local group is left to its destructor, which runs in its place among the variables. That
      // takes stack, so groups that are nested very deeply go before the variables.
      if (child->is_local_group_ && job_->closing_groups_ < most_nested_groups) {
        child->detach();
      } else {
        fiber = child;
      }
    } else if (fiber->top_ != nullptr) {
      fiber->destroy_top();
    } else {
      Fiber* parent = fiber->parent_;
      const bool last = fiber == this;
      fiber->detach();
      fiber->on_unwound();
      if (last) return;
      fiber = parent;
    }
  }
}

void Fiber::interrupt(Frame& frame, const std::exception_ptr& failure) noexcept {
  Suspension* operation = std::exchange(waiting_for_, nullptr);
  if (top_ == &frame) return operation->fail(failure);
  while (top_ != &frame) destroy_top();
  frame.failure = failure;
}

void WaitQueue::wake_first_and_next() noexcept {
  if (asleep_ != places_.first()) wake_first();
  if (asleep_ != nullptr) std::exchange(asleep_, places_.after(*asleep_))->fiber_->wake();
}

void OwningFiber::begin() noexcept {
  try {
    make_frame(first_);
    push(*first_);
  } catch (...) {
    failure_ = std::current_exception();
  }
}

std::exception_ptr OwningFiber::clean_up(bool cancelled) noexcept {
  std::exception_ptr failure =
      first_ != nullptr ? first_->failure : std::exchange(failure_, nullptr);
  const AbnormalExit abnormal(cancelled || failure);
  if (first_ != nullptr) first_->destroy();
  destroy_arguments();
  return failure;
}

void JobState::launch(Loop& loop) noexcept {
  job_ = this;
  core_ = CoreRef(Core::of(loop));
  wake();
}

void JobState::drive(Fiber* fiber) {
  busy_ = true;
  budget_ = full_budget;
  if (Duty* duty = duties_.first()) duty->on_job_resumed();
  const Finally done([this] {
    charge_turn();
    settle();
  });
  while (fiber != nullptr && !cancelled_ && core_.loop() != nullptr) {
    if (fiber->top_ == nullptr) fiber->begin();
    if (fiber->top_ != nullptr &&
        (fiber->waiting_for_ == nullptr || fiber->waiting_for_->try_finish(*fiber))) {
      fiber->waiting_for_ = nullptr;
      do {
        fiber->resume_at_once_ = false;
        fiber->top_->handle.resume();
      } while (fiber->resume_at_once_);
    }

    if (fiber->top_ == nullptr) {
      fiber->detach();
      fiber = fiber->on_finished();
    } else if (next_ != nullptr) {
      fiber = std::exchange(next_, nullptr);
    } else {
      fiber = std::exchange(fiber->starting_, false) ? fiber->parent_ : nullptr;
    }
  }
  if (ended_) on_ended(clean_up(false));
}

Fiber* JobState::on_finished() noexcept {
  ended_ = true;
  return nullptr;
}

/// Jobs that wake each other share the turn's budget, in which three operations count as one item.
void JobState::charge_turn() const noexcept {
  constexpr int cost_of_item = 3 * cost_of_operation;
  if (const int spent = full_budget - budget_; spent >= cost_of_item && !cancelled_)
    core_->charge_ready_queue(spent / cost_of_item);
}

void JobState::release() noexcept {
  if (busy_) charge_turn();
  cancelled_ = true;
  budget_ = -overdraft;
  if (!busy_) settle();
}

/// Carries out a release, now that none of the job's frames is running.
void JobState::settle() noexcept {
  busy_ = cancelled_;
  if (cancelled_ && !ended_) {
    unwind();
    clean_up(true);
  }
  report_to_duties();
  if (cancelled_) delete this;
}

void JobState::report_to_duties() noexcept {
  if (cancelled_ || ended_) {
    while (Duty* duty = duties_.pop_front()) duty->on_job_ended();
  } else if (Duty* duty = duties_.first()) {
    const Errand* errand = errands_.first();
    duty->on_job_suspended(errand != nullptr && errand->reading_ == duty &&
                           attends_only_to(*duty, *errand));
  }
}

void PendingBase::publish(const std::shared_ptr<PendingBase>& self) noexcept {
  self->published = true;
  Core::inbox_of(self->mailbox).notify(self);
}

CompleterToken::~CompleterToken() {
  if (const auto pending = state.lock(); pending && !pending->claimed) fail(nullptr);
}

bool CompleterToken::fail(std::exception_ptr failure) const noexcept {
  const auto pending = state.lock();
  if (!pending || !pending->claim()) return false;
  pending->failure = std::move(failure);
  PendingBase::publish(pending);
  return true;
}

}  // namespace tickloop::co::detail
