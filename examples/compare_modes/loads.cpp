#include "compare_modes/loads.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <deque>
#include <future>
#include <list>
#include <random>

namespace compare {
namespace {

class Echo final : public Work {
 public:
  explicit Echo(Driver& driver)
      : server_(driver.loop(), "127.0.0.1:0",
                {.on_data =
                     [this](Connection& peer, Input& in) {
                       ++done;
                       peer.send(in.take_all());
                     },
                 .on_heartbeat = [](Connection& peer) { peer.send("PING\n"); }},
                {.idle_timeout = 30s, .heartbeat = 10s, .timer_slack = driver.mode().slack}) {
    for (Client& client : clients_) {
      client = Client(client_loop_, server_.address(),
                      {.on_open = [](Connection& server) { server.send(std::string(64, 'x')); },
                       .on_data = [](Connection& server, Input& in) { server.send(in.take_all()); },
                       .on_error = [](const std::system_error& error) { throw error; }});
      client.connect();
    }
  }
  ~Echo() override { client_loop_.stop(); }

  void start() override {
    thread_ = std::async(std::launch::async, [this] {
      sigset_t alarm;  // The signal mode's ticks are for the other thread.
      sigemptyset(&alarm);
      sigaddset(&alarm, SIGALRM);
      pthread_sigmask(SIG_BLOCK, &alarm, nullptr);
      client_loop_.run();
      return Usage::of_this_thread();
    });
  }

  Usage stop() override {
    client_loop_.stop();
    return thread_.get();
  }

 private:
  Server server_;
  Loop client_loop_;
  std::array<Client, 16> clients_;
  std::future<Usage> thread_;
};

class Flood final : public Work {
 public:
  explicit Flood(Driver& driver) {
    while (sources_.size() < 1000) {
      Source& source = sources_.emplace_back();
      if (source.fd < 0) throw std::system_error(errno, std::system_category(), "eventfd");
      source.watcher = Watcher(driver.loop(), source.fd, Io::read, [this](Io) {
        ++done;
        for (const TimePoint end = real_time() + 20us; real_time() < end;) {
        }
      });
    }
  }

 private:
  struct Source {
    ~Source() {
      watcher = {};
      ::close(fd);
    }

    int fd = ::eventfd(1, EFD_CLOEXEC);  // It is never read, so it is always ready.
    Watcher watcher;
  };

  std::list<Source> sources_;
};

class Background final : public Work {
 public:
  explicit Background(Driver& driver) : driver_(driver) {
    const TimePoint now = real_time();
    std::mt19937_64 random(std::random_device{}());
    std::uniform_int_distribution<Duration::rep> phase(0, Duration(period).count());
    for (int i = 0; i < 100'000; ++i) {
      const TimePoint first = now + Duration(phase(random));
      if (driver.mode().slack > 0s) {
        start_with_slack(first);
      } else {
        start_one(first);
      }
    }
    driver.run_for(2ms);  // This runs the timers that fell due meanwhile.
    done = 0;
  }

 private:
  static constexpr auto period = 10s;

  void start_one(TimePoint deadline) {
    driver_.at(deadline, [this, deadline] {
      ++done;
      start_one(deadline + period);
    });
  }

  /// Slack is a setting of a `Timer`, so these cannot be timers that the loop owns.
  void start_with_slack(TimePoint first) {
    Timer& timer = with_slack_.emplace_back(driver_.loop(), [this] { ++done; });
    timer.set_slack(driver_.mode().slack);
    timer.start_every_at(first, period);
  }

  Driver& driver_;
  std::deque<Timer> with_slack_;
};

template <class Kind>
std::unique_ptr<Work> make(Driver& driver) {
  return std::make_unique<Kind>(driver);
}

}  // namespace

const std::array<Load, 4> all_loads{{
    {"idle", "nothing else to do", [](Driver&) { return std::make_unique<Work>(); }},
    {"echo", "a heartbeat server echoing for 16 loopback clients", make<Echo>},
    {"flood", "1,000 always-ready descriptors at 20 us a handler", make<Flood>},
    {"timers", "100,000 other timers, each due every 10 s", make<Background>},
}};

}  // namespace compare
