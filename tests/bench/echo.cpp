// The server's time for each packet that it echoes, and the allocations that it makes meanwhile.
// "gather" is tickloop with that option and an idle timeout, and "plain" has no option set.
#include <fmt/format.h>

#include "contest.hpp"
#include "counters.hpp"

namespace bench {
namespace {

void add_round_trips(const std::string& name, const std::vector<Entrant>& entrants,
                     std::size_t connections, std::size_t packet_size) {
  add(name, 15, [=, packet = std::string(packet_size, 'x')] {
    return run_contest(entrants, connections, [&](const Contestant& contestant) {
      return round_trip(contestant, packet);
    });
  });
}

double allocations_in_echo(Gather gather) {
  const std::string packet(request_size, 'x');
  const std::size_t at_first = allocations();
  const Contestant contestant(our_echo(gather), 64);
  for (int i = 0; i < 10; ++i) round_trip(contestant, packet);
  const std::size_t when_warm = allocations();
  require(when_warm > at_first, "allocations are not being counted");
  for (int i = 0; i < 1000; ++i) round_trip(contestant, packet);
  return static_cast<double>(allocations() - when_warm);
}

}  // namespace

void add_echo() {
  const Entrant gather{"gather", [] { return our_echo(Gather::on); }};
  const Entrant plain{"plain", [] { return our_echo(Gather::unset); }};
  const Entrant epoll{"epoll", epoll_echo};
  for (const std::size_t connections : {1U, 64U}) {
    add_round_trips(fmt::format("echo/{} at once", connections),
                    {gather,
                     plain,
                     epoll,
                     {"libev", libev.echo},
                     {"libuv", libuv.echo},
                     {"Asio", asio_library.echo}},
                    connections, request_size);
  }
  add_round_trips("echo/bulk/64 KiB", {gather, plain, epoll}, 1, piece_size);
  // Bare epoll returns the whole packet with one send, and the others make a call for each request.
  add_round_trips("echo/pipelined/16 a packet",
                  {{"gather", [] { return our_responder(Gather::on); }},
                   {"plain", [] { return our_responder(Gather::unset); }},
                   epoll,
                   {"libevent", libevent_responder}},
                  64, 16 * request_size);
  add("echo/allocations/in 64000 echoes", 1, [] {
    return Figures{{"gather", allocations_in_echo(Gather::on)},
                   {"plain", allocations_in_echo(Gather::unset)}};
  });
}

}  // namespace bench
