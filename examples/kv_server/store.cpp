#include "kv_server/store.hpp"

#include "common/text.hpp"

namespace kv {
namespace {

using namespace std::chrono_literals;
using tickloop::Duration;

struct CommandError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

Duration parse_lifetime(std::string_view text, Duration unit) {
  const auto count = parse_integer(text);
  if (!count) throw CommandError("value is not an integer or out of range");
  if (*count > std::chrono::years(200) / unit) throw CommandError("invalid expire time");
  return std::max<std::int64_t>(*count, 0) * unit;
}

}  // namespace

std::string Store::execute(const Request& request) {
  const Reply reply = answer(request);
  const auto* shared = std::get_if<SharedReply>(&reply);
  return shared != nullptr ? **shared : std::get<std::string>(reply);
}

Reply Store::answer(const Request& request) {
  try {
    return dispatch(example::keyword(request[0]), request);
  } catch (const CommandError& error) {
    return error_reply(error.what());
  }
}

Reply Store::dispatch(const std::string& name, const Request& request) {
  const auto is = [&](std::string_view command, std::size_t least, std::size_t most) {
    if (name != command) return false;
    if (request.size() > least && request.size() <= most + 1) return true;
    throw CommandError("wrong number of arguments for '" + name + "' command");
  };
  if (is("get", 1, 1)) {
    const auto* item = find(request[1]);
    if (item == nullptr) return "$-1\r\n";
    return item->second.value;
  }
  if (is("set", 2, max_words)) return set(request);
  if (is("ping", 0, 1)) return request.size() == 1 ? "+PONG\r\n" : bulk_reply(request[1]);
  if (is("echo", 1, 1)) return bulk_reply(request[1]);
  if (is("del", 1, max_words)) return integer_reply(erase(request));
  if (is("expire", 2, 2)) return integer_reply(expire(request[1], parse_lifetime(request[2], 1s)));
  if (is("pexpire", 2, 2))
    return integer_reply(expire(request[1], parse_lifetime(request[2], 1ms)));
  if (is("ttl", 1, 1)) return integer_reply(time_left(request[1], 1s));
  if (is("pttl", 1, 1)) return integer_reply(time_left(request[1], 1ms));
  if (is("persist", 1, 1)) {
    auto* item = find(request[1]);
    return integer_reply(item != nullptr && item->second.expiry.stop() ? 1 : 0);
  }
  if (is("dbsize", 0, 0)) return integer_reply(static_cast<std::int64_t>(size()));
  throw CommandError("unknown command '" + example::one_line(request[0], 64) + "'");
}

Store::Entries::value_type* Store::find(const std::string& key) {
  const auto item = entries_.find(key);
  if (item == entries_.end()) return nullptr;
  // A turn handles I/O before timers, so a request can find a key whose timer is due.
  if (const auto& expiry = item->second.expiry;
      expiry.active() && expiry.deadline() <= loop_.now()) {
    entries_.erase(item);
    return nullptr;
  }
  return &*item;
}

void Store::expire_after(Entries::value_type& item, Duration lifetime) try {
  // The callback destroys its own timer, which is safe. Two pointers need no allocation.
  item.second.expiry =
      tickloop::Timer(loop_, [this, &item] { entries_.erase(entries_.find(item.first)); });
  item.second.expiry.start(lifetime);
} catch (const std::bad_alloc&) {
  // A cache may lose a key early, but must not keep one for ever that was meant to expire.
  entries_.erase(entries_.find(item.first));
  throw;
}

std::string Store::set(const Request& request) {
  Duration lifetime{};
  if (request.size() > 3) {
    const std::string option = example::keyword(request[3]);
    if (request.size() != 5 || (option != "ex" && option != "px"))
      throw CommandError("syntax error");
    lifetime = parse_lifetime(request[4], option == "ex" ? 1000ms : 1ms);
    if (lifetime == 0s) throw CommandError("invalid expire time in 'set' command");
  }
  auto value = std::make_shared<const std::string>(bulk_reply(request[2]));
  auto& item = *entries_.insert_or_assign(request[1], Entry{std::move(value), {}}).first;
  if (lifetime > 0s) expire_after(item, lifetime);
  return "+OK\r\n";
}

std::int64_t Store::erase(const Request& request) {
  return std::count_if(request.begin() + 1, request.end(), [&](const std::string& key) {
    return find(key) != nullptr && entries_.erase(key) == 1;
  });
}

std::int64_t Store::expire(const std::string& key, Duration lifetime) {
  auto* item = find(key);
  if (item == nullptr) return 0;
  if (lifetime > 0s) {
    expire_after(*item, lifetime);
  } else {
    entries_.erase(key);
  }
  return 1;
}

std::int64_t Store::time_left(const std::string& key, Duration unit) {
  const auto* item = find(key);
  if (item == nullptr) return -2;
  if (!item->second.expiry.active()) return -1;
  const Duration left = item->second.expiry.deadline() - loop_.read_clock();
  return (std::max(left, Duration()) + unit / 2) / unit;
}

}  // namespace kv
