// A small cache that speaks the Redis protocol. Try it with `redis-cli -p 7379`.
#include "common/program.hpp"
#include "common/text.hpp"
#include "common/tls.hpp"
#include "kv_server/pubsub.hpp"
#include "kv_server/store.hpp"

using namespace tickloop;

bool is_command(const kv::Request& request, std::string_view name) {
  return request[0].size() == name.size() && example::keyword(request[0]) == name;
}

/// Runs a request of one word or more, and sends the reply. False if the connection is to close.
bool respond(kv::Store& store, kv::PubSub& pubsub, Connection& client, const kv::Request& request) {
  // A web page can make a browser send HTTP to this port, with commands in the body. Like Redis, we
  // hang up at either of the two words that come before any such body.
  if (is_command(request, "post") || is_command(request, "host:")) return false;
  if (is_command(request, "quit")) {
    client.send("+OK\r\n");
    return false;
  }
  if (pubsub.handles(client, request)) return client.send(pubsub.execute(client, request));
  const kv::Reply reply = store.answer(request);
  if (const auto* shared = std::get_if<kv::SharedReply>(&reply)) return client.send_shared(*shared);
  return client.send(std::get<std::string>(reply));
}

/// Answers each request that has arrived. A short request can have a huge reply, so we pause
/// while the client's queue is full. `on_drain` resumes, which offers the rest of the input again.
void serve(kv::Store& store, kv::PubSub& pubsub, Connection& client, Input& in) {
  try {
    auto& parser = client.state<kv::Parser>();
    while (!client.full()) {
      const auto request = parser.take(in);
      if (!request) break;
      if (!request->empty() && !respond(store, pubsub, client, *request)) return client.close();
    }
    if (client.full()) client.pause();
  } catch (const kv::ProtocolError& error) {
    client.send(kv::error_reply(std::string("Protocol error: ") + error.what()));
    client.close();
  } catch (const std::bad_alloc&) {
    // Dropping this client frees its buffers, and the other clients and the keys survive.
    client.abort();
  }
}

/// What is left of the input may have been cut anywhere, so it is not run.
void finish(Connection& client, Input& rest) {
  try {
    if (!rest.empty() || client.state<kv::Parser>().mid_request()) {
      client.send(kv::error_reply("Protocol error: the last request is unfinished"));
    }
    client.close();
  } catch (const std::bad_alloc&) {
    client.abort();
  }
}

int main(int argc, char** argv) try {
  example::Listen listen("127.0.0.1:7379");
  Duration idle_timeout{};
  example::Flags flags(
      "A Redis-protocol cache: PING, ECHO, GET, SET [EX|PX], DEL, EXPIRE, PEXPIRE, TTL, PTTL,\n"
      "PERSIST, DBSIZE, SUBSCRIBE, UNSUBSCRIBE, PUBLISH and QUIT.\n"
      "A request may hold 8 MiB and 16,384 words; an inline one, 64 KiB.\n"
      "A client with over 4 MiB of replies queued is not read until it takes them.\n"
      "A subscriber is dropped once over 32 MiB would be queued for it, or when it has taken\n"
      "none of its queue for 60 s. It may have 1,024 channels, with names of up to 1,024 bytes.");
  flags.add(listen);
  flags.add("--idle-timeout", idle_timeout,
            "Drop a client that is silent this long, unless it is a subscriber; 0 is never");
  example::ServerTls tls_flags(flags);
  if (!flags.parse(argc, argv)) return 0;
  example::allow_many_descriptors();

  Loop loop;
  kv::Store store(loop);
  kv::PubSub pubsub(idle_timeout);
  std::uint64_t connections = 0;
  Server server = listen.serve(
      loop,
      {.on_open = [&](Connection&) { ++connections; },
       .on_data = [&](Connection& client, Input& in) { serve(store, pubsub, client, in); },
       .on_end = finish,
       .on_drain = [](Connection& client) { client.resume(); },
       .on_close = [&](Connection& client, CloseReason, std::error_code) { pubsub.remove(client); },
       .on_error = example::report_failure},
      {.idle_timeout = idle_timeout,
       .max_input = kv::max_unfinished,
       .high_water = 4 << 20,
       .max_output = kv::max_queued,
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
