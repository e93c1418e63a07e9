// Failures that need a story of their own.
#include <netdb.h>
#include <poll.h>

#include <future>

#include "faults/inject.hpp"
#include "support/peer.hpp"

namespace test {
namespace {

class Faults : public ServerTest {
 protected:
  ~Faults() override { injected = {}; }

  Client client_of(const Address& address, const ClientOptions& options = {.reconnect = true}) {
    Client client(
        loop, address,
        {.on_open = [this](Connection& peer) { log = to_string(peer.peer()); },
         .on_error = [this](const std::system_error& error) { errors.emplace_back(error.what()); }},
        {}, options);
    client.connect();
    return client;
  }

  Address named_server() { return fmt::format("service.invalid:{}", server.address().port()); }

  /// Skips the back-off, and waits for the attempt to fail.
  std::string next_error() {
    const std::size_t before = errors.size();
    loop.stall(30s);
    EXPECT_TRUE(run_until(loop, [&] { return errors.size() > before; }));
    return errors.back();
  }

  std::vector<std::string> errors;
};

TEST_F(Faults, EachFailureOfAnOutageIsReportedAndItConnectsInTheEnd) {
  start();
  injected.look_up = [] { return EAI_AGAIN; };
  const Client by_name = client_of(named_server());
  EXPECT_EQ(next_error(), fmt::format("getaddrinfo service.invalid: {}", gai_strerror(EAI_AGAIN)));
  injected.look_up = [] {
    errno = EMFILE;
    return EAI_SYSTEM;
  };
  EXPECT_TRUE(contains(next_error(), "Too many open files"));
  injected.look_up = [] { return 0; };
  loop.stall(30s);
  EXPECT_TRUE(run_until(loop, [&] { return !log.empty(); }));
  EXPECT_EQ(log, to_string(server.address())) << "the name's first address refuses";

  const Client by_number = client_of(server.address());
  for (const char* call : {"socket", "connect"}) {
    const Fault fault(call, ENOBUFS, 1);
    EXPECT_EQ(next_error(),
              fmt::format("{} {}: No buffer space available", call, server.address()));
  }
  loop.advance(30s);
  EXPECT_TRUE(run_until(loop, [&] { return by_number.connection() != nullptr; }));
}

TEST_F(Faults, ALookUpThatHangsBlocksNeitherTheLoopNorADestructor) {
  start();
  std::promise<void> release;
  std::atomic<int> finished = 0;
  injected.look_up = [&finished, released = release.get_future().share()] {
    std::shared_future<void>(released).wait();
    ++finished;
    return 0;
  };
  const Client timing_out = client_of(named_server(), {.connect_timeout = 1s});
  Client destroyed = client_of(named_server(), {.connect_timeout = 0s});
  loop.advance(1h);
  EXPECT_EQ(errors, std::vector<std::string>{"getaddrinfo service.invalid: Connection timed out"});
  destroyed = {};
  const auto while_hung = threads();
  release.set_value();
  EXPECT_TRUE(run_until(loop, [&] { return finished == 1 && threads() == while_hung - 1; }));
  settle();
  EXPECT_EQ(log, "");
  EXPECT_EQ(errors.size(), 1U);
}

TEST_F(Faults, AThreadThatCannotStartIsAClearError) {
  pthread_attr_t usual;
  pthread_attr_t impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, std::size_t{1} << 60U);
  pthread_setattr_default_np(&impossible);
  EXPECT_TRUE(contains(message_of<std::system_error>([] { TimerThread(); }), "pthread_create"));
  const Client client = client_of("service.invalid:1");
  EXPECT_TRUE(contains(next_error(), "pthread_create"));
  pthread_setattr_default_np(&usual);
  pthread_attr_destroy(&usual);
}

TEST_F(Faults, ASocketThatConnectsToItselfIsAFailedAttemptAndFreesThePort) {
  const Address unused = Port().address();
  injected.connect_to_self = true;
  const Client client = client_of(unused);
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(contains(next_error(), "refused"));
  injected.connect_to_self = false;
  server = Server(loop, unused, {});
  loop.advance(30s);
  EXPECT_TRUE(run_until(loop, [&] { return !log.empty(); }));
}

TEST_F(Faults, AFullEventfdStillWakesTheLoop) {
  pollfd entry{loop.fd(), POLLIN, 0};
  const Fault fault("eventfd_write", EAGAIN, 1);
  loop.post([] {});
  EXPECT_TRUE(fault.struck());
  EXPECT_EQ(::poll(&entry, 1, 0), 1);
}

TEST_F(Faults, AFailedWaitOrArmingLeavesTheLoopWhole) {
  for (const char* call : {"epoll_wait", "timerfd_settime"}) {
    Loop real({.wake = Wake::timerfd});
    const Fault fault(call, EBADF, 1);
    EXPECT_TRUE(contains(message_of<std::system_error>([&] { real.run_for(patience); }), call));
    real.after(1ms, [&] { real.stop(); });
    EXPECT_FALSE(real.run_for(patience));
  }
}

TEST_F(Faults, TheTimerThreadLosesNoTimerWhenItRunsOutOfMemory) {
  for (int nth = 1; nth <= 3; ++nth) {
    std::optional<Fault> fault;  // begun and ended on the timer thread, by tasks dropped there
    std::atomic<bool> struck = false;
    TimerThread timers;
    const TimePoint start = real_time() + 100ms;
    timers.at(start, {}, [hold = on_destruction([&] { fault.emplace("new", ENOMEM, nth); })] {});
    timers.at(start + 10ms, loop.mailbox(), note("ran"));
    timers.at(start + 20ms, {}, [hold = on_destruction([&] {
                                   const bool hit = fault->struck();
                                   fault.reset();
                                   struck = hit;
                                 })] {});
    EXPECT_TRUE(run_until(loop, [&] { return struck && log == "ran"; }));
    log.clear();
  }
}

}  // namespace
}  // namespace test
