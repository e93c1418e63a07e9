// The real net_cat, between a shell's pipes, files and terminal and a real server.
#include <fcntl.h>
#include <poll.h>

#include "examples/process.hpp"

namespace test {
namespace {

class NetCat : public testing::Test {
 protected:
  /// A script in which `nc` is net_cat to the address, and $data is a file of 20 MB.
  Process run(const std::string& script, const Address& address) const {
    return Process({"sh", "-c",
                    fmt::format("data=/proc/{}/fd/{}; nc() {{ '{}' {}; }}; {}", ::getpid(),
                                int{file}, Process::path_of("net_cat"), address, script)});
  }
  /// Accepts a caller, as a blocking socket.
  static Peer accept(const Port& port) {
    pollfd entry{port.fd(), POLLIN, 0};
    EXPECT_EQ(::poll(&entry, 1, 30'000), 1);
    return Peer(Fd(::accept4(port.fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)));
  }

  const std::string data = pattern(20'000'000);
  const Fd file = file_with(data);
  Process echo{{"echo_server", "--listen", "0"}};
};

TEST_F(NetCat, CarriesTwentyMegabytesFromAPipeOrAFileToEither) {
  for (const char* script :
       {"cat $data | nc", "nc <$data", "f=$(mktemp) && nc <$data >$f && cat $f && rm $f"}) {
    Process shell = run(script, echo.address());
    EXPECT_EQ(shell.finish(), 0) << shell.err.received;
    EXPECT_TRUE(shell.out.received == data) << script;
  }
  EXPECT_EQ(run("nc </dev/null && nc <$data >/dev/null", echo.address()).finish(), 0);
}

TEST_F(NetCat, AClosedOrFullOutputIsAnErrorAndNoSignal) {
  for (const auto& [script, cause] : std::vector<std::pair<std::string, std::string>>{
           {"{ nc <$data; echo $? >&3; } | head -c 1 >/dev/null", "Broken pipe"},
           {"echo x | nc >/dev/full; echo $?", "No space left"},
           {"nc >&-; echo $?", "standard output: Bad file descriptor"}}) {
    Process shell = run("exec 3>&1; " + script, echo.address());
    shell.finish();
    EXPECT_EQ(shell.out.received, "1\n") << script;
    EXPECT_TRUE(contains(shell.err.received, cause));
  }
}

TEST_F(NetCat, LeavesTheShellsDescriptorsBlockingWhileItRunsAndAfterwards) {
  const Port port;
  port.listen(1);
  Pipe in;
  Pipe out;
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const Fd socket(ends[0]);
  const Fd other_side(ends[1]);
  for (const auto& [input, output] : {std::pair<int, int>{in.out, out.in}, {socket, socket}}) {
    const Forked net_cat([&, input = input, output = output] {
      ::dup2(input, 0);
      ::dup2(output, 1);
      ::execl(Process::path_of("net_cat").c_str(), "net_cat", to_string(port.address()).c_str(),
              nullptr);
    });
    const Peer server = accept(port);
    net_cat.signal(SIGKILL);  // It gets no chance to put a flag back.
    EXPECT_NE(net_cat.status(), 0);
    EXPECT_EQ((::fcntl(input, F_GETFL) | ::fcntl(output, F_GETFL)) & O_NONBLOCK, 0);
  }
}

TEST_F(NetCat, PassesThePeersHalfCloseOnAndGoesOnSending) {
  const Port port;
  port.listen(1);
  // Its input comes only once its output has ended.
  Process shell =
      run(fmt::format("d=$(mktemp -d); mkfifo $d/f; {{ cat $d/f; rm -r $d; }} | '{}' {} >$d/f",
                      Process::path_of("net_cat"), port.address()),
          port.address());
  Peer server = accept(port);
  server.write("round");
  server.half_close();
  EXPECT_TRUE(server.read_until([&] { return server.ended; }));
  EXPECT_EQ(server.received, "round");
  EXPECT_EQ(server.error, 0);
  EXPECT_EQ(shell.finish(), 0);
}

TEST_F(NetCat, FailsIfThePeerRefusesResetsOrNeverTakesTheUpload) {
  const Port port;
  Process refused = run("nc", port.address());
  expect_failure(refused, "refused");

  const int small = 4096;
  ::setsockopt(port.fd(), SOL_SOCKET, SO_RCVBUF, &small, sizeof(small));
  port.listen(1);
  for (const bool finishes_first : {false, true}) {
    Process shell = run("head -c 60000 $data | nc", port.address());
    Peer server = accept(port);
    server.write("part");
    if (finishes_first) server.half_close();
    EXPECT_TRUE(shell.out.read_until("part"));
    std::this_thread::sleep_for(50ms);
    server.reset();
    expect_failure(shell, to_string(port.address()));
  }
}

TEST_F(NetCat, WorksOnATerminal) {
  if (!installed("socat")) GTEST_SKIP() << "needs socat";
  Process shell =
      run(fmt::format(R"(printf 'typed\n\004' | socat -t 20 - "SYSTEM:{} {}; echo \$?,pty,echo=0")",
                      Process::path_of("net_cat"), echo.address().port()),
          {});
  shell.finish();
  EXPECT_EQ(shell.out.received, "typed\r\n0\r\n") << shell.err.received;
}

}  // namespace
}  // namespace test
