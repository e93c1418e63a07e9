// A bounded queue of messages between the coroutines of one loop.
#pragma once

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <tickloop/coro/detail/operation.hpp>
#include <tuple>
#include <vector>

namespace tickloop::co {
namespace detail {

/// The messages are in a ring, which grows as far as it is used and then allocates no more.
template <class T>
class ChannelState {
 public:
  explicit ChannelState(std::size_t capacity) : capacity_(capacity) {
    if (capacity == 0) throw std::invalid_argument("a channel needs room for at least one message");
  }

  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] bool full() const noexcept { return size_ == capacity_; }

  void push(T& message) {
    if (size_ == ring_.size()) grow();
    at(size_).emplace(std::move(message));
    ++size_;
    receivers.wake_another();
  }
  std::optional<T> pop() {
    std::optional<T> message = std::move(at(0));
    at(0).reset();
    ++first_;
    --size_;
    senders.wake_another();
    return message;
  }

  WaitQueue senders;
  WaitQueue receivers;
  bool closed = false;

 private:
  std::optional<T>& at(std::size_t offset) noexcept {
    return ring_[(first_ + offset) & (ring_.size() - 1)];
  }
  void grow() {
    std::vector<std::optional<T>> larger(std::max<std::size_t>(2 * size_, 1));
    for (std::size_t i = 0; i < size_; ++i) larger[i].emplace(std::move(*at(i)));
    ring_.swap(larger);
    first_ = 0;
  }

  std::vector<std::optional<T>> ring_;  // Its size is a power of two.
  std::size_t first_ = 0;
  std::size_t size_ = 0;
  std::size_t capacity_;
};

template <class T>
using ChannelPtr = std::shared_ptr<ChannelState<T>>;

template <class T>
class [[nodiscard]] Send final : public QueuedOperation<bool, ChannelPtr<T>> {
 public:
  Send(const ChannelPtr<T>& channel, T&& message)
      : Send::QueuedOperation(channel, channel->senders), message_(std::move(message)) {}

  std::optional<bool> poll(Fiber& fiber) {
    ChannelState<T>& channel = *this->state;
    const bool ready = channel.closed || (!channel.full() && this->place.has_turn());
    if (!ready || this->pauses(fiber)) return this->place.wait(fiber);
    if (channel.closed) return false;
    channel.push(message_);
    return true;
  }

 private:
  T message_;
};

template <class T>
class [[nodiscard]] Receive final : public QueuedOperation<std::optional<T>, ChannelPtr<T>> {
 public:
  explicit Receive(const ChannelPtr<T>& channel) noexcept
      : Receive::QueuedOperation(channel, channel->receivers) {}

  std::optional<std::optional<T>> poll(Fiber& fiber) {
    ChannelState<T>& channel = *this->state;
    const bool ready = channel.empty() ? channel.closed : this->place.has_turn();
    if (!ready || this->pauses(fiber)) return this->place.wait(fiber);
    if (channel.empty()) return std::make_optional<std::optional<T>>();
    return std::make_optional(channel.pop());
  }
};

}  // namespace detail

/// Messages arrive in order, and those who wait are served in order. It neither moves nor copies.
/// Destroying it closes it. To reach a coroutine from another thread, use `Pending` or
/// `Loop::post`.
template <class T>
class Channel {
 public:
  /// Holds up to `capacity` messages. Throws `std::invalid_argument` if that is zero.
  explicit Channel(std::size_t capacity)
      : state_(std::make_shared<detail::ChannelState<T>>(capacity)) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() { close(); }

  /// Waits for room, and gives true once the message is in, or false if the channel is closed. If
  /// it is cancelled, the message is destroyed unsent.
  auto send(const T& message) { return emplace(message); }
  auto send(T&& message) { return send_temporary(std::move(message)); }
  template <class Given>
  requires detail::is_unsafe_temporary<Given>
  auto send(Given&& message) { return send_temporary(std::forward<Given>(message)); }
  /// The same for a message that it makes from the arguments.
  template <class... Args>
  auto emplace(Args&&... args) {
    if constexpr (std::is_constructible_v<T, Args...>) {
      return detail::Send<T>(
          state_, std::make_from_tuple<T>(std::forward_as_tuple(std::forward<Args>(args)...)));
    } else {
      return detail::Send<T>(state_, T{std::forward<Args>(args)...});  // clang 14 needs the braces.
    }
  }
  /// Sends without waiting, also from a callback. False if the channel is full or closed, or other
  /// senders are waiting, and then the message has not been moved from.
  bool try_send(const T& message) { return try_send(T(message)); }
  bool try_send(T&& message) {
    if (state_->closed || state_->full() || !state_->senders.empty()) return false;
    state_->push(message);
    return true;
  }
  /// Gives a `std::optional` with the next message, or an empty one once the channel is closed and
  /// drained. If it is cancelled, it has taken nothing.
  auto receive() noexcept { return detail::Receive<T>(state_); }
  /// Refuses further messages, those of waiting senders included.
  void close() noexcept {
    state_->closed = true;
    state_->senders.release_all();
    state_->receivers.release_all();
  }

 private:
  template <class Given>
  auto send_temporary(Given&& message) {
    static_assert(!detail::is_unsafe_temporary<Given>,
                  "g++ 12 would destroy this message's members twice: write emplace(a, b) for "
                  "send(Message{a, b}), or give the message a name and write send(message) or "
                  "emplace(std::move(message))");
    return emplace(std::forward<Given>(message));
  }

  detail::ChannelPtr<T> state_;
};

}  // namespace tickloop::co
