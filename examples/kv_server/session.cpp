#include "kv_server/session.hpp"

#include <fmt/format.h>

#include "common/text.hpp"

namespace kv {
namespace {

using example::lower_case;

/// Clients choose their commands by the version of Redis. This is the first with CLIENT SETINFO.
constexpr std::string_view redis_version = "7.2.0";

/// As in a Redis that has no password, the one user is "default", and any password will do.
void check_user(std::string_view user) {
  if (user == "default") return;
  throw CommandError("invalid username-password pair or user is disabled.", "WRONGPASS");
}

void check_label(std::string_view what, std::string_view text) {
  if (std::ranges::all_of(text, is_visible)) return;
  throw CommandError(
      fmt::format("{} cannot contain spaces, newlines or special characters.", what));
}

/// Runs HELLO [VERSION [AUTH USER PASSWORD] [SETNAME NAME]]. If it is refused, nothing changes.
std::string hello(Session& session, const Request& request) {
  const auto version =
      request.size() > 1 ? parse_integer(request[1]) : static_cast<std::int64_t>(session.protocol);
  if (!version) throw CommandError("Protocol version is not an integer or out of range");
  if (*version != 2 && *version != 3) throw CommandError("unsupported protocol version", "NOPROTO");
  std::string_view user = "default";
  const std::string* name = &session.name;
  for (std::size_t i = 2; i < request.size(); ++i) {
    const std::string option = lower_case(request[i]);
    if (option == "auth" && i + 2 < request.size()) {
      user = request[i + 1];
      i += 2;
    } else if (option == "setname" && i + 1 < request.size()) {
      name = &request[++i];
      check_label("Client names", *name);
    } else {
      throw CommandError(fmt::format("Syntax error in HELLO option '{}'", excerpt(request[i])));
    }
  }
  check_user(user);
  session.name = *name;
  session.protocol = static_cast<Protocol>(*version);

  std::string reply = session.protocol == Protocol::resp3 ? "%7\r\n" : "*14\r\n";
  const auto add = [&](std::string_view key, const std::string& value) {
    reply += bulk_reply(key) + value;
  };
  add("server", bulk_reply("redis"));
  add("version", bulk_reply(redis_version));
  add("proto", integer_reply(*version));
  add("id", integer_reply(session.id));
  add("mode", bulk_reply("standalone"));
  add("role", bulk_reply("master"));
  add("modules", "*0\r\n");
  return reply;
}

std::string auth(const Request& request) {
  if (request.size() > 3) throw CommandError("syntax error");
  if (request.size() == 2) {
    // Clients know this error by its text.
    throw CommandError(
        "AUTH <password> called without any password configured for the default user. "
        "Are you sure your configuration is correct?");
  }
  check_user(request[1]);
  return "+OK\r\n";
}

std::string client(Session& session, const Request& request) {
  const std::string subcommand = lower_case(request[1]);
  const auto is = [&](std::string_view wanted, std::size_t arguments) {
    if (subcommand != wanted) return false;
    if (request.size() != arguments + 2) throw Command::wrong_arity("client|" + subcommand);
    return true;
  };
  if (is("id", 0)) return integer_reply(session.id);
  if (is("getname", 0)) {
    return session.name.empty() ? null_reply(session.protocol) : bulk_reply(session.name);
  }
  if (is("setname", 1)) {
    check_label("Client names", request[2]);
    session.name = request[2];
  } else if (is("setinfo", 2)) {
    // No command of ours shows these, so they are only checked.
    if (const std::string field = lower_case(request[2]);
        field != "lib-name" && field != "lib-ver") {
      throw CommandError(fmt::format("Unrecognized option '{}'", excerpt(request[2])));
    }
    check_label(request[2], request[3]);
  } else {
    throw CommandError(fmt::format("unknown subcommand '{}'", excerpt(request[1])));
  }
  return "+OK\r\n";
}

/// Runs INFO [SECTION...], which has only the fields that clients look at as they connect.
std::string info(const Request& request, Protocol protocol) {
  std::string text;
  const auto add = [&](std::string_view section, std::string_view fields) {
    const auto selects = [&](const std::string& word) {
      const std::string name = lower_case(word);
      return name == lower_case(section) || name == "default" || name == "all" ||
             name == "everything";
    };
    if (request.size() > 1 && std::none_of(request.begin() + 1, request.end(), selects)) return;
    text += fmt::format("{}# {}\r\n{}\r\n", text.empty() ? "" : "\r\n", section, fields);
  };
  add("Server", fmt::format("redis_version:{}\r\nredis_mode:standalone", redis_version));
  add("Persistence", "loading:0");
  add("Replication", "role:master");
  if (protocol == Protocol::resp2) return bulk_reply(text);
  return fmt::format("={}\r\ntxt:{}\r\n", text.size() + 4, text);
}

}  // namespace

Reply Session::answer(const Command& command, Store& store) {
  const Request& request = command.words;
  if (command.is("ping", 0, 1)) return request.size() == 1 ? "+PONG\r\n" : bulk_reply(request[1]);
  if (command.is("echo", 1, 1)) return bulk_reply(request[1]);
  if (command.is("hello", 0, max_words)) return hello(*this, request);
  if (command.is("auth", 1, max_words)) return auth(request);
  if (command.is("client", 1, max_words)) return client(*this, request);
  if (command.is("info", 0, max_words)) return info(request, protocol);
  if (command.is("select", 1, 1)) {
    if (integer_argument(request[1]) != 0) throw CommandError("DB index is out of range");
    return "+OK\r\n";
  }
  return store.answer(command, protocol);
}

}  // namespace kv
