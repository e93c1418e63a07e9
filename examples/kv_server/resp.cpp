#include "kv_server/resp.hpp"

#include <fmt/format.h>

#include <charconv>

#include "common/text.hpp"

namespace kv {
namespace {

using tickloop::Input;

bool is_space(char c) { return std::isspace(static_cast<unsigned char>(c)) != 0; }

std::optional<std::string_view> take_line(Input& in, std::size_t limit) {
  if (in.size() > limit && in.view().substr(0, limit + 1).find('\n') == std::string_view::npos) {
    throw ProtocolError("a line is too long");
  }
  return in.take_line();
}

/// Takes a line such as "*2" or "$5", and returns its number. Only an array's may be negative, and
/// that counts as zero.
std::optional<std::size_t> take_length(Input& in, char mark, std::size_t limit) {
  if (const char got = in.empty() ? mark : in.view()[0]; got != mark) {
    throw ProtocolError(fmt::format("expected '{}', got '{}'", mark, is_visible(got) ? got : ' '));
  }
  const auto line = take_line(in, 32);
  if (!line) return std::nullopt;
  const auto number = parse_integer(line->substr(1));
  if (!number || (*number < 0 && mark == '$')) {
    throw ProtocolError(mark == '$' ? "invalid bulk length" : "invalid multibulk length");
  }
  const auto length = static_cast<std::size_t>(std::max<std::int64_t>(*number, 0));
  if (length > limit) throw ProtocolError("the request is too large");
  return length;
}

/// Takes a text in quotes off the front of `line`. Double quotes allow \n, \r, \t, \a, \b and \xHH,
/// and any other character after a backslash stands for itself. Single quotes allow only \'.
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
      const std::size_t escape = std::string_view("nrtab").find(line[++at]);
      word += escape == std::string_view::npos ? line[at] : "\n\r\t\a\b"[escape];
    }
  }
  if (at == line.size() || (at + 1 < line.size() && !is_space(line[at + 1]))) {
    throw ProtocolError("unbalanced quotes in request");
  }
  line.remove_prefix(at + 1);
  return word;
}

std::optional<Request> take_inline(Input& in) {
  const auto line = take_line(in, max_line);
  if (!line) return std::nullopt;
  Request words;
  for (std::string_view rest = *line; !rest.empty();) {
    if (is_space(rest[0])) {
      rest.remove_prefix(1);
      continue;
    }
    // As in Redis, quotes may open in the middle of a word, and must close at its end.
    std::string& word = words.emplace_back(rest.substr(0, rest.find_first_of(" \t\r\"'")));
    rest.remove_prefix(word.size());
    if (rest.starts_with('"') || rest.starts_with('\'')) word += take_quoted(rest);
  }
  return words;
}

}  // namespace

std::optional<Request> Parser::take(Input& in) {
  if (!mid_request()) {
    if (!in.view().starts_with('*')) return take_inline(in);
    const auto count = take_length(in, '*', max_words);
    if (!count) return std::nullopt;
    words_left_ = *count;
    bytes_allowed_ = max_request;
    // The count is only the client's claim, so reserve no more than a usual command needs.
    words_.reserve(std::min<std::size_t>(*count, 8));
  }
  for (; words_left_ > 0; --words_left_) {
    if (!take_word(in)) return std::nullopt;
  }
  return std::exchange(words_, {});
}

bool Parser::take_word(Input& in) {
  if (!word_size_) word_size_ = take_length(in, '$', bytes_allowed_);
  if (!word_size_) return false;
  const std::size_t size = *word_size_;
  if (in.size() <= size) return false;
  const std::string_view after = in.view().substr(size);
  if (after == "\r") return false;
  if (!after.starts_with("\r\n") && !after.starts_with('\n')) {
    throw ProtocolError("a string is longer than its stated length");
  }
  words_.emplace_back(in.view().substr(0, size));
  in.take(size + after.find('\n') + 1);
  bytes_allowed_ -= size;
  word_size_.reset();
  return true;
}

CommandError::CommandError(std::string_view message, std::string_view code)
    : std::runtime_error(error_reply(message, code)) {}

Command::Command(Request request)
    : words(std::move(request)), name(example::lower_case(words[0])) {}

CommandError Command::wrong_arity(std::string_view name) {
  return CommandError(fmt::format("wrong number of arguments for '{}' command", name));
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  if ((text.starts_with('0') && text != "0") || text.starts_with("-0")) return std::nullopt;
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::int64_t integer_argument(std::string_view text) {
  if (const auto number = parse_integer(text)) return *number;
  throw CommandError("value is not an integer or out of range");
}

std::string_view excerpt(std::string_view text) {
  std::size_t size = 128;
  while (size > 0 && size < text.size() && (text[size] & 0xC0) == 0x80) --size;
  return text.substr(0, size);
}

std::string bulk_reply(std::string_view text) {
  // Formatting the text too would copy it twice, and it may be megabytes long.
  std::string reply = fmt::format("${}\r\n", text.size());
  reply.reserve(reply.size() + text.size() + 2);
  reply.append(text).append("\r\n");
  return reply;
}

std::string integer_reply(std::int64_t number) { return fmt::format(":{}\r\n", number); }

std::string error_reply(std::string_view message, std::string_view code) {
  // The message may quote the client, and a line break in it would forge another reply.
  return fmt::format("-{} {}\r\n", code, example::one_line(message, message.size()));
}

}  // namespace kv
