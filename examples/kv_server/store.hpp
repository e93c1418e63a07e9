// The keys, and the commands on them. Each key that expires has a Timer of its own.
#pragma once

#include <memory>
#include <string>
#include <tickloop/timer.hpp>
#include <unordered_map>
#include <variant>

#include "kv_server/resp.hpp"

namespace kv {

using SharedReply = std::shared_ptr<const std::string>;
/// The reply to a GET is the store's own string, so any number of clients can wait for one copy.
using Reply = std::variant<std::string, SharedReply>;

class Store {
 public:
  explicit Store(tickloop::Loop& loop) : loop_(loop) {}

  /// Runs a command, and returns the reply. Throws `CommandError`, also if it does not know it.
  Reply answer(const Command& command, Protocol protocol);
  [[nodiscard]] std::size_t size() const { return entries_.size(); }

 private:
  using Milliseconds = std::chrono::milliseconds;
  struct Entry {
    SharedReply value;       // It is kept encoded, as the reply to a GET.
    tickloop::Timer expiry;  // Erasing the key stops it.
    Milliseconds beyond{};   // This much of the lifetime is too far off for a timer.
  };
  using Entries = std::unordered_map<std::string, Entry>;

  Entries::value_type* find(const std::string& key);
  void make_room(std::size_t bytes);
  void drop(Entries::value_type& item);
  void expire_after(Entries::value_type& item, Milliseconds lifetime);

  std::string set(const Command& command);
  std::int64_t erase(const Request& request);
  std::int64_t expire(const Command& command, Milliseconds unit);
  std::int64_t time_left(const std::string& key, Milliseconds unit);

  tickloop::Loop& loop_;
  Entries entries_;
  std::size_t room_ = 0;  // This many more bytes may be stored before `make_room` looks again.
};

}  // namespace kv
