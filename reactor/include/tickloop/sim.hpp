// A simulated network, on which unchanged servers and clients meet partitions, loss and crashes.
// Link `tickloop::sim`.
//
//   sim::explore(100, {.latency = 20ms, .loss = 0.01}, [](sim::Network& net) {
//     auto hub = net.add_host("hub", [](Loop& loop) { return make_server(loop, "hub:7000"); });
//     auto node = net.add_host("node", make_client);
//     net.run_until([&] { return hub->size() == 1; }, 1min);
//     net.partition(hub, node);
//     net.run_for(31s);
//   });
//
// A network, its hosts and all that runs on them belong to the thread that made the network.
//
// A host has 65,536 descriptors and 28,232 outgoing ports. A socket's buffers hold 256 KiB to send
// and 128 KiB to receive. The socket options of keepalive, buffer sizes, address reuse and a linger
// of zero take effect; TCP_NODELAY, SO_PRIORITY and the type of service are only stored; and others
// throw. Only the hosts' names and `localhost` resolve. An address in 127.0.0.0/8 that no host has
// is silent, and any other is unreachable. In a host's `Stats`, `idle` and `wakeups` stay at zero.
// Running out of memory within a simulated kernel ends the process.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <tickloop/loop.hpp>
#include <tickloop/net/address.hpp>
#include <type_traits>
#include <vector>

namespace tickloop::sim {

namespace detail {

class Machine;
class World;

/// What a host's function has returned.
struct Program {
  virtual ~Program() = default;
};

template <class T>
struct ProgramOf final : Program {
  // The result is made in its place, so it need not be movable.
  template <class Main>
  ProgramOf(Main& main, Loop& loop) : result(main(loop)) {}

  T result;
};

using Starter = Callback<void(Loop&, std::unique_ptr<Program>&)>;

}  // namespace detail

/// One direction between two hosts. Fill in what you need with designated initialisers. Whatever
/// takes one throws `std::invalid_argument` if a field is out of range.
struct Link {
  /// How long a packet takes. It must be positive.
  AnyDuration latency = std::chrono::milliseconds(1);
  /// Each packet takes up to this much longer. That reorders datagrams, and never a stream.
  AnyDuration jitter{};
  /// The share of packets that are lost, from 0 to 1.
  double loss = 0;
  /// The share of packets that arrive twice, from 0 to 1.
  double duplication = 0;
  /// Zero is no limit.
  std::uint64_t bytes_per_second = 0;
};

/// A machine that runs one program. This is a handle, and copies refer to the same host. The
/// network owns the host, which goes on without a handle. A callback of any host may make any of
/// these calls. Those that act throw `std::logic_error` once the network is gone.
class Host {
 public:
  // There is no move, so that a handle is never empty.
  Host(const Host&) = default;
  Host& operator=(const Host&) = default;
  ~Host() = default;

  /// The name that it was given, in lower case.
  [[nodiscard]] const std::string& name() const noexcept;
  /// Its IPv4 address, with this port.
  [[nodiscard]] Address address(std::uint16_t port) const;
  /// Its IPv6 address, with this port.
  [[nodiscard]] Address ipv6_address(std::uint16_t port) const;
  /// False once it has been killed or powered off, or has stopped its loop, until `restart`.
  [[nodiscard]] bool running() const noexcept;
  /// The program's loop. Throws `std::logic_error` while the host is down.
  [[nodiscard]] Loop& loop() const;

  /// Ends the program as SIGKILL would. The host's kernel closes its sockets, with a FIN or a
  /// reset, and refuses new callers. No handler runs, and what destructors send goes nowhere.
  void kill() const;
  /// Ends the program, and the host sends and answers nothing from now on.
  void power_off() const;
  /// Kills the program if it is running, turns the power on, and calls the host's function again
  /// with a new loop. Throws what that throws.
  void restart() const;
  /// The program runs nothing for this long from now, as if its thread were blocked. Its kernel
  /// goes on acknowledging. If its own callback asks for this, it first finishes that turn.
  void stall(AnyDuration duration) const;
  /// Sends the program a signal. If no `Signal` watches it, it has its default action, which for
  /// most is to kill. Throws `std::invalid_argument` if there is no such signal, or if it would
  /// stop the program: use `stall` for that.
  void signal(int number) const;
  /// Steps the host's wall clock, which begins at the start of 2030, UTC.
  void set_wall_clock(AnyWallTime time) const;

  /// Handles are equal if they refer to one host.
  friend bool operator==(const Host&, const Host&) noexcept = default;

 private:
  friend class Network;
  template <class>
  friend class HostOf;

  explicit Host(std::shared_ptr<detail::Machine> machine) noexcept : machine_(std::move(machine)) {}
  [[nodiscard]] detail::Program& program() const;

  std::shared_ptr<detail::Machine> machine_;
};

/// A host whose function returns a `T`.
template <class T>
class HostOf : public Host {
 public:
  /// What the function last returned. Throws `std::logic_error` while the host is down.
  T& operator*() const { return static_cast<detail::ProgramOf<T>&>(program()).result; }
  /// The same. If the result is a pointer of any kind, this reaches what it points to.
  decltype(auto) operator->() const {
    if constexpr (std::is_pointer_v<T> || requires(T & result) { result.operator->(); }) {
      return **this;
    } else {
      return std::addressof(**this);
    }
  }

