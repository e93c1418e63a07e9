// Uses every public name. It is never run: linking it shows that the shared library exports them.
#include <tickloop/coro/process.hpp>
#include <tickloop/loop_group.hpp>
#include <tickloop/tickloop.hpp>
#include <tickloop/timer/heap.hpp>
#include <tickloop/timer/ring.hpp>
#include <tickloop/timer/tree.hpp>
#include <tickloop/timer/wheel.hpp>
#include <tickloop/worker_pool.hpp>

namespace public_names {

using namespace tickloop;
using namespace std::chrono_literals;

/// Compiles only if each value converts to the type in its place.
template <class... Types>
void are(std::type_identity_t<Types>... /*values*/) {}

template <TimerQueue Queue>
void use_queue(TimePoint now) {
  Queue queue(now);
  typename Queue::Node node;
  Budget budget(10);
  budget.spend(Budget().left());
  queue.start(node, now);
  are<bool, bool, TimePoint, std::size_t>(queue.stop(node), node.active(), node.deadline(),
                                          queue.size());
  are<TimerNode*, TimerNode*, TimerNode*>(queue.first_due(now, budget), pop_due(queue, now),
                                          pop_due(queue, now, budget));
  are<std::optional<TimePoint>>(queue.next_wake());
}

void use_queues(TimePoint now, TimerNode& from, TimerNode& to) {
  use_queue<TimerHeap>(now);
  use_queue<TimerTree>(now);
  use_queue<TimerRing<>>(now);
  use_queue<TimerRing<RingSearch::step, 8, 1000>>(now);
  use_queue<TimerRing<RingSearch::heap>>(now);
  use_queue<TimerWheel<ClockShape>>(now);
  use_queue<TimerWheel<SkynetShape>>(now);
  use_queue<TimerWheel<WheelShape<1000, 4, 4>>>(now);
  TimerWheel<DefaultShape> wheel;
  wheel.transfer(from, to);
  are<bool, Duration, std::size_t>(TimerWheel<>::started_since(to, wheel.starts()),
                                   DefaultShape::tick, DefaultShape::slots[0]);
}

void use_values() {
  are<int, int, int, std::string_view>(version_major, version_minor, version_patch, version);
  const AnyDuration duration = 1.5s;
  are<Duration, Duration, bool>(duration, duration.get(), duration < AnyDuration());
  are<TimePoint, TimePoint>(AnyTime(TimePoint() + 1.5s).get(), later_by(TimePoint(), 1h));
  are<std::chrono::sys_time<Duration>>(AnyWallTime(std::chrono::system_clock::now() + 1.5s).get());
  Io io = (Io::none | Io::read | Io::write) & ~(Io::error | Io::hangup);
  io |= Io();
  io &= Io::read;
  are<bool, bool, bool, bool>(io == Io::read, static_cast<bool>(io), TimerId() < TimerId(),
                              static_cast<bool>(TimerId()));
  are<std::size_t>(std::hash<TimerId>()(TimerId()));
  const Callback<void(int)> callback = [owned = std::make_unique<int>()](int) {};
  if (callback && Task(nullptr)) callback(1);
}

void use_loop() {
  Loop loop({.wake = Wake::timerfd,
             .resolution = 1ms,
             .spin = 1us,
             .time_slice = 1us,
             .manual_clock = true});
  loop.run();
  loop.stop();
  loop.stall(1s);
  loop.post([] {});
  are<bool, bool, bool, bool>(loop.run_for(1s), loop.run_once(), loop.poll(), loop.advance(1s));
  are<TimePoint, TimePoint, int, std::optional<TimePoint>>(loop.now(), loop.read_clock(), loop.fd(),
                                                           loop.next_deadline());
  const Mailbox box = loop.mailbox();
  are<bool, bool, Mailbox>(box.post([] {}), loop.cancel(loop.after(1s, [] {})), Mailbox());
  are<TimerId, TimerId, TimerId>(loop.at(loop.now(), [] {}), loop.every(1s, [] {}),
                                 loop.every(
                                     1s, [] {}, Missed::burst));

  loop.reset_stats();
  loop.on_error([](const std::system_error&) {});
  const Stats stats = loop.stats();
  const Lateness& late = stats.lateness;
  are<std::uint64_t>(stats.turns + stats.wakeups + stats.events + stats.timers_run +
                     stats.tasks_run + stats.timerfd_arms + stats.failed_handshakes);
  are<Duration>(stats.busy + stats.idle + stats.longest_turn + late.p50 + late.p90 + late.p99 +
                late.max);
  are<std::string, std::string_view, std::string>(
      to_string(stats), to_string(Wake::timeout),
      fmt::format("{} {:>9}", stats, LoopOptions().wake));

  TimerThread timers;
  are<TimerId, TimerId, bool>(timers.after(1s, box, [] {}), timers.at(loop.now(), box, [] {}),
                              timers.cancel(timers.every(1s, box, [] {})));
}

void use_handles(Loop& loop) {
  Timer timer;
  timer = Timer(loop, [] {});
  timer.start(1s);
  timer.start_at(loop.now());
  timer.start_every(1s);
  timer.start_every(1s, Missed::skip);
  timer.start_every_at(loop.now(), 1s);
  timer.start_every_at(loop.now(), 1s, Missed::delay);
  are<bool, bool, TimePoint, std::uint64_t, Loop*>(timer.stop(), timer.active(), timer.deadline(),
                                                   timer.missed(), timer.loop());
  Watcher watcher;
  watcher = Watcher(loop, 0, Io::read, [](Io) {});
  watcher.set(watcher.interest());
  watcher.set(0, Io::read);
  are<int, Loop*>(watcher.fd(), watcher.loop());
  are<Signal, Signal, BeforeWait, BeforeWait>({}, Signal(loop, SIGTERM, [] {}), {},
                                              BeforeWait(loop, [] {}));
}

void use_address(const Address& address) {
  are<Address, Address, Address, Address>({}, "7000", std::string("7000"),
                                          std::string_view("7000"));
  are<Address>({"::1", 7000});
  using Family = Address::Family;
  are<std::vector<Family>>(
      {address.family(), Family::none, Family::ipv4, Family::ipv6, Family::name, Family::local});
  are<std::string, std::uint16_t, Address, std::vector<Address>>(
      address.host(), address.port(), address.with_port(1), address.resolve());
  are<bool, bool, std::size_t>(address == Address(), address < Address(),
                               std::hash<Address>()(address));
  are<std::string, std::string>(to_string(address), fmt::format("{}", address));
}

void use_connection(Connection& peer, Input& in) {
  are<std::string_view, std::string_view, std::size_t, bool>(in.view(), in.take_all(),
                                                             Input("").size(), in.empty());
  are<std::optional<std::string_view>, std::optional<std::string_view>>(in.take(1), in.take_line());
  peer.shutdown();
  peer.close();
  peer.abort();
  peer.pause();
  peer.resume();
  peer.set_idle_timeout(1s);
  peer.set_heartbeat(1s);
  are<bool, std::size_t, bool, const Address&, int>(peer.send("x"), peer.queued(), peer.full(),
                                                    peer.peer(), peer.fd());
  set_socket_option(peer.fd(), 1, 1, 1);
  set_socket_option(peer.fd(), 1, 1, std::array{1, 0});
  are<bool>(peer.closing());
  are<Address, Address, Loop*, bool>(peer.local(), peer.peer().unmapped(), peer.loop(),
                                     static_cast<bool>(peer.ref()));
  are<bool, bool>(peer.send_shared(std::make_shared<const std::string>("x")),
                  peer.send_file(3, 0, 1));
  are<std::optional<std::string_view>>(in.take_until("x"));
  peer.set_idle_counts_sends(true);
  are<int&, int&>(peer.emplace_state<int>(1), peer.state<int>());
  const ConnectionRef ref = peer.ref();
  Hold hold = peer.hold();
  hold = Hold();
  are<Connection*, bool, bool>(hold.get(), static_cast<bool>(hold), static_cast<bool>(ref));
  are<Connection*, bool, bool, std::size_t>(ref.get(), ref == ConnectionRef(),
                                            ref < ConnectionRef(), std::hash<ConnectionRef>()(ref));
}

Handlers use_handlers() {
  are<std::vector<CloseReason>>(
      {CloseReason::closed, CloseReason::peer_closed, CloseReason::shutdown, CloseReason::aborted,
       CloseReason::error, CloseReason::idle_timeout, CloseReason::send_timeout,
       CloseReason::linger_timeout, CloseReason::input_overflow, CloseReason::output_overflow});
  return {.on_open = [](Connection&) {},
          .on_data = use_connection,
          .on_end = use_connection,
          .on_drain = [](Connection&) {},
          .on_heartbeat = [](Connection&) {},
          .on_close =
              [](Connection&, CloseReason why, std::error_code) {
                are<bool, std::string_view, std::string>(is_clean(why), to_string(why),
                                                         fmt::format("{}", why));
              },
          .on_error = [](const std::system_error&) {}};
}

void use_sockets(Loop& loop) {
  const ConnectionOptions options{.idle_timeout = 1s,
                                  .heartbeat = 1s,
                                  .send_timeout = 1s,
                                  .linger = 1s,
                                  .max_input = 1,
                                  .high_water = 1,
                                  .max_output = 1,
                                  .pause_when_full = true,
                                  .no_delay = true,
                                  .gather = true,
                                  .idle_counts_sends = true,
                                  .keepalive = 1s,
                                  .timer_slack = 1s};
  Server server(loop, "0", use_handlers(), options,
                ServerOptions{.backlog = 1,
                              .max_connections = 1,
                              .reuse_port = true,
                              .ipv6_only = true,
                              .remove_stale = true,
                              .file_mode = 0600});
  are<Server, Server, int>(Server::from_listener(loop, 3, {}),
                           Server::from_listener(loop, 3, {}, options, ServerOptions()),
                           server.listener_fd());
  are<Server, Server, Server, Server>({}, {loop, "0", {}}, Server::without_listener(loop, {}),
                                      Server::without_listener(loop, {}, options));
  are<Address, std::size_t, Connection&>(server.address(), server.size(), server.adopt(3));
  are<Connection&>(server.adopt(0, 1));
  server.for_each([](Connection&) {});
  server.stop_listening();
  server.shutdown(1s);
  server.shutdown(1s, [] {});

  Client client(loop, "1", {}, options,
                ClientOptions{.connect_timeout = 1s,
                              .reconnect = true,
                              .first_delay = 1s,
                              .max_delay = 1s,
                              .reset_after = 1s,
                              .attempt_delay = 1s});
  client.add_address("2");
  client.before_connect([](int, const Address&) {});
  client.connect();
  client.close();
  are<Connection*, Client, Client>(client.connection(), {}, {loop, "1", {}});

  UdpSocket socket(loop, "0",
                   UdpHandlers{.on_datagram = [](std::string_view, const Address&) {},
                               .on_error = [](const std::system_error&) {},
                               .on_writable = [] {}},
                   UdpOptions{.max_datagram = 1,
                              .reuse_port = true,
                              .ipv6_only = true,
                              .remove_stale = true,
                              .gather = true});
  are<std::error_code, int, UdpSocket, UdpSocket>(socket.send_to("x", socket.address()),
                                                  socket.fd(), {}, {loop, "0", {}});
  are<std::error_code, Address>(socket.send_from("1", "x", "2"), socket.destination());
  are<Lookup, Lookup>({}, {loop, "name:1", [](const std::vector<Address>&, std::error_code) {}});
}

void use_clocks(Loop& loop) {
  Timer().set_slack(1s);
  loop.set_wall_clock(loop.wall_now());
  loop.suspend(1s);
  WallTimer wall(loop, [] {});
  wall.start_at(std::chrono::system_clock::now());
  wall.start_every(1s);
  wall.start_every(2s, 1s);
  are<bool, bool, std::chrono::system_clock::time_point, std::uint64_t, Loop*, WallTimer>(
      wall.stop(), wall.active(), wall.deadline(), wall.missed(), wall.loop(), {});
  BootTimer boot(loop, [] {});
  boot.start(1s);
  boot.start_every(1s);
  are<bool, bool, Duration, std::uint64_t, Loop*, BootTimer>(
      boot.stop(), boot.active(), boot.deadline(), boot.missed(), boot.loop(), {});
}

co::Async<> use_socket(co::Socket peer) {
  are<Hold>(peer.hold());
  using Text = std::optional<std::string>;
  are<Text, Text, Text>(co_await peer.read_some(), co_await peer.read(1),
                        co_await peer.read_line());
  are<std::size_t>(co_await peer.read_into({}));
  are<std::optional<int>>(co_await peer.read_with([](Input&) { return std::optional(1); }));
  co_await peer.write("x");
  co_await peer.heartbeat();
  co_await peer.close();
  peer.shutdown();
  peer.abort();
  are<bool, bool, const Address&, Connection*>(peer.send("x"), peer.send_shared({}), peer.peer(),
                                               peer.connection());
  peer = co_await co::connect("1", ConnectionOptions(), ClientOptions());
  peer = co_await co::connect("1");
  are<Text, bool>(co_await peer.read_until("x"), peer.send_file(3, 0, 1));
  co_await co::all(peer.wait_for_room(), peer.flush(), peer.wait_for_end(), peer.wait_for_close());
  const std::vector<Address> addresses;
  peer = co_await co::connect_any(addresses, ConnectionOptions(), ClientOptions());
  peer = co_await co::adopt(3, {});
  peer = co_await co::adopt(0, 1, ConnectionOptions());
  Server server;
  co_await co::shutdown(server, 1s);
}

co::Async<> use_processes(Loop& loop, const std::vector<std::string>& variables) {
  const ProcessOptions options{.input = Stdio::pipe,
                               .output = Stdio::inherit,
                               .errors = Stdio::null,
                               .merge_errors = true,
                               .own_group = true,
                               .directory = "/",
                               .environment = variables,
                               .clear_environment = true};
  Process process(loop, {"ls", "-l"},
                  ProcessHandlers{.on_output = use_connection,
                                  .on_errors = use_connection,
                                  .on_drain = [](Connection&) {},
                                  .on_exit = [](ExitStatus) {}},
                  options);
  are<Connection*, Connection*, Connection*, bool, int, Process>(
      process.input(), process.output(), process.errors(), process.signal(1), process.pid(), {});
  co::Process child(loop, {"ls"}, options);
  are<co::Socket&, co::Socket&, co::Socket&, bool, int, co::Process>(
      child.input(), child.output(), child.errors(), child.signal(1), child.pid(), {});
  const ExitStatus status = co_await child.wait();
  are<int, int, bool, bool, std::string>(status.code, status.signal, status.output_cut,
                                         status.success(), fmt::format("{}", status));
}

co::Async<> use_waits(Loop& loop) {
  co_await co::all(co::readable(0), co::writable(1));
  co::Signals signals(loop, SIGINT, SIGTERM);
  co::Ticker ticker(loop, 1s, Missed::burst);
  are<int, std::uint64_t>(co_await signals.wait(), co_await ticker.wait());
  co::UdpSocket socket;
  socket = co::UdpSocket(loop, "1", UdpOptions());
  const co::Datagram datagram = co_await socket.receive();
  are<std::error_code, std::error_code, std::error_code>(
      socket.send_to(datagram.bytes, datagram.from), socket.reply(datagram, "x"),
      socket.send_from(datagram.to, "x", datagram.from));
  are<Address, int>(socket.address(), socket.fd());
  co::Group group = co_await co::open_group();
  group.spawn(use_waits, std::ref(loop));
}

co::Async<int> use_coroutines(WorkerPool* pool) {
  Loop& loop = co_await co::this_loop();
  co_await co::timeout(1s, co::sleep_until(loop.now()));
  are<bool>(co_await co::within(1s, co::yield()));
  co::Channel<int> channel(1);
  are<bool, bool>(co_await channel.send(1), channel.try_send(1));
  are<bool>(co_await channel.emplace(1));
  are<std::variant<std::optional<int>, std::monostate>>(
      co_await co::race(channel.receive(), co::sleep(1s)));
  const int named = 1;
  are<bool, bool>(channel.try_send(named), co::Pending<>(loop).completer().set());
  channel.close();
  co::Event event;
  event.set();
  event.reset();
  co::Semaphore semaphore(1);
  are<std::tuple<std::monostate, co::Semaphore::Permit>>(
      co_await co::all(event.wait(), semaphore.acquire()));
  co_await co::with_group([](co::Group& group) -> co::Async<> {
    group.spawn(use_socket, co::Socket());
    co_await group.join();
  });
  co::Pending<int> pending(loop);
  const co::Pending<int>::Completer completer = pending.completer();
  are<bool, bool>(completer.set(1), completer.fail(std::make_exception_ptr(co::TimedOut())));
  co_return co_await pending.wait() + co_await co::offload(
                                          *pool, [](int x) { return x; }, 1);
}

void use_jobs(Loop& loop, const co::SocketError& error) {
  co::Job job = co::spawn(loop, use_coroutines, nullptr);
  job.cancel();
  are<bool, int, CloseReason>(job.active(), co::run(loop, use_coroutines, nullptr), error.reason());
  are<Server, Server>(co::serve(loop, "1", use_socket, {}, {}),
                      co::serve_listener(loop, 3, use_socket, {}, {}));
  are<Server, Server>(co::serve(loop, "1", use_socket), co::serve_listener(loop, 3, use_socket));
  const auto on_error = [](const std::system_error&) {};
  are<Server, Server>(co::serve(loop, "1", use_socket, {}, {}, on_error),
                      co::serve_listener(loop, 3, use_socket, {}, {}, on_error));
}

void use_pool(Loop& loop) {
  WorkerPool usual;
  WorkerPool pool(WorkerPoolOptions{.threads = 1, .max_waiting = 1});
  Work work = pool.submit(
      loop, [] { return 1; }, [](std::future<int>) {});
  work = usual.submit(
      loop, [](const std::stop_token&) {}, [](std::future<void>) {});
  are<bool, Work>(work.active(), {});
  work.cancel();
}

co::Async<> use_loop_group(Loop& loop) {
  const auto make = [address = unused_address("0")](Loop& own, LoopGroup<Server>&, std::size_t) {
    return Server(own, address, {}, {}, {.reuse_port = true});
  };
  LoopGroup<Server> usual(1, make);
  LoopGroup<Server> group(2, make, LoopGroupOptions{.grace = 1s, .loop = {}});
  group.call(loop, 0, &Server::size, [](std::future<std::size_t>) {});
  are<std::size_t, Address>(group.size(), group.call_and_wait(0, &Server::address));
  are<std::size_t>(co_await co::call(group, 1, &Server::size));
  are<std::system_error>(LoopGroupStopped());
  group.stop();
  group.wait();
}

}  // namespace public_names
