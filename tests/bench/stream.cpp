// The server's time for each 64 KiB piece of a download, which it sends faster than it is read.
#include "contest.hpp"

namespace bench {
namespace {

/// The client takes 8 MiB, which is more than a socket holds, so the server has to wait for room.
double time_for_a_piece(const Contestant& contestant) {
  double time = 0;
  std::size_t got = 0;
  while (got < 128 * piece_size) {
    time += contestant.turn();
    require(time < 10e9, "a server stopped sending");
    while (const std::size_t count = contestant.clients[0].drain()) got += count;
  }
  return time * piece_size / static_cast<double>(got);
}

}  // namespace

void add_stream() {
  add("connections/stream/64 KiB", 15, [] {
    return run_contest({{"gather", [] { return our_source(Gather::on); }},
                        {"plain", [] { return our_source(Gather::unset); }},
                        {"epoll", epoll_source}},
                       1, time_for_a_piece);
  });
}

}  // namespace bench
