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

  /// Runs a request of one word or more, and returns the reply.
  Reply answer(const Request& request);
  /// The same, but the reply is always a copy.
  std::string execute(const Request& request);
  [[nodiscard]] std::size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    SharedReply value;       // It is kept encoded, as the reply to a GET.
    tickloop::Timer expiry;  // Erasing the key stops it.
  };
  using Entries = std::unordered_map<std::string, Entry>;
  using Duration = tickloop::Duration;

  Reply dispatch(const std::string& name, const Request& request);
  Entries::value_type* find(const std::string& key);
  void expire_after(Entries::value_type& item, Duration lifetime);

  std::string set(const Request& request);
  std::int64_t erase(const Request& request);
  std::int64_t expire(const std::string& key, Duration lifetime);
  std::int64_t time_left(const std::string& key, Duration unit);

  tickloop::Loop& loop_;
  Entries entries_;
};

}  // namespace kv
