// Our coroutines against Asio's: single operations, an echo server, and an idle session's memory.
#include "subjects/coroutines.hpp"

#include <fmt/format.h>

#include "contest.hpp"
#include "counters.hpp"

namespace bench {
namespace {

/// The thread's CPU time and its allocations, for each operation.
Figures measure_repeats(Repeat repeat) {
  constexpr int count = 50'000;
  double time = 0;
  double allocated = 0;
  int marks = 0;
  repeat(count, [&] {
    time = thread_cpu_ns() - time;
    allocated = static_cast<double>(allocations()) - allocated;
    ++marks;
  });
  require(marks == 2, "a coroutine did not finish");
  return {{"CPU", time / count}, {"allocations", allocated / count}};
}

void add_repeats(const std::string& name, Repeat repeat) {
  add("coroutines/" + name, 15, [repeat] { return measure_repeats(repeat); });
}

double echo_requests(const Contestant& contestant) {
  static const std::string request(request_size, 'x');
  return round_trip(contestant, request);
}

/// The heap that a session holds once it has echoed and waits again, and its allocations in an
/// echo.
Figures measure_sessions(const Entrant& entrant) {
  constexpr std::size_t sessions = 2000;
  constexpr int rounds = 10;
  std::unique_ptr<SocketServer> server = entrant.create();
  const double empty = heap_bytes();
  const Contestant contestant(std::move(server), sessions);
  for (int i = 0; i < rounds; ++i) echo_requests(contestant);
  const double bytes = (heap_bytes() - empty) / sessions;
  const std::size_t when_warm = allocations();
  for (int i = 0; i < rounds; ++i) echo_requests(contestant);
  const auto allocated = static_cast<double>(allocations() - when_warm);
  return {{"bytes idle", bytes}, {"allocations", allocated / (rounds * sessions)}};
}

}  // namespace

void add_coroutines() {
  for (const auto& [name, library] :
       {std::pair{"tickloop", our_coroutines}, std::pair{"Asio", asio_coroutines}}) {
    add_repeats(fmt::format("nested call/{}", name), library.call);
    add_repeats(fmt::format("round trip/{}", name), library.round_trip);
    add_repeats(fmt::format("under a timeout/{}", name), library.timed_round_trip);
    add_repeats(fmt::format("spawn/{}", name), library.spawn);
  }
  add_repeats("under a timeout/Asio with ||", asio_round_trip_with_operator);

  const std::vector<Entrant> entrants{{"tickloop", our_coroutines.echo},
                                      {"callbacks", [] { return our_echo(Gather::on); }},
                                      {"Asio", asio_coroutines.echo},
                                      {"Asio with ||", asio_echo_with_operator}};
  for (const std::size_t connections : {1U, 64U}) {
    add(fmt::format("coroutines/echo/{} at once", connections), 15,
        [=] { return run_contest(entrants, connections, echo_requests); });
  }
  for (const Entrant& entrant : entrants) {
    add("coroutines/session/" + entrant.name, 1, [entrant] { return measure_sessions(entrant); });
  }
}

}  // namespace bench
