// The handlers and options of heartbeat_client, which heartbeat_sim runs too.
#pragma once

#include <optional>
#include <string>
#include <tickloop/net/client.hpp>
#include <vector>

namespace heartbeat {

/// A live client times a PING of its own after this many of the server's, and not after each, so as
/// not to double the load.
constexpr std::size_t pings_per_sample = 16;

constexpr tickloop::ClientOptions client_options{.reconnect = true,
                                                 .max_delay = std::chrono::seconds(1)};

struct ClientTally {
  std::size_t opened = 0;
  std::size_t failed = 0;
  std::size_t pings = 0;
  std::size_t live_dropped = 0;
  std::size_t live_cut = 0;  ///< Those of `live_dropped` that did not end cleanly.
  std::string last_error = "no connection was made in time";
  // These two grow until their owner clears them.
  std::vector<tickloop::Duration> round_trips;
  std::vector<tickloop::Duration> silences;
};

/// The state of each connection.
struct Stopwatch {
  // This is the time of our unanswered PING, or of a silent client's last message.
  std::optional<tickloop::TimePoint> since;
};

/// A live client answers each PING. A silent one says one word, and times how long the server takes
/// to drop it. The tally must outlive the client.
tickloop::Handlers client_handlers(tickloop::Loop& loop, ClientTally& tally, bool silent);

}  // namespace heartbeat
