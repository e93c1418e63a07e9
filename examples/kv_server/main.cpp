// A small cache that speaks the Redis protocol. Try it with `redis-cli -p 7379`.
#include "common/program.hpp"
#include "kv_server/store.hpp"

using namespace tickloop;

/// Answers all the requests that came together in one write. A short request can have a huge reply,
/// so while the client's queue is full, the rest of its input waits for `on_drain`.
void serve(kv::Store& store, Connection& client, Input& in) {
  std::string replies;
  try {
    while (!client.full()) {
      auto request = kv::take_request(in);
      if (!request) break;
      if (!request->empty()) replies += store.execute(std::move(*request));
      if (replies.size() >= 65536 && !client.send(std::exchange(replies, {})))
        return client.close();
    }
    client.send(replies);
    if (client.full()) client.pause();
  } catch (const kv::ProtocolError& error) {
    client.send(replies + kv::error_reply(std::string("Protocol error: ") + error.what()));
    client.close();
  }
}

/// What is left of the input may have been cut anywhere, so it is not run.
void finish(Connection& client, Input& rest) {
  if (!rest.empty()) client.send(kv::error_reply("Protocol error: the last request is unfinished"));
  client.close();
}

int main(int argc, char** argv) try {
  Address address = "127.0.0.1:7379";
  example::Flags flags(
      "A Redis-protocol cache: PING, ECHO, GET, SET [EX|PX], DEL, EXPIRE, PEXPIRE, TTL, PTTL,\n"
      "PERSIST and DBSIZE. A request may hold 8 MiB and 16,384 words; an inline one, 64 KiB.\n"
      "A client with over 4 MiB of replies queued is not read until it takes them.");
  flags.add("--listen", address, "HOST:PORT, PORT or unix:PATH");
  if (!flags.parse(argc, argv)) return 0;
  example::allow_many_descriptors();

  Loop loop;
  kv::Store store(loop);
  std::uint64_t connections = 0;
  Server server(loop, address,
                {.on_open = [&](Connection&) { ++connections; },
                 .on_data = [&](Connection& client, Input& in) { serve(store, client, in); },
                 .on_end = finish,
                 .on_drain = [](Connection& client) { client.resume(); },
                 .on_error = example::report_failure},
                {.max_input = kv::max_unfinished, .high_water = 4 << 20});
  const example::ShutdownOnSignal shutdown(loop, server);
  example::announce(server.address());
  loop.run();

  fmt::print("served {} connections, holding {} keys\n", connections, store.size());
} catch (const std::exception& error) {
  return example::report_failure(error);
}
