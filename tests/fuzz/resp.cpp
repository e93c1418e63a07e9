// The replies are the same however the requests are split, and each is one well-formed reply.
#include "fuzz.hpp"
#include "kv_server/store.hpp"

static std::string replies_to(std::string_view text, std::size_t piece) {
  static tickloop::Loop loop({.manual_clock = true});
  kv::Store store(loop);
  kv::Parser parser;
  std::string replies;
  std::string leftover;
  try {
    for (std::size_t at = 0; at < text.size(); at += piece) {
      tickloop::Input in(leftover.append(text.substr(at, piece)));
      while (auto request = parser.take(in)) {
        if (request->empty()) continue;
        const std::string reply = store.execute(*request);
        require(reply.ends_with("\r\n") &&
                (reply[0] == '$' || reply.find_first_of("\r\n") == reply.size() - 2));
        replies += reply;
        loop.advance(std::chrono::milliseconds(500));
      }
      leftover = std::string(in.take_all());
    }
  } catch (const kv::ProtocolError& error) {
    replies += error.what();
  }
  return replies;
}

static void check_resp(std::string_view text) {
  require(replies_to(text, 1 + text.size() % 7) == replies_to(text, text.size() + 1));
}

FUZZ_WITH(check_resp)
