// The Redis protocol: requests as arrays of bulk strings, or inline as a line of words.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <tickloop/net/input.hpp>
#include <vector>

namespace kv {

constexpr std::size_t max_request = std::size_t{8} << 20U;  // bytes in all the words
constexpr std::size_t max_words = 16384;
constexpr std::size_t max_line = 65536;
/// More than any unfinished request that is within those limits can take up.
constexpr std::size_t max_unfinished = 2 * max_request;

using Request = std::vector<std::string>;

struct ProtocolError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Takes one request, or nothing if it has not all arrived. A blank line is a request of no words.
/// Throws `ProtocolError` as soon as it can tell that a request is malformed or too large.
std::optional<Request> take_request(tickloop::Input& in);

std::optional<std::int64_t> parse_integer(std::string_view text);

std::string bulk_reply(std::string_view text);
std::string integer_reply(std::int64_t number);
std::string error_reply(std::string_view message);

}  // namespace kv
