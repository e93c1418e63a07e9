// The operations of a coroutine's socket.
#pragma once

#include <span>
#include <string>
#include <tickloop/coro/detail/operation.hpp>
#include <tickloop/net/input.hpp>
#include <tickloop/timer.hpp>

namespace tickloop::co::detail {

class SocketState;

/// What the inline code needs of a socket's state. The count is not atomic.
struct SocketQueues {
  std::size_t references = 0;
  WaitQueue readers;
  WaitQueue writers;
  WaitQueue others;
};

/// A share in a socket's state, which lives as long as the socket, its connection or an operation.
class SocketRef {
 public:
  SocketRef() noexcept = default;
  explicit SocketRef(SocketQueues& state) noexcept : state_(&state) { ++state.references; }
  SocketRef(SocketRef&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}
  SocketRef& operator=(SocketRef other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~SocketRef() {
    if (state_ != nullptr && --state_->references == 0) destroy();
  }

  [[nodiscard]] SocketQueues* get() const noexcept { return state_; }
  SocketState* operator->() const noexcept;

 private:
  void destroy() noexcept;

  SocketQueues* state_ = nullptr;
};

/// Something that takes a message from the input.
class InputParser {
 public:
  /// True once it has a message.
  virtual bool parse(Input& input) = 0;

  /// It is known to make nothing of an empty input, so it need not be shown one. That saves a read
  /// that must wait 85 instructions.
  bool needs_bytes = false;

 protected:
  ~InputParser() = default;
};

/// True if the parser has a message, or the input has ended cleanly. Otherwise it waits, or throws.
bool poll_read(const SocketRef& socket, InputParser& parser, Place& place, Errand& errand,
               Fiber& fiber);
/// The input that a read would be shown now.
std::string_view waiting_input(const SocketRef& socket) noexcept;

template <class T>
class ReadOperation : public QueuedOperation<T, SocketRef>, protected InputParser {
 public:
  void stop() noexcept {
    errand_.unlink();
    this->place.leave();
  }

 protected:
  explicit ReadOperation(SocketQueues& socket) noexcept
      : ReadOperation::QueuedOperation(SocketRef(socket), socket.readers) {}

  bool try_read(Fiber& fiber) {
    if (!fiber.must_pause()) return poll_read(this->state, *this, this->place, errand_, fiber);
    this->paused = this->place.has_turn() && surely_ends(waiting_input(this->state));
    this->place.wait(fiber);
    return false;
  }
  /// Whether this input is known to hold a message, without asking a parser of the program's.
  [[nodiscard]] virtual bool surely_ends(std::string_view input) const noexcept = 0;

 private:
  Errand errand_;
};

template <class Parser>
using Parsed = std::invoke_result_t<Parser&, Input&>;

/// `Parser` is a reference if the program's callable has a name.
template <class Parser>
class [[nodiscard]] Read final : public ReadOperation<Parsed<Parser>> {
 public:
  Read(SocketQueues& socket, Parser&& parser)
      : Read::ReadOperation(socket), parser_(std::forward<Parser>(parser)) {
    if constexpr (requires { parser_.tickloop_finds_message(""); })
      this->needs_bytes = !parser_.tickloop_finds_message("");
  }

  std::optional<Parsed<Parser>> poll(Fiber& fiber) {
    std::optional<Parsed<Parser>> outcome(std::in_place);
    message_ = &*outcome;
    if (!this->try_read(fiber)) outcome.reset();
    return outcome;
  }

 private:
  bool parse(Input& input) override {
    auto message = parser_(input);
    if (message) message_->emplace(std::move(*message));
    return message.has_value();
  }
  [[nodiscard]] bool surely_ends(std::string_view input) const noexcept override {
    if constexpr (requires { parser_.tickloop_finds_message(input); })
      return parser_.tickloop_finds_message(input);
    return false;
  }

  Parser parser_;
  Parsed<Parser>* message_ = nullptr;
};

struct TakeSome {
  std::optional<std::string> operator()(Input& input) const {
    return input.empty() ? std::nullopt : std::optional<std::string>(input.take_all());
  }
  static bool tickloop_finds_message(std::string_view input) noexcept { return !input.empty(); }
};

struct TakeCount {
  std::optional<std::string> operator()(Input& input) const {
    return std::optional<std::string>(input.take(count));
  }
  [[nodiscard]] bool tickloop_finds_message(std::string_view input) const noexcept {
    return input.size() >= count;
  }

  std::size_t count;
};

struct TakeLine {
  std::optional<std::string> operator()(Input& input) const {
    return std::optional<std::string>(input.take_line());
  }
  static bool tickloop_finds_message(std::string_view input) noexcept {
    return input.find('\n') != std::string_view::npos;
  }
};

struct TakeUntil {
  std::optional<std::string> operator()(Input& input) const {
    return std::optional<std::string>(input.take_until(delimiter));
  }
  [[nodiscard]] bool tickloop_finds_message(std::string_view input) const noexcept {
    return Input(input).take_until(delimiter).has_value();
  }

  std::string_view delimiter;
};

class [[nodiscard]] ReadInto final : public ReadOperation<std::size_t> {
 public:
  ReadInto(SocketQueues& socket, std::span<char> buffer) noexcept
      : ReadOperation(socket), buffer_(buffer) {
    needs_bytes = !buffer.empty();
  }

  Outcome poll(Fiber& fiber) { return try_read(fiber) ? Outcome(count_) : std::nullopt; }

 private:
  bool parse(Input& input) override {
    count_ = input.view().copy(buffer_.data(), buffer_.size());
    input.take(count_);
    return count_ > 0 || buffer_.empty();
  }
  [[nodiscard]] bool surely_ends(std::string_view input) const noexcept override {
    return !input.empty();
  }

  std::span<char> buffer_;
  std::size_t count_ = 0;
};

class [[nodiscard]] Write final : public QueuedOperation<void, SocketRef> {
 public:
  Write(SocketQueues& socket, std::string_view bytes) noexcept
      : QueuedOperation(SocketRef(socket), socket.writers), bytes_(bytes) {}
  Outcome poll(Fiber& fiber);

 private:
  std::string_view bytes_;
};

/// No event says that the peer has acknowledged everything, so it looks from time to time.
class [[nodiscard]] Flush final : public QueuedOperation<void, SocketRef> {
 public:
  explicit Flush(SocketQueues& socket) noexcept
      : QueuedOperation(SocketRef(socket), socket.others) {}
  Outcome poll(Fiber& fiber);
  void stop() noexcept {
    timer_ = {};
    place.leave();
  }

 private:
  Timer timer_;
  Duration pause_{};
};

/// Waits for something that is neither input nor room.
class [[nodiscard]] Await final : public QueuedOperation<void, SocketRef> {
 public:
  enum class For : std::uint8_t { heartbeat, end_of_input, any_close, our_close };

  Await(SocketQueues& socket, For what) noexcept
      : QueuedOperation(SocketRef(socket), socket.others), what_(what) {}
  Outcome poll(Fiber& fiber);

 private:
  For what_;
};

}  // namespace tickloop::co::detail
