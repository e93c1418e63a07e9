// Waiting for several operations or coroutines at once.
#pragma once

#include <tickloop/coro/timing.hpp>
#include <tuple>

namespace tickloop::co {
namespace detail {

template <class T, class... Parts>
class Composition : public Operation<T> {
 public:
  template <class... Ops>
  explicit Composition(std::in_place_t /*tag*/, Ops&&... operations)
      : parts(std::forward<Ops>(operations)...) {}

  void stop() noexcept {
    std::apply([](auto&... part) { (part.stop(), ...); }, parts);
  }
  [[nodiscard]] bool has_taken_effect() const noexcept {
    return any_index([this](auto index) { return std::get<index>(parts).has_taken_effect(); });
  }

 protected:
  /// Calls `visit` with the index of each part, from left to right, until it returns true.
  template <class Visit>
  static bool any_index(Visit visit) {
    return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      return (visit(std::integral_constant<std::size_t, Index>()) || ...);
    }
    (std::index_sequence_for<Parts...>());
  }

  std::tuple<Parts...> parts;
};

/// A sleep in a race is a timeout for the others.
template <class Op>
using Racer = std::conditional_t<std::is_same_v<Op, Sleep>, Limit, Part<Op>>;

template <class... Ops>
class [[nodiscard]] Race final
    : public Composition<std::variant<Value<ResultOf<Ops>>...>, Racer<Ops>...> {
 public:
  using Race::Composition::Composition;

  auto poll(Fiber& fiber) {
    typename Race::Outcome outcome;
    const auto try_part = [&](auto index) {
      auto& part = std::get<index>(this->parts);
      if (is_outrun(part)) return false;
      if (auto result = part.poll(fiber))
        outcome.emplace(std::in_place_index<index>, std::move(*result));
      // A part that is paused will win in the next turn, so those after it must not begin.
      return outcome || fiber.is_starting_child() || (part.is_paused() && fiber.must_pause());
    };
    // A part that has taken effect is asked first, so that one to its left does not do so too.
    const auto try_if_done = [&](auto index) {
      return std::get<index>(this->parts).has_taken_effect() && try_part(index);
    };
    if (!this->any_index(try_if_done)) this->any_index(try_part);
    return outcome;
  }
  [[nodiscard]] bool is_paused() const noexcept {
    return this->any_index([this](auto index) { return std::get<index>(this->parts).is_paused(); });
  }

 private:
  /// Several sleeps can have ended by the time that we are polled, and the earliest must win.
  template <class Each>
  [[nodiscard]] bool is_outrun(const Each& part) const noexcept {
    return this->any_index(
        [&](auto index) { return ends_before(std::get<index>(this->parts), part); });
  }
  static bool ends_before(const Limit& a, const Limit& b) noexcept {
    return a.deadline() && a.deadline() < b.deadline();
  }
  static bool ends_before(const auto& /*a*/, const auto& /*b*/) noexcept { return false; }
};

template <class... Ops>
class [[nodiscard]] All final
    : public Composition<std::tuple<Value<ResultOf<Ops>>...>, Part<Ops>...> {
 public:
  using All::Composition::Composition;

  typename All::Outcome poll(Fiber& fiber) {
    errand_.begin(fiber);
    bool complete = true;
    this->any_index([&](auto index) {
      auto& result = std::get<index>(results_);
      if (result) return false;
      auto& part = std::get<index>(this->parts);
      if (auto outcome = part.poll(fiber)) {
        result.emplace(std::move(*outcome));
        part.stop();
      }
      complete = complete && result;
      return fiber.is_starting_child();
    });
    if (!complete) return std::nullopt;
    return std::apply([](auto&... result) { return typename All::Result(std::move(*result)...); },
                      results_);
  }
  void stop() noexcept {
    errand_.unlink();
    All::Composition::stop();
  }

 private:
  std::tuple<std::optional<Value<ResultOf<Ops>>>...> results_;
  Errand errand_;
};

}  // namespace detail

/// Starts the operations from left to right, and gives a `std::variant` of the first result, whose
/// `index()` says which that was. An exception wins like a result. The others are cancelled before
/// the caller resumes. A sleep among them is a timeout, and so never beats a result that was ready.
/// A void result is `std::monostate`. Cancelling the race cancels them all.
template <class... Ops>
requires(sizeof...(Ops) > 0) auto race(Ops&&... operations) {
  static_assert((detail::check_awaitable<Ops>() && ...));
  return detail::Race<Ops...>(std::in_place, std::forward<Ops>(operations)...);
}

/// Runs the operations side by side, and gives a `std::tuple` of their results. The first exception
/// cancels the rest. If it is cancelled or fails, the results that it had so far are lost.
template <class... Ops>
auto all(Ops&&... operations) {
  static_assert((detail::check_awaitable<Ops>() && ...));
  return detail::All<Ops...>(std::in_place, std::forward<Ops>(operations)...);
}

}  // namespace tickloop::co
