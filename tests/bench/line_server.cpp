// Echoes lines, with an idle timeout, until it is killed. It gathers if its argument is "gather".
// It is a program of its own so that its resident memory holds nothing but the connections.
#include <cstdio>
#include <tickloop/tickloop.hpp>

using namespace tickloop;

int main(int argc, char** argv) {
  std::optional<bool> gather;
  if (argc > 1 && std::string_view(argv[1]) == "gather") gather = true;
  const auto echo_lines = [](Connection& peer, Input& in) {
    while (const auto line = in.take_line()) peer.send(std::string(*line) + "\n");
  };
  Loop loop;
  const Server server(loop, "127.0.0.1:0", {.on_data = echo_lines},
                      {.idle_timeout = std::chrono::hours(2), .gather = gather});
  fmt::print("listening on {}\n", server.address());
  std::fflush(stdout);
  loop.run();
}
