// Connections over pipes, terminals and files.
#include <fcntl.h>
#include <pty.h>
#include <termios.h>

#include "support/peer.hpp"

namespace test {
namespace {

bool is_blocking(int fd) { return (::fcntl(fd, F_GETFL) & O_NONBLOCK) == 0; }

/// The test's own end of a pipe.
Peer far_end(Fd& fd) {
  ::fcntl(fd, F_SETFL, O_NONBLOCK);
  return Peer(std::move(fd));
}

std::string content_of(int file) {
  std::string content(static_cast<std::size_t>(::lseek(file, 0, SEEK_END)), '\0');
  EXPECT_EQ(::pread(file, content.data(), content.size(), 0), std::ssize(content));
  return content;
}

class AdoptedPipes : public ServerTest {
 protected:
  Connection& adopt(int input, int output) {
    Connection& made = server.adopt(input, output);
    loop.poll();
    return made;
  }
  static void write(int fd, std::string_view bytes) {
    ASSERT_EQ(::write(fd, bytes.data(), bytes.size()), std::ssize(bytes));
  }

  Pipe up;    // From the peer to us.
  Pipe down;  // From us to the peer.
};

TEST_F(AdoptedPipes, APairEchoesAFileWithBackpressureAndSharesNoFlag) {
  std::size_t most_queued = 0;
  start({.on_data = [&](Connection& peer, Input& in) {
    echo(peer, in);
    most_queued = std::max(most_queued, peer.queued());
  }});
  const Fd shared(::dup(down.in));
  const std::string data = pattern(8 * megabyte);
  const Connection& pair = adopt(file_with(data).release(), down.in.release());
  EXPECT_EQ(pair.peer(), Address());
  EXPECT_EQ(pair.local(), Address());
  loop.advance(1h);  // Like a pager, the reader takes its time.
  EXPECT_TRUE(closed.empty());
  EXPECT_TRUE(is_blocking(shared));
  Peer reader = far_end(down.out);
  ASSERT_TRUE(run_until(loop, [&] { return reader.read(), !closed.empty(); }));
  while (reader.read() > 0) continue;
  EXPECT_TRUE(reader.received == data);
  EXPECT_EQ(reason(), CloseReason::peer_closed);
  EXPECT_LE(most_queued, ConnectionOptions().high_water + 65536);
}

TEST_F(AdoptedPipes, ACloseWaitsForASlowReaderHoweverLongAndThenEndsTheStream) {
  start();
  Connection& out = server.adopt(down.in.release());
  out.send(pattern(megabyte));
  out.send_file(file_with(pattern(2 * megabyte)), megabyte, megabyte);
  out.close();
  loop.advance(1000h);
  Peer reader = far_end(down.out);
  read_to_end(reader);
  EXPECT_TRUE(reader.received == pattern(2 * megabyte));
  EXPECT_EQ(reason(), CloseReason::closed);
}

TEST_F(AdoptedPipes, TheReaderSeesTheEndWithNoFurtherTurn) {
  start();
  adopt(-1, down.in.release()).close();
  Peer reader = far_end(down.out);
  reader.read();
  EXPECT_TRUE(reader.ended);
}

TEST_F(AdoptedPipes, EitherDirectionOutlivesTheOther) {
  start({.on_data = [this](Connection&, Input& in) { log += in.take_all(); },
         .on_end = [this](Connection&, Input&) { log += "."; }});
  Connection& first = adopt(up.out.release(), down.in.release());
  first.send("bye");
  first.shutdown();
  Peer reader = far_end(down.out);
  read_to_end(reader);
  write(up.in, "more");
  up.in.close();
  EXPECT_EQ(reason(), CloseReason::closed);

  const Fd file = file_with("");
  Connection& second = adopt(::open("/dev/null", O_RDONLY), ::dup(file));
  loop.advance(1h);
  EXPECT_TRUE(second.send("late"));
  second.close();
  loop.advance(0s);
  EXPECT_EQ(closed.at(1).reason, CloseReason::peer_closed);
  EXPECT_EQ(log + reader.received + content_of(file), "more..byelate");
}

TEST_F(AdoptedPipes, TheLastLineNeedsNoLineEndEvenAcrossAPause) {
  start({.on_data = [this](Connection& peer, Input& in) {
    const auto line = in.take_line();
    if (!line) return;
    log += fmt::format("[{}]", *line);
    peer.pause();
    loop.after(1s, [&peer, ref = peer.ref()] { ref ? peer.resume() : void(); });
  }});
  EXPECT_FALSE(adopt(file_with("one\r\n\ntwo").release(), -1).send("nowhere"));
  loop.advance(1min);
  EXPECT_EQ(log, "[one][][two]");
  EXPECT_EQ(reason(), CloseReason::peer_closed);
}

TEST_F(AdoptedPipes, AClosedOutputIsAnErrorAndNoSignalAndEndsAnEndlessInput) {
  start({.on_data = echo});
  down.out.close();
  adopt(::open("/dev/zero", O_RDONLY), down.in.release());
  EXPECT_EQ(reason(), CloseReason::error);
  EXPECT_EQ(closed.at(0).error, std::errc::broken_pipe);
  sigset_t blocked;
  ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  EXPECT_EQ(sigismember(&blocked, SIGPIPE), 0);
}

TEST_F(AdoptedPipes, AReaderThatLeavesEndsAnOutputCleanlyOnlyIfItReadEverything) {
  start();
  for (Pipe* pipe : {&up, &down}) adopt(-1, pipe->in.release()).send("x");
  await_byte(up.out);
  up.out.close();
  loop.advance(1s);
  down.out.close();
  loop.advance(1s);
  ASSERT_EQ(closed.size(), 2U);
  EXPECT_EQ(closed[0].reason, CloseReason::peer_closed);
  EXPECT_EQ(closed[1].error, std::errc::broken_pipe);
}

TEST_F(AdoptedPipes, AFullDiskIsAnError) {
  start();
  EXPECT_FALSE(adopt(-1, ::open("/dev/full", O_WRONLY)).send("x"));
  EXPECT_EQ(reason(), CloseReason::error);
  EXPECT_EQ(closed.at(0).error, std::errc::no_space_on_device);
}

TEST_F(AdoptedPipes, AnEndlessFileStarvesNobodyAndACloseTakesNoMoreOfIt) {
  std::size_t taken = 0;
  start({.on_data = [&](Connection&, Input& in) { taken += in.take_all().size(); }});
  const Fd file = file_with(pattern(megabyte));
  Connection& in = adopt(::dup(file), -1);
  for (int turn = 0; turn < 3; ++turn) loop.poll();
  in.close();
  EXPECT_EQ(reason(), CloseReason::closed);
  EXPECT_GT(taken, 0U);
  EXPECT_LE(taken, 4 * 65536U);
  EXPECT_EQ(::lseek(file, 0, SEEK_CUR), taken);
}

TEST_F(AdoptedPipes, ANamedPipeEndsEvenIfItsWriterLeftBeforeWeCame) {
  const std::string path = testing::TempDir() + fmt::format("tickloop-fifo-{}", ::getpid());
  ASSERT_EQ(::mkfifo(path.c_str(), 0600), 0);
  Fd writer(::open(path.c_str(), O_RDWR));
  Fd reader(::open(path.c_str(), O_RDONLY));
  ::unlink(path.c_str());
  write(writer, "all");
  writer.close();
  start({.on_data = [this](Connection&, Input& in) { log += in.take_all(); }});
  server.adopt(reader.release());
  EXPECT_EQ(reason(), CloseReason::peer_closed);
  EXPECT_EQ(log, "all");
}

TEST_F(AdoptedPipes, BothSidesOfATerminalWorkAndItsUsersFileStaysBlocking) {
  int master = -1;
  int slave = -1;
  if (::openpty(&master, &slave, nullptr, nullptr, nullptr) < 0) GTEST_SKIP() << "no terminal";
  termios mode{};
  ::tcgetattr(slave, &mode);
  mode.c_lflag &= ~tcflag_t{ECHO};
  ::tcsetattr(slave, TCSANOW, &mode);
  Fd shells(::dup(slave));
  start({.on_data = echo});
  Server terminal = Server::without_listener(
      loop, {.on_data = [this](Connection&, Input& in) { log += in.take_all(); },
             .on_close = [this](Connection&, CloseReason why, auto) { log += to_string(why); }});
  server.adopt(slave);
  terminal.adopt(master).send("typed\n\x04");
  EXPECT_EQ(reason(), CloseReason::peer_closed);
  EXPECT_TRUE(is_blocking(shells));
  shells.close();
  ASSERT_TRUE(run_until(loop, [&] { return terminal.size() == 0; }));
  EXPECT_EQ(log, "typed\r\nclosed by the peer");
}

TEST_F(AdoptedPipes, ATerminalWhoseOtherSideClosesFailsTheOutputThatWaits) {
  int master = -1;
  int slave = -1;
  if (::openpty(&master, &slave, nullptr, nullptr, nullptr) < 0) GTEST_SKIP() << "no terminal";
  termios mode{};
  ::cfmakeraw(&mode);
  ::tcsetattr(slave, TCSANOW, &mode);
  start({.on_end = [](Connection&, Input&) {}});
  server.adopt(master).send(pattern(megabyte));
  ::close(slave);
  EXPECT_EQ(reason(), CloseReason::error);
}

TEST_F(AdoptedPipes, TimeoutsHeartbeatsAndShutdownApply) {
  start({.on_heartbeat = [](Connection& peer) { peer.send("ping "); }},
        {.idle_timeout = 25s, .heartbeat = 10s});
  adopt(up.out.release(), down.in.release());
  loop.advance(1min);
  Peer reader = far_end(down.out);
  read_to_end(reader);
  EXPECT_EQ(reader.received, "ping ping ");
  EXPECT_EQ(reason(), CloseReason::idle_timeout);

  Pipe unread;
  adopt(-1, unread.in.release()).send("in the pipe");
  server.shutdown(5s);
  loop.advance(1s);
  EXPECT_EQ(closed.at(1).reason, CloseReason::shutdown);
}

TEST_F(AdoptedPipes, WhatCannotBeAdoptedIsAClearErrorAndStaysTheCallers) {
  start();
  const std::size_t descriptors = open_descriptors();
  const auto failure = [&](int input, int output) {
    return message_of<std::exception>([&] { server.adopt(input, output); });
  };
  EXPECT_TRUE(contains(failure(up.in, -1), "for reading"));
  EXPECT_TRUE(contains(failure(up.out, down.out), "for writing"));
  EXPECT_TRUE(contains(failure(up.out, 900), "descriptor 900: Bad file descriptor"));
  EXPECT_TRUE(contains(failure(-1, -1), "neither"));
  EXPECT_TRUE(contains(failure(Fd(::open("/", O_RDONLY)), -1), "directory"));
  {
    const Watcher watcher(loop, up.out, Io::read, [](Io) {});
    EXPECT_TRUE(contains(failure(up.out, -1), "has a watcher"));
  }
  EXPECT_EQ(open_descriptors(), descriptors);
}

TEST_F(AdoptedPipes, AfterAForkOnlyOneProcessWritesWhatWasQueued) {
  start();
  adopt(-1, down.in.release()).send(pattern(megabyte));
  Peer reader = far_end(down.out);
  reader.read();
  EXPECT_TRUE(passes_in_child([&] { server = {}; }));
  connection().close();
  read_to_end(reader);
  EXPECT_TRUE(reader.received == pattern(megabyte));
}

/// Each runs a program in a child, whose standard output is the test's pipe.
class StandardStreams : public AdoptedPipes {
 protected:
  Forked run(const std::function<void()>& program) {
    Forked child([&] {
      ::dup2(down.in, STDOUT_FILENO);
      down = {};
      start();
      program();
    });
    down.in.close();
    reader = far_end(down.out);
    return child;
  }

