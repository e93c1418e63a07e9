#include "heartbeat/client.hpp"

#include <utility>

#include "common/text.hpp"

namespace heartbeat {

using namespace tickloop;

Handlers client_handlers(Loop& loop, ClientTally& tally, bool silent) {
  const auto ping = [&loop](Connection& server) {
    auto& since = server.state<Stopwatch>().since;
    if (since) return;
    since = loop.read_clock();
    server.send("PING\n");
  };
  const auto read_lines = [&loop, &tally, ping](Connection& server, Input& in) {
    while (const auto line = in.take_line()) {
      const std::string word = example::keyword(*line);
      if (auto& since = server.state<Stopwatch>().since; word == "pong" && since) {
        tally.round_trips.push_back(loop.read_clock() - *std::exchange(since, std::nullopt));
      } else if (word == "ping") {
        server.send("PONG\n");
        if (++tally.pings % pings_per_sample == 0) ping(server);
      }
    }
  };
  return {.on_open =
              [&tally, ping](Connection& server) {
                ++tally.opened;
                ping(server);
              },
          .on_data = silent ? Callback<void(Connection&, Input&)>() : read_lines,
          .on_close =
              [&loop, &tally, silent](Connection& server, CloseReason why, std::error_code) {
                if (silent) {
                  tally.silences.push_back(loop.read_clock() - *server.state<Stopwatch>().since);
                } else {
                  ++tally.live_dropped;
                  if (!is_clean(why)) ++tally.live_cut;
                }
              },
          .on_error =
              [&tally](const std::system_error& error) {
                ++tally.failed;
                tally.last_error = error.what();
              }};
}

}  // namespace heartbeat