 private:
  friend class Network;
  explicit HostOf(const Host& host) noexcept : Host(host) {}
};

/// Any number of hosts, with one clock that moves only in `run_for` and `run_until`. The same seed
/// and the same calls give the same run. What takes a host throws `std::invalid_argument` if it is
/// another network's.
class Network {
 public:
  /// `link` holds between any two hosts, until `set_link`.
  explicit Network(std::uint64_t seed, const Link& link = {});
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  /// Powers every host off, the newest first. A host's callback may not destroy its network.
  ~Network();

  /// Adds a host, whose name then resolves on every host, and calls `main(Loop&)`, now and at each
  /// `restart`. That sets the program up and returns what must live on, such as its `Server`; it
  /// does not run the loop. The host owns the result. Throws `std::invalid_argument` if the name is
  /// taken or is no host name, and what `main` throws, which leaves the host down.
  template <class Main>
  auto add_host(std::string_view name, Main main) {
    static_assert(std::is_invocable_v<Main&, Loop&>, "a host's function must take a Loop&");
    using Result = std::invoke_result_t<Main&, Loop&>;
    static_assert(!std::is_reference_v<Result>, "a host's function must return by value");
    static_assert(
        !requires { typename Result::tickloop_must_be_awaited; },
        "a coroutine would never run: have the host's function return co::spawn(loop, ...)");
    if constexpr (std::is_void_v<Result>) {
      return add(name, [main = std::move(main)](Loop& loop, auto&) mutable { main(loop); });
    } else {
      return HostOf<Result>(add(name, [main = std::move(main)](Loop& loop, auto& made) mutable {
        made = std::make_unique<detail::ProgramOf<Result>>(main, loop);
      }));
    }
  }

  // These throw `std::invalid_argument` if they are given one host twice.

  /// Changes one direction, for the packets that are sent from now on.
  void set_link(const Host& from, const Host& to, const Link& link);
  /// Loses every packet in one direction, those on their way included, until `heal`.
  void cut(const Host& from, const Host& to);
  /// Cuts both directions.
  void partition(const Host& a, const Host& b);
  /// Partitions each host on one side from each on the other. A side is a container of hosts, or a
  /// list in braces.
  template <class Side = std::initializer_list<Host>, class Other = std::initializer_list<Host>>
  requires requires(const Side& side, const Other& other) { side.begin(), other.begin(); }
  void partition(const Side& side, const Other& other) {
    for (const Host& a : side) {
      for (const Host& b : other) check_pair(a, b);
    }
    for (const Host& a : side) {
      for (const Host& b : other) partition(a, b);
    }
  }
  /// Undoes the cuts between the two, in both directions. What `set_link` has set stays.
  void heal(const Host& a, const Host& b);
  /// Undoes every cut.
  void heal();

  // These two throw what a callback throws, and the next run then goes on with nothing lost. They
  // throw `std::logic_error` if a callback calls them, or if a host keeps time from passing.

  /// Runs all that happens in this much time.
  void run_for(AnyDuration duration);
  /// Runs until `done()` is true, which is asked after everything that happens, or for `limit`.
  /// False if the time ran out.
  template <class Done>
  [[nodiscard("it is false if the time ran out")]] bool run_until(Done done, AnyDuration limit) {
    return run([&done](bool& finished) { finished = static_cast<bool>(done()); }, limit);
  }

  /// The time since the network was made.
  [[nodiscard]] Duration elapsed() const noexcept;
  /// The seed that it was made with.
  [[nodiscard]] std::uint64_t seed() const noexcept;
  /// A number from 0 to `below` - 1 that follows from the seed. Throws `std::invalid_argument`
  /// unless `below` is positive.
  template <class Number>
  requires std::is_integral_v<Number>
  [[nodiscard]] Number random(Number below) {
    return static_cast<Number>(draw(below > 0 ? static_cast<std::uint64_t>(below) : 0));
  }
  /// The same for a duration, to the nanosecond.
  [[nodiscard]] Duration random(AnyDuration below) { return Duration(random(below.get().count())); }

  /// Has `callback` given a line, with no line end, for each packet, fault, start and end. It is
  /// called only while the network runs, and the wording may change. It replaces an earlier
  /// callback, and may be empty.
  void trace(Callback<void(std::string_view line)> callback);
  /// A hash of what the hosts have asked of their kernels, and when. Two runs that differ have
  /// different digests. It leaves out the bytes and sizes of TLS, which are never the same twice.
  [[nodiscard]] std::uint64_t digest() const noexcept;

 private:
  Host add(std::string_view name, detail::Starter starter);
  bool run(const Callback<void(bool&)>& ask, Duration limit);
  std::uint64_t draw(std::uint64_t below);
  void check_pair(const Host& a, const Host& b) const;

  std::shared_ptr<detail::World> world_;
  std::vector<Host> hosts_;
};

/// Runs `scenario` twice on a new network for each seed from 1 to `seeds`, or only for the one in
/// the environment variable TICKLOOP_SIM_SEED. Throws `std::runtime_error`, naming the seed, if the
/// scenario throws, which is then the nested exception, or if the two runs differ. A seed from the
/// environment is run only once if it fails.
void explore(std::uint64_t seeds, const Link& link, const Callback<void(Network&)>& scenario);

}  // namespace tickloop::sim