  Peer reader;
};

TEST_F(StandardStreams, StayOpenAfterACloseButAHalfCloseEndsTheOutput) {
  const Forked child = run([&] {
    std::fputs("one ", stdout);
    Connection& first = server.adopt(STDOUT_FILENO);
    first.send("two ");
    first.close();
    loop.advance(1s);
    write(STDOUT_FILENO, "three");
    server.adopt(STDOUT_FILENO).shutdown();
    EXPECT_LT(::write(STDOUT_FILENO, "x", 1), 0);
    await_byte(up.out);
  });
  EXPECT_TRUE(reader.read_until([&] { return reader.ended; }));
  write(up.in, "x");
  EXPECT_EQ(reader.received, "one two three");
  EXPECT_EQ(child.status(), 0);
}

TEST_F(StandardStreams, GetAllTheirOutputWhenTheProgramEndsAtOnce) {
  for (const bool exits : {false, true}) {
    down = {};
    const Forked child = run([&] {
      loop.post([&] {
        std::signal(SIGALRM, [](int) {});
        ::ualarm(1000, 1000);  // Signals that are handled must not cut it short.
        server.adopt(STDOUT_FILENO).send(pattern(megabyte));
        if (exits) std::exit(0);
      });
      loop.poll();
      server = {};
    });
    std::this_thread::sleep_for(30ms);
    EXPECT_TRUE(reader.read_until([&] { return reader.ended; }));
    EXPECT_TRUE(reader.received == pattern(megabyte));
  }
}

TEST_F(StandardStreams, OnOneSocketStayBlockingAndCloseWithoutLosingOutput) {
  const Port port;
  port.listen(1);
  for (const bool as_pair : {false, true}) {
    Peer caller(port.address());
    const Forked child([&] {
      const Fd socket(::accept(port.fd(), nullptr, nullptr));
      ::dup2(socket, STDIN_FILENO);
      ::dup2(socket, STDOUT_FILENO);
      start();
      Connection& peer = as_pair ? server.adopt(0, 1) : server.adopt(0);
      peer.send_file(file_with(pattern(8 * megabyte)), 0, 8 * megabyte);
      peer.close();
      write(up.in, "x");
      EXPECT_EQ(reason(), CloseReason::closed);
      EXPECT_TRUE(is_blocking(STDIN_FILENO));
    });
    await_byte(up.out);
    EXPECT_TRUE(caller.read_until([&] { return caller.write("more"), caller.ended; }));
    EXPECT_EQ(caller.received.size(), 8 * megabyte);
    caller.half_close();
    EXPECT_EQ(child.status(), 0);
  }
}

TEST_F(StandardStreams, OneThatWasClosedIsNotMistakenForADescriptorOfOurs) {
  EXPECT_TRUE(passes_in_child([] {
    ::close(STDIN_FILENO);
    Loop own;
    Server adopter = Server::without_listener(own, {});
    EXPECT_TRUE(contains(message_of<std::system_error>([&] { adopter.adopt(STDIN_FILENO); }),
                         "standard input: Bad file descriptor"));
  }));
}

}  // namespace
}  // namespace test
