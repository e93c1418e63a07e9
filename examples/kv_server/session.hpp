// What the server knows of one client, and the commands that concern only its connection.
#pragma once

#include "kv_server/store.hpp"

namespace kv {

/// The state of a connection.
struct Session {
  /// Runs a command, or passes it on to the store, and returns the reply. Throws `CommandError`.
  Reply answer(const Command& command, Store& store);

  Parser parser;
  Protocol protocol = Protocol::resp2;
  std::int64_t id = 0;
  std::string name;
  tickloop::Timer stall_check;  // It runs while the client has too many replies unread.
};

}  // namespace kv
