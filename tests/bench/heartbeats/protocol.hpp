// What heartbeat_server does, for the programs that do the same on other libraries.
//
// Each keeps one periodic timer for a client, so a message only notes the time. Neither allocates
// for a message, unless a line is unfinished or output finds no room.
#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "common/text.hpp"

namespace protocol {

constexpr std::chrono::milliseconds interval{2000};
constexpr std::chrono::milliseconds timeout{15'000};
constexpr std::size_t longest_line = 65536;

/// Adds the answers to the lines of `bytes` to `reply`. False if a line is too long.
inline bool answer(std::unique_ptr<std::string>& unfinished, std::string_view bytes,
                   std::string& reply) {
  const std::unique_ptr<std::string> before = std::move(unfinished);
  if (before) bytes = before->append(bytes);
  for (std::size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos;) {
    const std::string word = example::keyword(bytes.substr(0, end));
    if (word != "pong") reply += word == "ping" ? "PONG\n" : bytes.substr(0, end + 1);
    bytes.remove_prefix(end + 1);
  }
  if (!bytes.empty()) unfinished = std::make_unique<std::string>(bytes);
  return bytes.size() <= longest_line;
}

}  // namespace protocol
