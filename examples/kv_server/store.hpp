// The keys, and the commands on them. Each key that expires has a Timer of its own.
#pragma once

#include <string>
#include <tickloop/timer.hpp>
#include <unordered_map>

#include "kv_server/resp.hpp"

namespace kv {

class Store {
 public:
  explicit Store(tickloop::Loop& loop) : loop_(loop) {}

  /// Runs a request of one word or more, and returns the reply.
  std::string execute(Request request);
  [[nodiscard]] std::size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    std::string value;
    tickloop::Timer expiry;  // erasing the key stops it
  };
  using Entries = std::unordered_map<std::string, Entry>;
  using Duration = tickloop::Duration;

  std::string dispatch(const std::string& name, Request& request);
  Entries::value_type* find(const std::string& key);
  void expire_after(Entries::value_type& item, Duration lifetime);

  std::string set(Request& request);
  std::int64_t erase(const Request& request);
  std::int64_t expire(const std::string& key, Duration lifetime);
  std::int64_t time_left(const std::string& key, Duration unit);

  tickloop::Loop& loop_;
  Entries entries_;
};

}  // namespace kv
