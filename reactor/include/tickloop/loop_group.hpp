// Runs a loop on each of several threads, passes calls between them, and stops them together.
//
//   LoopGroup<Shard> shards(4, [](Loop& loop, LoopGroup<Shard>& group, std::size_t index) {
//     return Shard(loop, group, index);
//   });
//   const std::size_t keys = shards.call_and_wait(2, &Shard::size);
//   shards.wait();
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <future>
#include <memory>
#include <system_error>
#include <tickloop/detail/loop_call.hpp>
#include <tickloop/loop.hpp>
#include <tickloop/net/address.hpp>
#include <type_traits>
#include <utility>

namespace tickloop {

/// Fill in what you need with designated initialisers.
struct LoopGroupOptions {
  /// How long each loop has to finish its own work, once the group is asked to stop.
  AnyDuration grace = std::chrono::seconds(5);
  /// For each loop. The clock may not be manual, since nobody could move it.
  LoopOptions loop{};
};

/// The result of a call that came too late, and has not run. Its code is
/// `std::errc::operation_canceled`.
class LoopGroupStopped : public std::system_error {
 public:
  LoopGroupStopped()
      : std::system_error(std::make_error_code(std::errc::operation_canceled),
                          "call to a group of loops that has stopped") {}
};

/// An address for servers to share with `reuse_port`: this one, with a name looked up and port 0
/// turned into a real port. Throws `std::system_error` if anything is listening there, which those
/// servers would not notice if it had `reuse_port` too. It reserves nothing. Any thread.
[[nodiscard]] Address unused_address(const Address& address);

namespace co::detail {
template <class State, class F>
class CallOnLoop;
}  // namespace co::detail

namespace detail {

class LoopThreads;

/// All of a `LoopGroup` that does not depend on its state's type.
class AnyLoopGroup {
 public:
  using Make = Callback<void(Loop&, std::size_t, std::unique_ptr<LoopState>&)>;

  AnyLoopGroup(std::size_t size, const LoopGroupOptions& options);
  /// One that owns nothing.
  explicit AnyLoopGroup(LoopThreads& threads) noexcept : threads_(threads) {}
  AnyLoopGroup(const AnyLoopGroup&) = delete;
  AnyLoopGroup& operator=(const AnyLoopGroup&) = delete;
  ~AnyLoopGroup();

  [[nodiscard]] LoopThreads& threads() const noexcept { return threads_; }
  [[nodiscard]] std::size_t size() const noexcept;
  void start(Make make);
  void send(Loop& from, std::size_t index, const std::shared_ptr<LoopCall>& call);
  void send_and_wait(std::size_t index, const std::shared_ptr<LoopCall>& call);
  void stop() noexcept;
  void wait();

 private:
  std::shared_ptr<LoopThreads> owned_;
  LoopThreads& threads_;
};

}  // namespace detail

/// Loops that each run on a thread of their own, and each have a `State` that only that thread
/// touches. A `State` must have `shutdown(grace, done)`, as a `Server` does, and call `done` once
/// it has finished its own work.
///
/// Every method is for any thread. The group neither moves nor copies. In a forked child, `stop`
/// and the destructor do nothing, and the calls and `wait` throw `std::logic_error`.
template <class State>
class LoopGroup {
 public:
  /// Starts `size` loops. `make(loop, group, index)` returns each one's state, and runs on its
  /// thread, for one after another. The `group` that it is given lasts as long as the states do.
  /// No loop runs, and no call, until all the states exist. Throws what `make` throws,
  /// `std::system_error` if a loop or a thread cannot be made, `std::invalid_argument` for a size
  /// of zero or a bad option, and `std::logic_error` on a simulated host. Nothing is left then.
  template <class Make>
  [[nodiscard]] LoopGroup(std::size_t size, Make make, const LoopGroupOptions& options = {})
      : any_(size, options) {
    static_assert(std::is_invocable_v<Make&, Loop&, LoopGroup&, const std::size_t&>,
                  "the function must take (Loop&, LoopGroup<State>&, std::size_t index)");
    static_assert(
        requires(State & state) { state.shutdown(Duration(), Task()); },
        "the state needs a method shutdown(Duration grace, Task done), which usually passes both "
        "on to its Server");
    using Returned = decltype(std::declval<State&>().shutdown(Duration(), Task()));
    static_assert(
        !requires { typename Returned::tickloop_must_be_awaited; },
        "a coroutine that is used as shutdown would never run: start it with co::spawn");
    // The states get a twin of this object, since one of their callbacks may destroy this one.
    std::unique_ptr<LoopGroup> twin(new LoopGroup(any_.threads()));
    any_.start(
        [make = std::move(make), twin = std::move(twin)](
            Loop& loop, const std::size_t index, std::unique_ptr<detail::LoopState>& made) mutable {
          made = std::make_unique<detail::LoopStateOf<State>>(make, loop, *twin, index);
        });
  }
  /// Stops the group and, unless this is one of its own threads, waits for it. An exception that
  /// `wait` has not thrown is written to standard error.
  ~LoopGroup() = default;

