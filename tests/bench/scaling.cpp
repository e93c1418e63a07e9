// Each load at a usual size and at ten times that. Times are this thread's CPU time, so that other
// processes cannot make one send look long.
#include <malloc.h>

#include <deque>
#include <tickloop/tickloop.hpp>

#include "sockets.hpp"

namespace bench {
namespace {

using tickloop::Connection;
using tickloop::Input;
using tickloop::Loop;
using tickloop::Server;

double thread_milliseconds() { return thread_cpu_ns() / 1e6; }

/// What has been used since this was made.
class Consumption {
 public:
  /// Memory that an earlier benchmark freed would otherwise be reused, and go uncounted.
  static double trimmed_resident_bytes() {
    ::malloc_trim(0);
    return resident_bytes();
  }

  [[nodiscard]] double milliseconds() const { return thread_milliseconds() - milliseconds_; }
  [[nodiscard]] double megabytes() const { return (resident_bytes() - bytes_) / 1e6; }

 private:
  double bytes_ = trimmed_resident_bytes();
  double milliseconds_ = thread_milliseconds();
};

template <class Done>
void turn_until(Loop& loop, Done done) {
  const TimePoint limit = steady_now() + 60s;
  while (!done()) {
    require(loop.now() < limit, "a load did not finish");
    loop.poll();
  }
}

/// The server sees each 1,460-byte piece by itself, and looks for the end of the line each time.
Figures long_line(std::size_t mebibytes) {
  const std::string piece(1460, 'x');
  const std::size_t pieces = (mebibytes << 20U) / piece.size();
  const Consumption used;
  Figures figures;
  Loop loop;
  const Server server(loop, "127.0.0.1:0",
                      {.on_data =
                           [&](Connection&, Input& in) {
                             const auto line = in.take_line();
                             if (!line) return;
                             require(line->size() == pieces * piece.size(), "the line was cut");
                             figures = {{"CPU ms", used.milliseconds()}, {"MB", used.megabytes()}};
                           }},
                      {.max_input = 16 << 20});
  const Socket peer(server.address().port());
  for (std::size_t i = 0; i < pieces; ++i) {
    peer.send(piece);
    loop.poll();
  }
  peer.send("\n");
  turn_until(loop, [&] { return !figures.empty(); });
  return figures;
}

/// The queue is kept at this size while the peer reads four times as much.
Figures large_queue(std::size_t mebibytes) {
  const std::size_t size = mebibytes << 20U;
  const std::string piece(16384, 'x');
  Loop loop;
  Connection* sender = nullptr;
  const Server server(loop, "127.0.0.1:0", {.on_open = [&](Connection& peer) { sender = &peer; }});
  const Socket reader(server.address().port(), 1 << 18);
  turn_until(loop, [&] { return sender != nullptr; });

  const Consumption used;
  double longest = 0;
  double megabytes = 0;
  double sampling = 0;
  std::size_t received = 0;
  std::size_t next_sample = 0;
  turn_until(loop, [&] {
    while (sender->queued() < size) {
      const double start = thread_milliseconds();
      require(sender->send(piece), "a send was refused");
      longest = std::max(longest, thread_milliseconds() - start);
    }
    if (received >= next_sample) {
      const double start = thread_milliseconds();
      megabytes = std::max(megabytes, used.megabytes());
      sampling += thread_milliseconds() - start;
      next_sample += size / 3;
    }
    received += reader.drain();
    return received >= 4 * size;
  });
  return {{"CPU ms", used.milliseconds() - sampling},
          {"MB", megabytes},
          {"resident over queued", megabytes * 1e6 / static_cast<double>(size)},
          {"longest send, us", longest * 1e3}};
}

/// All connect at once, and each has one byte echoed. Both ends are counted.
Figures many_clients(std::size_t count) {
  Loop loop;
  Server server(loop, "127.0.0.1:0",
                {.on_data = [](Connection& peer, Input& in) { peer.send(in.take_all()); }});
  const Consumption used;
  std::size_t answered = 0;
  std::deque<tickloop::Client> clients;
  while (clients.size() < count) {
    clients
        .emplace_back(
            loop, server.address(),
            tickloop::Handlers{
                .on_open = [](Connection& peer) { peer.send("x"); },
                .on_data = [&](Connection&, Input& in) { answered += in.take_all().size(); }})
        .connect();
  }
  turn_until(loop, [&] { return answered == count; });
  Figures figures{{"CPU ms", used.milliseconds()}, {"MB", used.megabytes()}};
  // A reset leaves no socket in TIME_WAIT, where it would slow the next run's connects.
  server.for_each([](Connection& peer) { peer.abort(); });
  turn_until(loop, [&] { return server.size() == 0; });
  return figures;
}

/// All are queued by `submit` before any runs. What is left after a trim is the loop's own.
template <class Submit>
Figures many_callbacks(std::size_t count, Submit submit) {
  Loop loop;
  const Consumption used;
  std::size_t ran = 0;
  for (std::size_t i = 0; i < count; ++i) submit(loop, [&ran] { ++ran; });
  const double queueing = used.milliseconds();
  Figures figures{{"MB", used.megabytes()}};
  const double start = thread_milliseconds();
  turn_until(loop, [&] { return ran == count; });
  loop.poll();
  figures["CPU ms"] = queueing + thread_milliseconds() - start;
  figures["MB left"] = used.megabytes();
  ::malloc_trim(0);
  figures["MB left after a trim"] = used.megabytes();
  return figures;
}

Figures many_posts(std::size_t count) {
  return many_callbacks(count, [](Loop& loop, auto task) { loop.post(task); });
}

Figures many_afters(std::size_t count) {
  return many_callbacks(count, [](Loop& loop, auto task) { loop.after(1ms, task); });
}

void add_both_sizes(const std::string& name, Figures (*measure)(std::size_t), std::size_t small,
                    std::size_t large) {
  for (const std::size_t size : {small, large}) {
    add(fmt::format("scaling/{}/{}", name, size), 5, [measure, size] { return measure(size); });
  }
}

}  // namespace

void add_scaling() {
  add_both_sizes("line, MiB", long_line, 1, 10);
  add_both_sizes("queue, MiB", large_queue, 6, 63);
  add_both_sizes("clients", many_clients, 400, 4000);
  add_both_sizes("posts", many_posts, 100'000, 1'000'000);
  add_both_sizes("after", many_afters, 100'000, 1'000'000);
}

}  // namespace bench
