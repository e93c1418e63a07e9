// A small cache that speaks the Redis protocol. Try it with `redis-cli -p 7379`.
#include "common/program.hpp"
#include "common/tls.hpp"
#include "kv_server/pubsub.hpp"
#include "kv_server/session.hpp"

using namespace tickloop;

/// Wraps a handler so that running out of memory drops its client. That frees the client's buffers,
/// and the other clients and the keys survive.
auto or_drop(auto handler) {
  return [handler](Connection& client, auto&... rest) {
    try {
      handler(client, rest...);
    } catch (const std::bad_alloc&) {
      client.abort();
    }
  };
}

/// Runs a command, and sends the reply. False if the connection is to close.
bool respond(kv::Store& store, kv::PubSub& pubsub, Connection& client, kv::Session& session,
             const kv::Command& command) try {
  // A web page can make a browser send HTTP to this port, with commands in the body. Like Redis, we
  // hang up at either of the two words that come before any such body.
  if (command.name == "post" || command.name == "host:") return false;
  if (command.name == "quit") {
    client.send("+OK\r\n");
    return false;
  }
  if (const auto reply = pubsub.answer(client, session.protocol, command))
    return client.send(*reply);
  const kv::Reply reply = session.answer(command, store);
  if (const auto* shared = std::get_if<kv::SharedReply>(&reply)) return client.send_shared(*shared);
  return client.send(std::get<std::string>(reply));
} catch (const kv::CommandError& error) {
  return client.send(error.what());
}

/// Stops reading from a client whose queue is full. One that writes all its requests before it
/// reads would now wait for us for ever, so we close it with an error unless the queue keeps
/// shrinking. Closing discards the rest of its input, which lets it get on to reading.
void wait_for_reader(Connection& client, Timer& check) {
  client.pause();
  check = Timer(*client.loop(), [&client, &check, before = client.queued()]() mutable {
    if (client.queued() < std::exchange(before, client.queued())) return;
    check.stop();
    client.send("-ERR over 64 MiB of replies are unread, so no later request was run\r\n");
    client.close();
  });
  check.start_every(std::chrono::seconds(5));
}

/// Resuming offers the rest of the input again.
void read_on(Connection& client) {
  client.state<kv::Session>().stall_check.stop();
  client.resume();
}

/// Answers each request that has arrived, for as long as the client's queue has room.
void serve(kv::Store& store, kv::PubSub& pubsub, Connection& client, Input& in) try {
  auto& session = client.state<kv::Session>();
  while (!client.full()) {
    auto request = session.parser.take(in);
    if (!request) break;
    if (request->empty()) continue;
    if (!respond(store, pubsub, client, session, kv::Command(std::move(*request))))
      return client.close();
  }
  if (client.full()) wait_for_reader(client, session.stall_check);
} catch (const kv::ProtocolError& error) {
  client.send(kv::error_reply(std::string("Protocol error: ") + error.what()));
  client.close();
}

/// What is left of the input may have been cut anywhere, so it is not run.
void finish(Connection& client, Input& rest) {
  if (!rest.empty() || client.state<kv::Session>().parser.mid_request()) {
    client.send(kv::error_reply("Protocol error: the last request is unfinished"));
  }
  client.close();
}

int main(int argc, char** argv) try {
  example::Listen listen("127.0.0.1:7379");
  Duration idle_timeout{};
  example::Flags flags(
      "A Redis-protocol cache: PING, ECHO, GET, SET [EX|PX], DEL, EXPIRE, PEXPIRE, TTL, PTTL,\n"
      "PERSIST, DBSIZE, SUBSCRIBE, UNSUBSCRIBE, PUBLISH, HELLO, AUTH, INFO, SELECT 0, QUIT and\n"
      "CLIENT ID|GETNAME|SETNAME|SETINFO. It speaks RESP2 and RESP3, and has no passwords.\n"
      "A request may hold 8 MiB and 16,384 words; an inline one, 64 KiB.\n"
      "A client with over 64 MiB of replies queued is not read until it takes them. If its queue\n"
      "does not shrink for 5 s, it is sent those replies and an error, and is closed.\n"
      "Any client is dropped when it has taken none of its queue for 60 s.\n"
      "A subscriber is dropped when a message would take its queue over 32 MiB.\n"
      "It may have 1,024 channels, with names of up to 1,024 bytes.\n"
      "Keys are never evicted. SET is refused when under about 1 MiB of memory would be left,\n"
      "and a client is dropped when there is no memory for its request or its reply.");
  flags.add(listen);
  flags.add("--idle-timeout", idle_timeout,
            "Drop a client that is silent this long, unless it is a subscriber; 0 is never");
  example::ServerTls tls_flags(flags);
  if (!flags.parse(argc, argv)) return 0;
  example::allow_many_descriptors();

  Loop loop;
  kv::Store store(loop);
  kv::PubSub pubsub(idle_timeout);
  std::int64_t connections = 0;
  Server server = listen.serve(
      loop,
      {.on_open =
           or_drop([&](Connection& client) { client.state<kv::Session>().id = ++connections; }),
       .on_data = or_drop([&](Connection& client, Input& in) { serve(store, pubsub, client, in); }),
       .on_end = or_drop(finish),
       .on_drain = or_drop(read_on),
       .on_close = [&](Connection& client, CloseReason, std::error_code) { pubsub.remove(client); },
       .on_error = example::report_failure},
      {.idle_timeout = idle_timeout,
       .max_input = kv::max_unfinished,
       .high_water = 64 << 20,
       .max_output = 0,  // `serve` and `PubSub` each bound what they queue.
       .gather = true,
       .tls = tls_flags.load()});
  const example::ShutdownOnSignal shutdown(loop, server);
  const auto reload = tls_flags.reload_on_hangup(loop);
  example::announce(server.address());
  loop.run();

  fmt::print("served {} connections, holding {} keys\n", connections, store.size());
  example::flush_output();
} catch (const std::exception& error) {
  return example::report_failure(error);
}
