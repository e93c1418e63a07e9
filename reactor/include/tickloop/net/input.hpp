// The bytes that a connection has received and the program has not yet taken.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>

namespace tickloop {

namespace detail {
class InputBuffer;
}  // namespace detail

/// Take what makes a whole message and leave the rest: it comes again with the next bytes, or on
/// `resume`. Views last until the handler returns. For that handler's thread. Never throws.
class Input {
 public:
  /// Input over `bytes`, which must outlive it. This lets a parser be tested without a socket.
  constexpr explicit Input(std::string_view bytes) noexcept
      : rest_(bytes), unsearched_(bytes.size()) {}
  Input(const Input&) = delete;  // A handler that took a copy would consume nothing.
  Input& operator=(const Input&) = delete;
  ~Input() = default;

  /// All that is left, without taking it.
  [[nodiscard]] constexpr std::string_view view() const noexcept { return rest_; }
  /// The number of bytes left.
  [[nodiscard]] constexpr std::size_t size() const noexcept { return rest_.size(); }
  /// Whether none is left.
  [[nodiscard]] constexpr bool empty() const noexcept { return rest_.empty(); }

  /// Takes `count` bytes, or nothing if fewer have arrived.
  constexpr std::optional<std::string_view> take(std::size_t count) noexcept {
    if (count > rest_.size()) return std::nullopt;
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }

  /// Takes a line and returns it without its LF or CRLF, or takes nothing if no line is complete.
  constexpr std::optional<std::string_view> take_line() noexcept {
    const std::size_t end = rest_.find('\n', size() > unsearched_ ? size() - unsearched_ : 0);
    if (end == std::string_view::npos) {
      unsearched_ = 0;
      return std::nullopt;
    }
    std::string_view line(rest_.data(), end);
    rest_.remove_prefix(end + 1);
    if (line.ends_with('\r')) line.remove_suffix(1);
    return line;
  }

  /// Takes everything.
  constexpr std::string_view take_all() noexcept { return std::exchange(rest_, {}); }

 private:
  friend detail::InputBuffer;

  std::string_view rest_;
  std::size_t unsearched_;  // Only this many bytes at the end of `rest_` can hold a line end.
};

}  // namespace tickloop
