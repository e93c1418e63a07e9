#include "kv_server/pubsub.hpp"

#include <fmt/format.h>

namespace kv {
namespace {

Protocol protocol_of(tickloop::Connection& client) { return client.state<Session>().protocol; }

/// A message or a confirmation starts as an array in RESP2, and as a push in RESP3.
char push_mark(Protocol protocol) { return protocol == Protocol::resp3 ? '>' : '*'; }

/// The reply for one channel of a SUBSCRIBE or UNSUBSCRIBE. `channel` is encoded already, and
/// `count` is how many the client now has.
std::string confirmation(tickloop::Connection& client, std::string_view command,
                         std::string_view channel, std::size_t count) {
  return fmt::format("{}3\r\n{}{}:{}\r\n", push_mark(protocol_of(client)), bulk_reply(command),
                     channel, count);
}

}  // namespace

std::optional<std::string> PubSub::answer(Connection& client, Protocol protocol,
                                          const Command& command) {
  const Request& request = command.words;
  if (command.is("subscribe", 1, max_words)) return subscribe(client, request);
  if (command.is("unsubscribe", 0, max_words)) return unsubscribe(client, request);
  if (protocol == Protocol::resp2 && channels_.contains(&client)) {
    // RESP2 cannot tell a reply from a message, so a subscriber reads everything as an array that
    // starts with its kind. Even a pong is one.
    if (command.is("ping", 0, 1)) {
      return "*2\r\n" + bulk_reply("pong") + bulk_reply(request.size() == 2 ? request[1] : "");
    }
    throw CommandError(
        fmt::format("Can't execute '{}': only SUBSCRIBE / UNSUBSCRIBE / PING / QUIT are allowed in "
                    "this context",
                    excerpt(command.name)));
  }
  if (command.is("publish", 2, 2)) return publish(client, request[1], request[2]);
  return std::nullopt;
}

void PubSub::remove(Connection& client) {
  // This allocates nothing, because the client may be leaving for lack of memory.
  const auto joined = channels_.extract(&client);
  if (joined.empty()) return;
  for (const std::string& channel : joined.mapped()) remove_subscriber(client, channel);
}

std::string PubSub::subscribe(Connection& client, const Request& request) {
  // Check the limits first, so that a request that is refused changes nothing.
  const std::set<std::string>& joined = channels_of(client);
  std::set<std::string_view> added;
  for (std::size_t i = 1; i < request.size(); ++i) {
    if (request[i].size() > max_channel_name) {
      throw CommandError(
          fmt::format("a channel's name may have at most {} bytes", max_channel_name));
    }
    if (!joined.contains(request[i])) added.insert(request[i]);
  }
  if (joined.size() + added.size() > max_channels) {
    throw CommandError(fmt::format("a client may subscribe to at most {} channels", max_channels));
  }

  std::string reply;
  for (std::size_t i = 1; i < request.size(); ++i) {
    join(client, request[i]);
    reply += confirmation(client, "subscribe", bulk_reply(request[i]), channels_of(client).size());
  }
  client.set_idle_timeout(tickloop::Duration::zero());
  return reply;
}

std::string PubSub::unsubscribe(Connection& client, const Request& request) {
  std::vector<std::string> names(request.begin() + 1, request.end());
  if (names.empty()) names.assign(channels_of(client).begin(), channels_of(client).end());
  // With no channel to name, Redis still confirms once, with a null in the name's place.
  if (names.empty()) return confirmation(client, "unsubscribe", null_reply(protocol_of(client)), 0);

  std::string reply;
  for (const std::string& channel : names) {
    leave(client, channel);
    reply += confirmation(client, "unsubscribe", bulk_reply(channel), channels_of(client).size());
  }
  if (!channels_.contains(&client)) client.set_idle_timeout(idle_timeout_);
  return reply;
}

std::string PubSub::publish(Connection& client, const std::string& channel, std::string_view text) {
  const auto found = subscribers_.find(channel);
  if (found == subscribers_.end()) return integer_reply(0);

  // The subscribers that speak one protocol share one copy. Sending runs no handler, so the set
  // cannot change under the loop, even when a subscriber is dropped.
  SharedReply as_array;
  SharedReply as_push;
  std::string_view own;  // A publisher that is subscribed gets its message after the reply.
  std::int64_t receivers = 0;
  for (Connection* subscriber : found->second) {
    const Protocol protocol = protocol_of(*subscriber);
    SharedReply& message = protocol == Protocol::resp3 ? as_push : as_array;
    if (!message) {
      message = std::make_shared<const std::string>(
          fmt::format("{}3\r\n$7\r\nmessage\r\n{}${}\r\n{}\r\n", push_mark(protocol),
                      bulk_reply(channel), text.size(), text));
    }
    if (subscriber->queued() + message->size() > max_queued) {
      subscriber->abort();
      continue;
    }
    if (subscriber == &client) own = *message;
    if (subscriber == &client || subscriber->send_shared(message)) ++receivers;
  }
  return integer_reply(receivers).append(own);
}

void PubSub::join(Connection& client, const std::string& channel) {
  channels_[&client].insert(channel);
  subscribers_[channel].insert(&client);
}

void PubSub::leave(Connection& client, const std::string& channel) {
  const auto joined = channels_.find(&client);
  if (joined == channels_.end() || joined->second.erase(channel) == 0) return;
  if (joined->second.empty()) channels_.erase(joined);
  remove_subscriber(client, channel);
}

void PubSub::remove_subscriber(Connection& client, const std::string& channel) {
  const auto members = subscribers_.find(channel);
  // The channel is missing if `join` ran out of memory half way.
  if (members == subscribers_.end()) return;
  members->second.erase(&client);
  if (members->second.empty()) subscribers_.erase(members);
}

const std::set<std::string>& PubSub::channels_of(const Connection& client) const {
  static const std::set<std::string> none;
  const auto found = channels_.find(&client);
  return found != channels_.end() ? found->second : none;
}

}  // namespace kv
