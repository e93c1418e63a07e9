// An echo exchange, in a project that is not tickloop's.
#include <tickloop/tickloop.hpp>

int main() {
  using namespace tickloop;
  Loop loop;
  std::string reply;
  const Server server(loop, "0",
                      {.on_data = [](Connection& peer, Input& in) { peer.send(in.take_all()); }});
  Client client(loop, server.address(),
                {.on_open = [](Connection& peer) { peer.send("hello\n"); },
                 .on_data =
                     [&](Connection&, Input& in) {
                       reply = in.take_line().value_or("");
                       if (!reply.empty()) loop.stop();
                     }});
  client.connect();
  loop.run_for(std::chrono::seconds(30));
  fmt::print("tickloop {} said \"{}\"\n", version, reply);
  return reply == "hello" ? 0 : 1;
}
