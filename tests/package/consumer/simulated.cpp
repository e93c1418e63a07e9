// Uses the simulator and a child process: a client must be refused by a host on which nothing
// listens, and `echo` must pass the error's message on.
#include <tickloop/process.hpp>
#include <tickloop/sim.hpp>
#include <tickloop/tickloop.hpp>

using namespace tickloop;

std::error_code dial_an_empty_host() {
  std::error_code error;
  sim::Network net(1);
  net.add_host("hub", [](Loop&) {});
  net.add_host("node", [&](Loop& loop) {
    Client client(loop, "hub:7000",
                  {.on_error = [&](const std::system_error& failure) { error = failure.code(); }});
    client.connect();
    return client;
  });
  net.run_for(std::chrono::seconds(1));
  return error;
}

std::string echo(const std::string& text) {
  Loop loop;
  std::string output;
  const Process child(loop, {"echo", text},
                      {.on_output = [&](Connection&, Input& in) { output += in.take_all(); },
                       .on_exit = [&](ExitStatus) { loop.stop(); }});
  loop.run_for(std::chrono::seconds(30));
  return output;
}

int main() {
  const std::error_code error = dial_an_empty_host();
  const bool echoed = echo(error.message()) == error.message() + "\n";
  return error == std::errc::connection_refused && echoed ? 0 : 1;
}
