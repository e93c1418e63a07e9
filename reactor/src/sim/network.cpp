// The public classes, which check what they are given and pass it on.
#include <tickloop/sim.hpp>

#include "sim/machine.hpp"
#include "sys/errors.hpp"

namespace tickloop::sim {
namespace {

using detail::Machine;
using detail::Path;

/// Whether the host can be acted on. A destructor that runs as the network goes is not thrown at.
bool can_act(const Machine& machine) {
  if (!machine.kernel().world().over) return true;
  if (tickloop::detail::Kernel::running() != nullptr) return false;
  throw std::logic_error(fmt::format("the network of the host \"{}\" is gone", machine.name()));
}

Path& path_between(const Machine& from, const Machine& to) {
  return from.kernel().world().fabric.path(from.kernel().number(), to.kernel().number());
}

std::string host_name(std::string_view text) {
  const Address parsed(text, 0);
  std::string name = parsed.host();
  if (name.ends_with('.')) name.pop_back();
  if (parsed.family() == Address::Family::name && name != "localhost") return name;
  throw std::invalid_argument(fmt::format("a host needs a name of its own, and not \"{}\"", text));
}

}  // namespace

bool detail::World::run(const Callback<void(bool&)>& ask, Duration limit) {
  if (running || tickloop::detail::Kernel::running() != nullptr)
    throw std::logic_error("a host's function or a callback may not run the network");
  if (std::this_thread::get_id() != thread)
    throw std::logic_error("only the thread that made a network may run it");
  running = true;
  const tickloop::detail::Finally done([this] { running = false; });
  // The clock stops short of `never`, so that what is set for then does not happen.
  const TimePoint end =
      std::clamp(later_by(schedule.now(), limit), schedule.now(), never - Duration(1));
  for (bool more = true, finished = false;;) {
    journal.flush();
    if (disturbed.load(std::memory_order_relaxed) && disturbed.exchange(false)) {
      throw std::logic_error(
          "another thread has posted to a simulated host's loop, which cannot be replayed: use a "
          "WorkerPool");
    }
    if (ask) ask(finished);
    if (finished || !more) return finished;
    try {
      more = schedule.step(end);
    } catch (...) {
      journal.flush();
      throw;
    }
  }
}

const std::string& Host::name() const noexcept { return machine_->name(); }

Address Host::address(std::uint16_t port) const {
  return machine_->kernel().resolve(name()).front().with_port(port);
}

Address Host::ipv6_address(std::uint16_t port) const {
  return machine_->kernel().resolve(name()).back().with_port(port);
}

bool Host::running() const noexcept { return machine_->running(); }
Loop& Host::loop() const { return machine_->loop(); }
detail::Program& Host::program() const { return machine_->program(); }
void Host::kill() const {
  if (can_act(*machine_)) machine_->kill();
}

void Host::power_off() const {
  if (can_act(*machine_)) machine_->power_off();
}

void Host::restart() const {
  if (can_act(*machine_)) machine_->restart();
}

void Host::signal(int number) const {
  if (can_act(*machine_)) machine_->signal(number);
}

void Host::stall(AnyDuration duration) const {
  if (can_act(*machine_)) machine_->stall(tickloop::detail::not_negative(duration, "a stall"));
}

void Host::set_wall_clock(AnyWallTime time) const {
  const Duration since_epoch = time.get().time_since_epoch();
  if (since_epoch < Duration::zero())
    throw std::invalid_argument("a wall clock cannot be set to a time before 1970");
  if (!can_act(*machine_)) return;
  detail::HostKernel& kernel = machine_->kernel();
  kernel.world().note(fmt::format("{} has its wall clock set to {} s", name(),
                                  since_epoch / std::chrono::seconds(1)));
  kernel.set_wall_clock(TimePoint(since_epoch));
}

Network::Network(std::uint64_t seed, const Link& link)
    : world_(std::make_shared<detail::World>(seed, link)) {}

Network::~Network() {
  world_->over = true;
  for (; !hosts_.empty(); hosts_.pop_back()) hosts_.back().machine_->retire();
  world_->journal.set_reader({});
}

Host Network::add(std::string_view name, detail::Starter starter) {
  if (world_->over) throw std::logic_error("a network that is being destroyed takes no new host");
  Host host(std::make_shared<Machine>(world_, host_name(name), std::move(starter)));
  hosts_.push_back(host);
  host.restart();
  return host;
}

void Network::check_pair(const Host& a, const Host& b) const {
  for (const Host* host : {&a, &b}) {
    if (&host->machine_->kernel().world() != world_.get())
      throw std::invalid_argument(
          fmt::format("the host \"{}\" is another network's", host->name()));
  }
  if (a == b)
    throw std::invalid_argument(fmt::format("the host \"{}\" has no link to itself", a.name()));
}

void Network::set_link(const Host& from, const Host& to, const Link& link) {
  check_pair(from, to);
  path_between(*from.machine_, *to.machine_).link = detail::Fabric::checked(link);
  using Seconds = std::chrono::duration<double>;
  world_->note(fmt::format(
      "{} > {} has latency {} s, jitter {} s, loss {}, duplication {}, bytes_per_second {}",
      from.name(), to.name(), Seconds(link.latency.get()).count(),
      Seconds(link.jitter.get()).count(), link.loss, link.duplication, link.bytes_per_second));
}

void Network::cut(const Host& from, const Host& to) {
  check_pair(from, to);
  Path& path = path_between(*from.machine_, *to.machine_);
  path.cut = true;
  ++path.cuts;
  world_->note(fmt::format("{} > {} is cut", from.name(), to.name()));
}

void Network::partition(const Host& a, const Host& b) {
  cut(a, b);
  cut(b, a);
}

void Network::heal(const Host& a, const Host& b) {
  check_pair(a, b);
  const bool one_way = std::exchange(path_between(*a.machine_, *b.machine_).cut, false);
  if (std::exchange(path_between(*b.machine_, *a.machine_).cut, false) || one_way)
    world_->note(fmt::format("{} and {} are healed", a.name(), b.name()));
}

void Network::heal() {
  world_->fabric.heal();
  world_->note("every cut is healed");
}

void Network::run_for(AnyDuration duration) { world_->run({}, duration); }

bool Network::run(const Callback<void(bool&)>& ask, Duration limit) {
  return world_->run(ask, limit);
}

Duration Network::elapsed() const noexcept { return world_->schedule.now().time_since_epoch(); }
std::uint64_t Network::seed() const noexcept { return world_->seed; }
std::uint64_t Network::digest() const noexcept { return world_->journal.digest(); }

std::uint64_t Network::draw(std::uint64_t below) {
  if (below == 0) throw std::invalid_argument("random needs a bound that is more than zero");
  return world_->random.below(below);
}

void Network::trace(Callback<void(std::string_view)> callback) {
  world_->journal.set_reader(std::move(callback));
  world_->journal.trace([&] { return fmt::format("the seed is {}", seed()); });
}

}  // namespace tickloop::sim
