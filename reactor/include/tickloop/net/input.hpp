// The bytes that a connection has received and the program has not yet taken.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

namespace tickloop {

namespace detail {
class InputBuffer;
}  // namespace detail

/// Take what makes a whole message and leave the rest. That comes again for as long as you take
/// some, unless `pause_when_full` holds it back, and otherwise with the next bytes, on `resume`, or
/// after `on_drain`. Views last until the handler returns. For that handler's thread. Never throws.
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
  /// The last line of a pipe, a file or a terminal is complete without either.
  constexpr std::optional<std::string_view> take_line() noexcept {
    const std::size_t end = rest_.find('\n', size() > unsearched_ ? searched_for(0) : 0);
    std::string_view line;
    if (end != std::string_view::npos) {
      line = {rest_.data(), end};
      rest_.remove_prefix(end + 1);
    } else if (ends_text_ && !empty()) {
      line = take_all();
    } else {
      return lacks(0);
    }
    if (line.ends_with('\r')) line.remove_suffix(1);
    return line;
  }

  /// Takes all up to and including the first `delimiter`, and returns what came before it, or takes
  /// nothing if none has arrived. An empty delimiter never arrives.
  constexpr std::optional<std::string_view> take_until(std::string_view delimiter) noexcept {
    if (delimiter.empty()) return std::nullopt;
    const std::size_t known = size() > unsearched_ ? searched_for(name_of(delimiter)) : 0;
    // A delimiter may have begun within what has been searched.
    const std::size_t end =
        rest_.find(delimiter, known < delimiter.size() ? 0 : known - delimiter.size() + 1);
    if (end == std::string_view::npos) return lacks(name_of(delimiter));
    const std::string_view before(rest_.data(), end);
    rest_.remove_prefix(end + delimiter.size());
    return before;
  }

  /// Takes everything.
  constexpr std::string_view take_all() noexcept { return std::exchange(rest_, {}); }

 private:
  friend detail::InputBuffer;

  /// A hash of 63 bits, which is never zero, since that stands for a line end.
  static constexpr std::uint64_t name_of(std::string_view delimiter) noexcept {
    std::uint64_t hash = delimiter.size();
    for (const char byte : delimiter)
      hash = (hash ^ static_cast<unsigned char>(byte)) * 0x9E3779B97F4A7C15 + 1;
    return hash >> 1U | 1U;
  }
  [[nodiscard]] constexpr std::size_t searched_for(std::uint64_t name) const noexcept {
    return sought_ == name ? size() - unsearched_ : 0;
  }
  constexpr std::nullopt_t lacks(std::uint64_t name) noexcept {
    unsearched_ = 0;
    sought_ = name;
    return std::nullopt;
  }

  std::string_view rest_;
  std::size_t unsearched_;    // The delimiter can end only within this many of the last bytes.
  std::uint64_t sought_ = 0;  // This names that delimiter.
  bool ends_text_ = false;
};

}  // namespace tickloop
