// The example servers on a listener that they inherit.
#include <fcntl.h>

#include "examples/process.hpp"

namespace test {
namespace {

/// A duplicate that a program started from here will inherit.
Fd inheritable(int fd) { return Fd(::fcntl(fd, F_DUPFD, 3)); }

const std::array<std::pair<const char*, const char*>, 3> servers_and_answers{
    {{"echo_server", "PING\r\n"}, {"heartbeat_server", "PONG\n"}, {"kv_server", "+PONG\r\n"}}};

TEST(ListenFd, EveryServerAnswersACallerThatCameBeforeItStarted) {
  const Port port;
  port.listen(8);
  const Fd listener = inheritable(port.fd());
  for (const auto& [name, answer] : servers_and_answers) {
    Peer early(port.address());
    early.write("PING\r\n");
    Process server({name, "--listen-fd", std::to_string(listener)});
    EXPECT_EQ(server.address(), port.address());
    EXPECT_TRUE(early.read_until(answer)) << name;
    early.close();
    EXPECT_EQ(server.finish(SIGTERM), 0);
  }
}

TEST(ListenFd, EchoServersThreadsShareIt) {
  const Port port;
  port.listen(8);
  const Fd listener = inheritable(port.fd());
  Process server({"echo_server", "--threads", "3", "--listen-fd", std::to_string(listener)});
  const Address address = server.address();
  for (int i = 0; i < 40; ++i) {
    Peer peer(address);
    peer.write("x");
    ASSERT_TRUE(peer.read_until("x"));
  }
  EXPECT_EQ(server.finish(SIGTERM), 0);
  EXPECT_EQ(std::count(server.out.received.begin(), server.out.received.end(), '\n'), 4);
  EXPECT_EQ(server.err.received, "");
}

TEST(ListenFd, ABadDescriptorOrAnAddressAsWellIsOneLineThatNamesTheCause) {
  const Port port;
  const Port only_bound;
  port.listen(1);
  const Fd listener = inheritable(port.fd());
  const Fd not_listening = inheritable(only_bound.fd());
  const Fd datagrams(::socket(AF_UNIX, SOCK_DGRAM, 0));
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{"--listen-fd", "999"}, "--listen-fd: descriptor 999 is not open"},
      {{"--listen-fd", "0"}, "descriptor 0 is not a socket"},
      {{"--listen-fd", std::to_string(datagrams)}, "is not a stream socket"},
      {{"--listen-fd", std::to_string(not_listening)}, "is not listening"},
      {{"--listen-fd", "three"}, "not a whole number"},
      {{"--listen-fd=-1"}, "not a whole number"},
      {{"--listen-fd", std::to_string(listener), "--listen", "0"}, "not both"},
      {{"--listen", "0", "--listen-fd", std::to_string(listener)}, "not both"}};
  for (const auto& item : servers_and_answers) {
    for (auto [words, cause] : cases) {
      words.insert(words.begin(), item.first);
      Process server(words);
      expect_failure(server, cause);
      EXPECT_EQ(server.out.received, "");
    }
  }
}

TEST(ListenFd, EchoServerStartsUnderSystemdSocketActivate) {
  if (!installed("systemd-socket-activate")) GTEST_SKIP() << "needs systemd-socket-activate";
  // That program refuses port 0, so it gets an abstract Unix name of our own.
  const std::string name = fmt::format("@tickloop-activate-{}", ::getpid());
  Process server({"systemd-socket-activate", "--listen", name, Process::path_of("echo_server"),
                  "--listen-fd", "3"});
  {
    Loop loop;
    std::string reply;
    Client client(loop, "unix:" + name,
                  {.on_open = [](Connection& peer) { peer.send("hello"); },
                   .on_data = [&](Connection&, Input& in) { reply += in.take_all(); }},
                  {}, {.reconnect = true, .first_delay = 10ms, .max_delay = 100ms});
    client.connect();
    ASSERT_TRUE(run_until(loop, [&] { return reply == "hello"; }));
  }
  EXPECT_EQ(server.finish(SIGTERM), 0);
  EXPECT_TRUE(contains(server.out.received, "served 1 connections, 5 bytes"));
}

}  // namespace
}  // namespace test
