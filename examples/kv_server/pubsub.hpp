// SUBSCRIBE, UNSUBSCRIBE and PUBLISH, as Redis has them.
#pragma once

#include <set>
#include <string>
#include <tickloop/net/connection.hpp>
#include <unordered_map>
#include <unordered_set>

#include "kv_server/session.hpp"

namespace kv {

/// The most channels that one client may subscribe to, and the most bytes in the name of each.
constexpr std::size_t max_channels = 1024;
constexpr std::size_t max_channel_name = 1024;
/// A publisher never waits for a slow subscriber. A subscriber whose queue a message would take
/// past this size is reset instead.
constexpr std::size_t max_queued = std::size_t{32} << 20U;

/// Who is subscribed to what. Each connection's state must be a `Session`. It keeps pointers to
/// connections, so call `remove` from `on_close`.
class PubSub {
 public:
  /// A subscriber has no reason to speak, so it is spared the server's `idle_timeout` until it has
  /// left its last channel.
  explicit PubSub(tickloop::Duration idle_timeout) : idle_timeout_(idle_timeout) {}

  /// Runs a command and returns the reply, or returns nothing if the command is not for us. Throws
  /// `CommandError`.
  std::optional<std::string> answer(tickloop::Connection& client, Protocol protocol,
                                    const Command& command);
  /// Takes the client out of all its channels.
  void remove(tickloop::Connection& client);

 private:
  using Connection = tickloop::Connection;

  std::string subscribe(Connection& client, const Request& request);
  std::string unsubscribe(Connection& client, const Request& request);
  std::string publish(Connection& client, const std::string& channel, std::string_view text);

  void join(Connection& client, const std::string& channel);
  void leave(Connection& client, const std::string& channel);
  void remove_subscriber(Connection& client, const std::string& channel);
  [[nodiscard]] const std::set<std::string>& channels_of(const Connection& client) const;

  tickloop::Duration idle_timeout_;
  // Each map is the inverse of the other, and neither keeps an empty set.
  std::unordered_map<std::string, std::unordered_set<Connection*>> subscribers_;
  std::unordered_map<const Connection*, std::set<std::string>> channels_;
};

}  // namespace kv
