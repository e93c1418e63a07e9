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

struct ProtocolError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Reads the requests of one client. It keeps the words of an unfinished request between calls, so
/// a request costs the same however many pieces it arrives in.
class Parser {
 public:
  /// Takes what it can of one request, and returns the request once it is whole. A blank line, an
  /// empty array and a null array are requests of no words. Throws `ProtocolError` as soon as it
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

/// Like `Parser::take`, but takes nothing unless the whole request has arrived. Each call starts
/// again from the first byte, so use a `Parser` for input that comes in pieces.
std::optional<Request> take_request(tickloop::Input& in);

std::optional<std::int64_t> parse_integer(std::string_view text);

std::string bulk_reply(std::string_view text);
std::string integer_reply(std::int64_t number);
std::string error_reply(std::string_view message);

}  // namespace kv
