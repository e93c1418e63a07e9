// The echo and heartbeat programs, as real processes on loopback.
#include <fstream>
#include <map>

#include "examples/process.hpp"

namespace test {
namespace {

class RealServers : public testing::TestWithParam<Wake> {
 protected:
  const std::string wake{to_string(GetParam())};
};
INSTANTIATE_FOR_EACH_WAKE(RealServers);

TEST_P(RealServers, EchoReturnsAHundredMegabytesToSocatAndEndsOnCtrlC) {
  if (!installed("socat")) GTEST_SKIP() << "needs socat";
  Process server({"echo_server", "--listen", "0", "--wake", wake});
  const std::string source = "seq 20000000 | head -c 100000000";
  EXPECT_EQ(shell(fmt::format("{} | socat -t 30 - TCP:{} | cksum", source, server.address())),
            shell(source + " | cksum"));
  EXPECT_EQ(server.finish(SIGINT), 0);
  EXPECT_TRUE(contains(server.out.received, "served 1 connections, 100000000 bytes"));
}

TEST_P(RealServers, HeartbeatKeepsAClientThatAnswersAndDropsASilentOneNeverEarly) {
  Process server({"heartbeat_server", "--listen", "0", "--wake", wake, "--interval", "100ms",
                  "--timeout", "1.5s"});
  const Address address = server.address();
  Peer live(address);
  const TimePoint start = real_time();
  Peer silent(address);
  while (silent.read(), !silent.ended) {
    ASSERT_TRUE(live.read_until("PING\n"));
    ASSERT_LT(real_time() - start, patience);
    live.received.clear();
    live.write("pong\r\n");
  }
  EXPECT_GE(real_time() - start, 1500ms);
  EXPECT_TRUE(silent.received.starts_with("PING\n"));
  live.write("still here\n");
  EXPECT_TRUE(live.read_until([&] { return contains(live.received, "still here\n"); }));
  EXPECT_EQ(server.finish(SIGTERM), 0);
  EXPECT_TRUE(contains(server.out.received, "dropped 1 silent"));
}

/// Counts the system calls that strace has finished logging since the last count.
class Trace {
 public:
  ~Trace() { ::unlink(path.c_str()); }

  std::map<std::string, int> calls() {
    std::this_thread::sleep_for(300ms);
    std::map<std::string, int> counts;
    std::ifstream file(path);
    file.seekg(offset_);
    for (std::string line; std::getline(file, line) && !file.eof(); offset_ = file.tellg()) {
      const std::size_t name =
          line.find_first_not_of("0123456789 ");  // It follows the thread's id.
      ++counts[line.substr(name, line.find('(') - name)];
    }
    return counts;
  }

  const std::string path = testing::TempDir() + fmt::format("tickloop-{}.trace", ::getpid());

 private:
  std::streampos offset_;
};

TEST_P(RealServers, IdleCostsNoSystemCallAndAnEchoOneReadAndOneWrite) {
  if (Process({"sh", "-c", "strace true"}).finish() != 0) GTEST_SKIP() << "needs a working strace";
  Trace trace;
  Process server({"strace", "-D", "-f", "-o", trace.path, "-e", "trace=!clock_gettime,%memory",
                  Process::path_of("echo_server"), "--listen", "0", "--wake", wake});
  Peer peer(server.address());
  const auto echo_once = [&] {
    peer.received.clear();
    peer.write("hello");
    ASSERT_TRUE(peer.read_until("hello"));
  };
  for (int i = 0; i < 2; ++i) echo_once();
  trace.calls();
  EXPECT_TRUE(trace.calls().empty());

  for (int i = 0; i < 100; ++i) echo_once();
  auto calls = trace.calls();
  EXPECT_EQ(calls["epoll_wait"] + calls["epoll_pwait"], 100);
  EXPECT_EQ(calls["recvfrom"], 100);
  EXPECT_EQ(calls["sendto"], 100);
  EXPECT_EQ(calls.size(), 4U) << testing::PrintToString(calls);
}

TEST(HeartbeatServer, AnswersLinesHoweverTheyAreTyped) {
  Process server({"heartbeat_server", "--listen", "0", "--interval", "1h", "--wake", " TimerFD "});
  Peer peer(server.address());
  peer.write("PING\n ping \r\nPONG\nPong\r\n\nHello There\r\nping");
  peer.half_close();
  peer.read_until([&] { return peer.ended; });
  EXPECT_EQ(peer.received, "PONG\nPONG\n\nHello There\nPONG\n");
}

TEST(HeartbeatClient, ReportsRoundTripsAndHowTheSilentWereDropped) {
  Process server({"heartbeat_server", "--listen", "0", "--interval", "50ms", "--timeout", "1s"});
  Process client({"heartbeat_client", "--connect", to_string(server.address()), "--connections",
                  "20", "--silent", "5", "--duration", "1.9s", "--timeout", "1s"});
  EXPECT_EQ(client.finish(), 0);
  for (const char* part : {"dropped: 0 live, 5 silent", "round trip: least", "after the timeout"}) {
    EXPECT_TRUE(contains(client.out.received, part));
  }
  EXPECT_FALSE(contains(client.out.received, "least -"));
}

TEST(EchoServer, SharesAPortAmongThreadsButNotWithAnotherServer) {
  Process server({"echo_server", "--listen", "0", "--threads", "2"});
  const Address address = server.address();
  for (int i = 0; i < 40; ++i) {
    Peer peer(address);
    peer.write("x");
    ASSERT_TRUE(peer.read_until("x"));
  }
  EXPECT_NE(Process({"echo_server", "--listen", to_string(address), "--threads", "2"}).finish(), 0);
  EXPECT_EQ(server.finish(SIGTERM), 0);
  EXPECT_EQ(std::count(server.out.received.begin(), server.out.received.end(), '\n'), 3);
  EXPECT_FALSE(contains(server.out.received, "served 0"));
}

TEST(EchoServer, FailsWithoutSayingThatItListensIfOnlySomeThreadsCanStart) {
  if (!installed("cc")) GTEST_SKIP() << "needs a C compiler";
  const Preload few_threads(R"(
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <errno.h>
    int pthread_create(void* thread, void* attributes, void* start, void* argument) {
      static int count;
      int (*real)(void*, void*, void*, void*) = dlsym(RTLD_NEXT, "pthread_create");
      return ++count < 60 ? real(thread, attributes, start, argument) : EAGAIN;
    })");
  Process server(few_threads.command({"echo_server", "--listen", "0", "--threads", "100"}));
  expect_failure(server, "of 100 threads could start");
  EXPECT_EQ(server.out.received, "");
}

}  // namespace
}  // namespace test
