#include "kv_server/store.hpp"

#include <fmt/format.h>

#include "common/text.hpp"

namespace kv {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

/// Keys may not take the last of the memory, or no client could connect to read or delete them.
constexpr std::size_t headroom = std::size_t{1} << 20U;
/// This is about what a key takes up besides its name and its value.
constexpr std::size_t overhead = 256;

CommandError invalid_lifetime(const Command& command) {
  return CommandError("invalid expire time in '" + command.name + "' command");
}

/// Like Redis, it refuses a lifetime unless 64 bits hold both it and its end in milliseconds.
milliseconds parse_lifetime(const Command& command, std::string_view text, milliseconds unit) {
  const std::int64_t count = integer_argument(text);
  const auto now = floor<milliseconds>(std::chrono::system_clock::now().time_since_epoch());
  if (count < milliseconds::min() / unit || count > (milliseconds::max() - now) / unit) {
    throw invalid_lifetime(command);
  }
  return count * unit;
}

CommandError unknown(const Request& request) {
  std::string arguments;
  for (std::size_t i = 1; i < request.size() && arguments.size() < 128; ++i) {
    arguments += fmt::format("'{}' ", excerpt(request[i]));
  }
  return CommandError(
      fmt::format("unknown command '{}'{}{}", excerpt(request[0]),
                  arguments.empty() ? "" : ", with args beginning with: ", arguments));
}

}  // namespace

Reply Store::answer(const Command& command, Protocol protocol) {
  const Request& request = command.words;
  if (command.is("get", 1, 1)) {
    const auto* item = find(request[1]);
    if (item == nullptr) return null_reply(protocol);
    return item->second.value;
  }
  if (command.is("set", 2, max_words)) return set(command);
  if (command.is("del", 1, max_words)) return integer_reply(erase(request));
  if (command.is("expire", 2, max_words)) return integer_reply(expire(command, 1s));
  if (command.is("pexpire", 2, max_words)) return integer_reply(expire(command, 1ms));
  if (command.is("ttl", 1, 1)) return integer_reply(time_left(request[1], 1s));
  if (command.is("pttl", 1, 1)) return integer_reply(time_left(request[1], 1ms));
  if (command.is("persist", 1, 1)) {
    auto* item = find(request[1]);
    return integer_reply(item != nullptr && item->second.expiry.stop() ? 1 : 0);
  }
  if (command.is("dbsize", 0, 0)) return integer_reply(static_cast<std::int64_t>(size()));
  throw unknown(request);
}

Store::Entries::value_type* Store::find(const std::string& key) {
  const auto item = entries_.find(key);
  if (item == entries_.end()) return nullptr;
  // A turn handles I/O before timers, so a request can find a key whose timer is due.
  if (const auto& expiry = item->second.expiry;
      expiry.active() && expiry.deadline() <= loop_.now()) {
    drop(*item);
    return nullptr;
  }
  return &*item;
}

/// Throws `CommandError` if storing this much would not leave the headroom free.
void Store::make_room(std::size_t bytes) {
  if (bytes > room_) {
    void* trial = ::operator new(bytes + headroom, std::nothrow);
    if (trial == nullptr) throw CommandError("there is no memory for this value", "OOM");
    ::operator delete(trial);
    room_ = bytes + headroom / 4;
  }
  room_ -= bytes;
}

void Store::drop(Entries::value_type& item) {
  room_ = std::min(room_ + item.first.size() + item.second.value->size() + overhead, headroom / 2);
  entries_.erase(entries_.find(item.first));
}

void Store::expire_after(Entries::value_type& item, Milliseconds lifetime) try {
  // The callback destroys its own timer, which is safe. Two pointers need no allocation.
  item.second.expiry = tickloop::Timer(loop_, [this, &item] { drop(item); });
  item.second.beyond = std::max<Milliseconds>(lifetime - std::chrono::years(100), 0ms);
  item.second.expiry.start(lifetime - item.second.beyond);
} catch (const std::bad_alloc&) {
  // A cache may lose a key early, but must not keep one for ever that was meant to expire.
  drop(item);
  throw;
}

std::string Store::set(const Command& command) {
  const Request& request = command.words;
  Milliseconds lifetime{};
  if (request.size() > 3) {
    // The option may be repeated, and then the last one counts.
    const std::string option = example::lower_case(request[3]);
    bool valid = request.size() % 2 == 1 && (option == "ex" || option == "px");
    for (std::size_t i = 5; valid && i < request.size(); i += 2) {
      valid = example::lower_case(request[i]) == option;
    }
    if (!valid) throw CommandError("syntax error");
    lifetime = parse_lifetime(command, request.back(), option == "ex" ? 1000ms : 1ms);
    if (lifetime <= 0s) throw invalid_lifetime(command);
  }
  make_room(request[1].size() + request[2].size() + overhead);
  auto value = std::make_shared<const std::string>(bulk_reply(request[2]));
  auto& item = *entries_.insert_or_assign(request[1], Entry{std::move(value), {}}).first;
  if (lifetime > 0s) expire_after(item, lifetime);
  return "+OK\r\n";
}

std::int64_t Store::erase(const Request& request) {
  return std::count_if(request.begin() + 1, request.end(), [&](const std::string& key) {
    auto* item = find(key);
    if (item != nullptr) drop(*item);
    return item != nullptr;
  });
}

std::int64_t Store::expire(const Command& command, Milliseconds unit) {
  if (command.words.size() > 3) {
    throw CommandError(fmt::format("Unsupported option {}", excerpt(command.words[3])));
  }
  const std::string& key = command.words[1];
  const Milliseconds lifetime = parse_lifetime(command, command.words[2], unit);
  auto* item = find(key);
  if (item == nullptr) return 0;
  if (lifetime > 0s) {
    expire_after(*item, lifetime);
  } else {
    drop(*item);
  }
  return 1;
}

std::int64_t Store::time_left(const std::string& key, Milliseconds unit) {
  const auto* item = find(key);
  if (item == nullptr) return -2;
  if (!item->second.expiry.active()) return -1;
  const auto left = round<Milliseconds>(item->second.expiry.deadline() - loop_.read_clock());
  return (std::max(left, 0ms) + item->second.beyond + unit / 2) / unit;
}

}  // namespace kv