  /// The number of loops.
  [[nodiscard]] std::size_t size() const noexcept { return any_.size(); }

  /// Runs `f(state)` on loop `index`, never inside this call, and in order for each sender. Then
  /// `done` runs on `from`, which is the caller's loop and need not be in the group. It gets a
  /// ready `std::future`, whose `get` gives the result, or throws what `f` threw or
  /// `LoopGroupStopped`. `done` runs exactly once, unless `from` is destroyed first. Throws
  /// `std::out_of_range`, `std::bad_alloc`, and `std::logic_error` if `from` is a simulated host's.
  template <class F, class Done>
  void call(Loop& from, std::size_t index, F f, Done done) {
    using Future = std::future<detail::CallResult<State, F>>;
    static_assert(std::is_invocable_v<Done&, Future>,
                  "done must take a std::future of what the function returns");
    using Returned = std::invoke_result_t<Done&, Future>;
    static_assert(
        !requires { typename Returned::tickloop_must_be_awaited; },
        "a coroutine that is given as done would never run: await co::call instead");
    const auto made = std::make_shared<detail::LoopCallOf<State, F>>(std::move(f));
    made->done = [result = made->future(), done = std::move(done)]() mutable {
      done(std::move(result));
    };
    any_.send(from, index, made);
  }

  /// Runs `f(state, args...)` on loop `index`, and blocks until it can return the result. Throws
  /// what `f` threw, `LoopGroupStopped`, `std::out_of_range` and `std::bad_alloc`. On one of the
  /// group's own threads, where it could deadlock, it throws `std::logic_error`.
  template <class F, class... Args>
  auto call_and_wait(std::size_t index, F&& f, Args&&... args) {
    const auto bound = [&](State& state) -> decltype(auto) {
      return std::invoke(f, state, std::forward<Args>(args)...);
    };
    const auto made = std::make_shared<detail::LoopCallOf<State, decltype(bound)>>(bound);
    auto result = made->future();
    any_.send_and_wait(index, made);
    return result.get();
  }

  /// Asks the group to stop, and returns at once. Each state's `shutdown` is called, and every loop
  /// goes on serving calls until all have finished and no call is in flight. Stopping one of the
  /// loops does the same, and so does an exception that leaves one. Not for a signal handler.
  void stop() noexcept { any_.stop(); }
  /// Blocks until the group has stopped and its states are destroyed. Throws the first exception
  /// that left a loop, and `std::logic_error` on one of the group's own threads.
  void wait() { any_.wait(); }

 private:
  template <class, class>
  friend class co::detail::CallOnLoop;

  explicit LoopGroup(detail::LoopThreads& threads) noexcept : any_(threads) {}

  detail::AnyLoopGroup any_;
};

}  // namespace tickloop
