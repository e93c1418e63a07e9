// The type of every callback in the library.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

namespace tickloop {

namespace detail {
struct CallbackAccess;
}  // namespace detail

template <class Signature>
class Callback;

/// Holds any callable, like `std::function`, but moves and does not copy, so that a lambda may own
/// a `std::unique_ptr`. A trivially copyable callable of up to two pointers needs no allocation.
/// One thread may use it at a time.
template <class... Args>
class Callback<void(Args...)> {
 public:
  /// An empty callback.
  Callback() noexcept = default;
  /// An empty callback.
  Callback(std::nullptr_t) noexcept {}

  /// Takes the callable, whose result is ignored. A null pointer or an empty `std::function` gives
  /// an empty callback. Throws `std::bad_alloc`, or what copying the callable throws.
  template <class Given, class F = std::decay_t<Given>,
            std::enable_if_t<!std::is_same_v<F, Callback> && std::is_invocable_v<F&, Args...>,
                             bool> = true>
  Callback(Given&& callable) {  // NOLINT(bugprone-forwarding-reference-overload): constrained
    using Returned = std::invoke_result_t<F&, Args...>;
    static_assert(
        !requires { typename Returned::tickloop_must_be_awaited; },
        "a coroutine that is used as a callback would never run: start it with co::spawn");
    if (is_null<F>(callable)) return;
    if constexpr (fits<F>) {
      new (storage_.data()) F(std::forward<Given>(callable));
    } else {
      new (storage_.data()) F*(new F(std::forward<Given>(callable)));
    }
    operations_ = &operations_for<F>;
  }

  /// Leaves `other` empty.
  Callback(Callback&& other) noexcept
      : operations_(std::exchange(other.operations_, nullptr)), storage_(other.storage_) {}
  /// Leaves `other` empty. The old callable is destroyed last, once this one is whole again.
  Callback& operator=(Callback&& other) noexcept {
    Callback taken(std::move(other));
    std::swap(operations_, taken.operations_);
    std::swap(storage_, taken.storage_);
    return *this;
  }
  ~Callback() {
    if (operations_ != nullptr && operations_->destroy != nullptr) operations_->destroy(storage_);
  }

  /// Whether it holds a callable. Never throws.
  explicit operator bool() const noexcept { return operations_ != nullptr; }

  /// Calls it. Throws what it throws, or `std::bad_function_call` if it is empty.
  void operator()(Args... args) const {
    if (operations_ == nullptr) throw std::bad_function_call();
    operations_->call(storage_, std::forward<Args>(args)...);
  }

 private:
  friend detail::CallbackAccess;
  using Storage = std::array<std::byte, 2 * sizeof(std::size_t)>;

  struct Operations {
    void (*call)(Storage&, Args...);
    void (*destroy)(Storage&);
  };

  // Whatever is in the storage can be moved by copying its bytes, so a move calls nothing.
  template <class F>
  static constexpr bool fits =
      std::conjunction_v<std::bool_constant<sizeof(F) <= sizeof(Storage)>,
                         std::bool_constant<alignof(F) <= alignof(std::size_t)>,
                         std::is_trivially_copy_constructible<F>,
                         std::is_trivially_destructible<F>>;

  template <class F>
  static bool is_null(const F& callable) noexcept {
    if constexpr (std::is_scalar_v<F>) return !callable;
    if constexpr (requires { callable.operator bool(); }) return !callable;
    return false;
  }

  template <class F>
  static F& target(Storage& storage) noexcept {
    if constexpr (fits<F>) {
      return *std::launder(reinterpret_cast<F*>(storage.data()));
    } else {
      return **std::launder(reinterpret_cast<F**>(storage.data()));
    }
  }

  template <class F>
  static constexpr Operations operations_for{
      [](Storage& storage, Args... args) {
        static_cast<void>(std::invoke(target<F>(storage), std::forward<Args>(args)...));
      },
      fits<F> ? nullptr : +[](Storage& storage) { std::default_delete<F>()(&target<F>(storage)); }};

  const Operations* operations_ = nullptr;
  alignas(std::size_t) mutable Storage storage_{};
};

/// A callback with no arguments.
using Task = Callback<void()>;

}  // namespace tickloop
