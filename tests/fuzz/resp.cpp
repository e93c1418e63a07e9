// The replies are the same however the requests are split, and each is one well-formed reply.
#include "fuzz.hpp"
#include "kv_server/session.hpp"

static std::string reply_to(kv::Session& session, kv::Store& store,
                            const kv::Request& request) try {
  const kv::Reply reply = session.answer(kv::Command(request), store);
  const auto* shared = std::get_if<kv::SharedReply>(&reply);
  return shared != nullptr ? **shared : std::get<std::string>(reply);
} catch (const kv::CommandError& error) {
  return error.what();
}

static std::string replies_to(std::string_view text, std::size_t piece) {
  static tickloop::Loop loop({.manual_clock = true});
  kv::Store store(loop);
  kv::Session session;
  std::string replies;
  std::string leftover;
  try {
    for (std::size_t at = 0; at < text.size(); at += piece) {
      tickloop::Input in(leftover.append(text.substr(at, piece)));
      while (auto request = session.parser.take(in)) {
        if (request->empty()) continue;
        const std::string reply = reply_to(session, store, *request);
        require(reply.ends_with("\r\n"));
        const bool one_line = reply.find_first_of("\r\n") == reply.size() - 2;
        require(one_line || reply.find_first_of("$=*%") == 0);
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
