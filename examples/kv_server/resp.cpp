#include "kv_server/resp.hpp"

#include <fmt/format.h>

#include <charconv>

#include "common/text.hpp"

namespace kv {
namespace {

using tickloop::Input;

std::optional<std::string_view> take_line(Input& in, std::size_t limit) {
  if (in.size() > limit && in.view().substr(0, limit + 1).find('\n') == std::string_view::npos) {
    throw ProtocolError("a line is too long");
  }
  return in.take_line();
}

/// Takes a line such as "$5", and returns its number.
std::optional<std::size_t> take_length(Input& in, char mark, std::size_t limit) {
  if (!in.empty() && in.view()[0] != mark) throw ProtocolError(fmt::format("expected '{}'", mark));
  const auto line = take_line(in, 32);
  if (!line) return std::nullopt;
  const auto length = parse_integer(line->substr(1));
  if (!length || *length < 0) throw ProtocolError("invalid length");
  if (static_cast<std::size_t>(*length) > limit) throw ProtocolError("the request is too large");
  return static_cast<std::size_t>(*length);
}

std::optional<Request> take_array(Input& in) {
  const auto count = take_length(in, '*', max_words);
  if (!count) return std::nullopt;
  std::vector<std::string_view> words;  // copied only once they have all arrived
  for (std::size_t room = max_request; words.size() < *count; room -= words.back().size()) {
    const auto length = take_length(in, '$', room);
    const auto word = length ? in.take(*length) : std::nullopt;
    if (!word || in.empty() || in.view() == "\r") return std::nullopt;
    if (!in.view().starts_with("\r\n") && !in.view().starts_with('\n')) {
      throw ProtocolError("a string is longer than its stated length");
    }
    in.take_line();
    words.push_back(*word);
  }
  return Request(words.begin(), words.end());
}

/// Takes a word in quotes off the front of `line`. Double quotes allow \n, \r, \t and \xHH.
std::string take_quoted(std::string_view& line) {
  const char quote = line[0];
  std::string word;
  std::size_t at = 1;
  for (; at < line.size() && line[at] != quote; ++at) {
    const std::string_view next = line.substr(at + 1, 3);
    std::uint8_t byte = 0;
    if (line[at] != '\\' || next.empty() || (quote == '\'' && next[0] != quote)) {
      word += line[at];
    } else if (next.size() == 3 && next[0] == 'x' &&
               std::from_chars(&next[1], next.end(), byte, 16).ptr == next.end()) {
      word += static_cast<char>(byte);
      at += 3;
    } else {
      const std::size_t escape = std::string_view("nrt").find(line[++at]);
      word += escape == std::string_view::npos ? line[at] : "\n\r\t"[escape];
    }
  }
  if (at == line.size() || (at + 1 < line.size() && line[at + 1] != ' ' && line[at + 1] != '\t')) {
    throw ProtocolError("unbalanced quotes");
  }
  line.remove_prefix(at + 1);
  return word;
}

std::optional<Request> take_inline(Input& in) {
  const auto line = take_line(in, max_line);
  if (!line) return std::nullopt;
  Request words;
  for (auto rest = example::trimmed(*line); !rest.empty(); rest = example::trimmed(rest)) {
    if (rest[0] == '"' || rest[0] == '\'') {
      words.push_back(take_quoted(rest));
    } else {
      rest.remove_prefix(words.emplace_back(rest.substr(0, rest.find_first_of(" \t"))).size());
    }
  }
  return words;
}

}  // namespace

std::optional<Request> take_request(Input& in) {
  Input trial(in.view());
  auto request = in.view().starts_with('*') ? take_array(trial) : take_inline(trial);
  if (request) in.take(in.size() - trial.size());
  return request;
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::string bulk_reply(std::string_view text) {
  return fmt::format("${}\r\n{}\r\n", text.size(), text);
}

std::string integer_reply(std::int64_t number) { return fmt::format(":{}\r\n", number); }

std::string error_reply(std::string_view message) {
  // The message may quote the client, and a line break in it would forge another reply.
  return fmt::format("-ERR {}\r\n", example::one_line(message, 200));
}

}  // namespace kv
