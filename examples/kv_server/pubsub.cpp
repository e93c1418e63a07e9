#include "kv_server/pubsub.hpp"

#include <fmt/format.h>

#include "common/text.hpp"

namespace kv {
namespace {

/// The reply for one channel of a SUBSCRIBE or UNSUBSCRIBE. `count` is how many the client now has.
std::string confirmation(std::string_view command, std::string_view channel, std::size_t count) {
  return fmt::format("*3\r\n{}{}:{}\r\n", bulk_reply(command), bulk_reply(channel), count);
}

std::string arity_error(const std::string& command) {
  return error_reply("wrong number of arguments for '" + command + "' command");
}

}  // namespace

bool PubSub::handles(const Connection& client, const Request& request) const {
  if (channels_.contains(&client)) return true;
  // Every request comes through here, so rule out GET and SET by their length alone.
  if (request[0].size() < std::string_view("publish").size()) return false;
  const std::string name = example::keyword(request[0]);
  return name == "publish" || name == "subscribe" || name == "unsubscribe";
}

std::string PubSub::execute(Connection& client, const Request& request) {
  const std::string name = example::keyword(request[0]);
  const std::size_t arguments = request.size() - 1;
  if (name == "subscribe") return arguments > 0 ? subscribe(client, request) : arity_error(name);
  if (name == "unsubscribe") return unsubscribe(client, request);
  if (!channels_.contains(&client)) {
    return arguments == 2 ? publish(request[1], request[2]) : arity_error(name);
  }

  // A subscriber reads everything as an array that starts with its kind, and so even a pong is one.
  if (name == "ping") {
    if (arguments > 1) return arity_error(name);
    return "*2\r\n" + bulk_reply("pong") + bulk_reply(arguments == 1 ? request[1] : "");
  }
  return error_reply("Can't execute '" + example::one_line(name, 64) +
                     "': only SUBSCRIBE / UNSUBSCRIBE / PING / QUIT are allowed in this context");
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
      return error_reply(
          fmt::format("a channel's name may have at most {} bytes", max_channel_name));
    }
    if (!joined.contains(request[i])) added.insert(request[i]);
  }
  if (joined.size() + added.size() > max_channels) {
    return error_reply(fmt::format("a client may subscribe to at most {} channels", max_channels));
  }

  std::string reply;
  for (std::size_t i = 1; i < request.size(); ++i) {
    join(client, request[i]);
    reply += confirmation("subscribe", request[i], channels_of(client).size());
  }
  client.set_idle_timeout(tickloop::Duration::zero());
  return reply;
}

std::string PubSub::unsubscribe(Connection& client, const Request& request) {
  std::vector<std::string> names(request.begin() + 1, request.end());
  if (names.empty()) names.assign(channels_of(client).begin(), channels_of(client).end());
  // With no channel to name, Redis still confirms once, with a null in the name's place.
  if (names.empty()) return "*3\r\n" + bulk_reply("unsubscribe") + "$-1\r\n:0\r\n";

  std::string reply;
  for (const std::string& channel : names) {
    leave(client, channel);
    reply += confirmation("unsubscribe", channel, channels_of(client).size());
  }
  if (!channels_.contains(&client)) client.set_idle_timeout(idle_timeout_);
  return reply;
}

std::string PubSub::publish(const std::string& channel, std::string_view text) {
  const auto found = subscribers_.find(channel);
  if (found == subscribers_.end()) return integer_reply(0);

  // All the subscribers' queues share this one copy. Sending runs no handler, so the set cannot
  // change under the loop, even when a send overflows a queue.
  const auto message = std::make_shared<const std::string>(fmt::format(
      "*3\r\n$7\r\nmessage\r\n{}${}\r\n{}\r\n", bulk_reply(channel), text.size(), text));
  std::int64_t receivers = 0;
  for (Connection* subscriber : found->second) {
    if (subscriber->send_shared(message)) ++receivers;
  }
  return integer_reply(receivers);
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
