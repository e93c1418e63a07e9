// What it costs to publish to 1,000 subscribers: in writes, and in memory when they do not read.
#include <deque>

#include "counters.hpp"
#include "sockets.hpp"
#include "subjects/subjects.hpp"

namespace bench {
namespace {

constexpr std::size_t subscriber_count = 1000;

/// Connects the subscribers. `buffer` sizes the kernel's buffers at both ends, unless it is zero.
std::deque<Socket> subscribe_to(Publisher& publisher, int buffer) {
  const Listener listener;
  std::deque<Socket> subscribers;
  while (subscribers.size() < subscriber_count) {
    subscribers.emplace_back(listener.port(), buffer);
    const int fd = listener.accept();
    if (buffer > 0) ::setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof(buffer));
    publisher.adopt(fd);
    publisher.poll();
  }
  return subscribers;
}

Figures measure_burst(Publisher& publisher) {
  constexpr int messages = 50;
  const std::deque<Socket> subscribers = subscribe_to(publisher, 0);
  const auto message = std::make_shared<const std::string>(64, 'x');
  const std::size_t before = socket_writes();
  double time = nanoseconds_for([&] { publisher.publish(message, messages); });
  for (const Socket& subscriber : subscribers) {
    const std::size_t expected = messages * message->size();
    for (std::size_t got = subscriber.drain(); got < expected; got += subscriber.drain()) {
      time += nanoseconds_for([&] { publisher.poll(); });
      require(time < 10e9, "a subscriber did not get every message");
    }
  }
  const std::size_t writes = socket_writes() - before;
  require(writes >= subscriber_count, "writes are not being counted");
  return {{"writes", static_cast<double>(writes)}, {"time, ms", time / 1e6}};
}

Figures measure_stalled(Publisher& publisher) {
  // With buffers of the usual size, the kernel would take the whole message off the server's hands.
  const std::deque<Socket> subscribers = subscribe_to(publisher, 4096);
  const double before = heap_bytes();
  publisher.publish(std::make_shared<const std::string>(256 << 10, 'x'), 1);
  for (int i = 0; i < 10; ++i) publisher.poll();
  const auto queued = static_cast<double>(publisher.queued());
  require(queued > 200e6, "most of the message should be waiting for every subscriber");
  return {{"MB held", (heap_bytes() - before) / 1e6}, {"MB queued", queued / 1e6}};
}

void add_publisher(const std::string& name,
                   const std::function<std::unique_ptr<Publisher>()>& create) {
  add("connections/publish/" + name, 3, [create] { return measure_burst(*create()); });
  add("connections/stalled/" + name, 1, [create] { return measure_stalled(*create()); });
}

}  // namespace

void add_publish() {
  add_publisher("gather, shared", [] { return our_publisher(Gather::on, Sending::shared); });
  add_publisher("plain, copies", [] { return our_publisher(Gather::unset, Sending::copies); });
  add_publisher("libevent", libevent_publisher);
}

}  // namespace bench
