// The Redis protocol: requests as arrays of bulk strings, or inline as a line of words.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <tickloop/net/input.hpp>
#include <vector>

namespace kv {

/// The most bytes that the words of a request may hold together.
constexpr std::size_t max_request = std::size_t{8} << 20U;
constexpr std::size_t max_words = 16384;
constexpr std::size_t max_line = 65536;
/// More than any unfinished request that is within those limits can take up.
constexpr std::size_t max_unfinished = 2 * max_request;

using Request = std::vector<std::string>;

/// The versions of the protocol differ only in their replies.
enum class Protocol : std::uint8_t { resp2 = 2, resp3 = 3 };

struct ProtocolError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Refuses one command, and lets the connection go on. `what` is the whole reply.
struct CommandError : std::runtime_error {
  explicit CommandError(std::string_view message, std::string_view code = "ERR");
};

/// Reads the requests of one client. It keeps the words of an unfinished request between calls, so
/// a request costs the same however many pieces it arrives in.
class Parser {
 public:
  /// Takes what it can of one request, and returns the request once it is whole. A blank line and
  /// an array of length zero or less are requests of no words. Throws `ProtocolError` as soon as it
  /// can tell that a request is malformed or too large, and must not be used after that.
  std::optional<Request> take(tickloop::Input& in);
  /// Whether it has taken part of a request.
  [[nodiscard]] bool mid_request() const { return words_left_ > 0; }

 private:
  bool take_word(tickloop::Input& in);

  Request words_;
  std::size_t words_left_ = 0;
  std::size_t bytes_allowed_ = 0;
  std::optional<std::size_t> word_size_;  // It is set between a word's header and its bytes.
};

/// A request of one word or more.
struct Command {
  explicit Command(Request request);
  /// Whether it has this name. If so, throws `CommandError` unless it has from `least` to `most`
  /// arguments.
  [[nodiscard]] bool is(std::string_view wanted, std::size_t least, std::size_t most) const {
    if (name != wanted) return false;
    if (words.size() <= least || words.size() > most + 1) throw wrong_arity(name);
    return true;
  }
  static CommandError wrong_arity(std::string_view name);

  Request words;
  std::string name;  // It is the first word in lower case.
};

/// Whether it is an ASCII character that is neither a space nor a control.
inline bool is_visible(char c) { return c >= '!' && c <= '~'; }
/// Like Redis, it takes a number only in its shortest form, and so refuses "007", "-0" and "+1".
std::optional<std::int64_t> parse_integer(std::string_view text);
/// The same, but it throws `CommandError`.
std::int64_t integer_argument(std::string_view text);
/// The start of a client's text, to quote in an error. It does not split a UTF-8 character.
std::string_view excerpt(std::string_view text);

std::string bulk_reply(std::string_view text);
std::string integer_reply(std::int64_t number);
std::string error_reply(std::string_view message, std::string_view code = "ERR");
inline std::string null_reply(Protocol protocol) {
  return protocol == Protocol::resp3 ? "_\r\n" : "$-1\r\n";
}

}  // namespace kv
