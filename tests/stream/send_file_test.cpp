// Files as part of a connection's output.
#include <fcntl.h>

#include "support/peer.hpp"
#include "support/seeds.hpp"

namespace test {
namespace {

using SendFile = ServerTest;

TEST_F(SendFile, PartsOfAnySizeKeepTheirPlaceAmongOtherOutput) {
  const std::string data = pattern(2 * megabyte);
  const Fd file = file_with(data);
  Random random(1);
  for (int round = 0; round < 8; ++round) {
    start({}, {.gather = random.one_in(2)});
    Peer peer = connect();
    std::string expected;
    for (int step = 0; step < 12; ++step) {
      loop.post([&] {
        for (int sends = random.below(4); sends > 0; --sends) {
          const auto size = static_cast<std::size_t>(random.any_scale(20));
          const std::size_t offset = random.below(megabyte);
          const std::string_view bytes = std::string_view(data).substr(offset, size);
          EXPECT_TRUE(random.one_in(2) ? connection().send(bytes)
                                       : connection().send_file(file, offset, size));
          expected += bytes;
        }
      });
      loop.poll();
      peer.read(static_cast<std::size_t>(random.any_scale(20)));
    }
    connection().close();
    read_to_end(peer);
    EXPECT_TRUE(peer.received == expected);
    EXPECT_EQ(peer.error, 0);
    server = {};
  }
  EXPECT_EQ(::lseek(file, 0, SEEK_CUR), 0);
}

TEST_F(SendFile, AFileMakesTheConnectionFullButNeverOverflowsIt) {
  start({.on_drain = [this](Connection&) { log += "drain"; }}, {.max_output = megabyte});
  Peer peer = connect();
  const std::size_t descriptors = open_descriptors();
  EXPECT_TRUE(connection().send_file(file_with(pattern(24 * megabyte)), 0, 24 * megabyte));
  EXPECT_TRUE(connection().send("trailer"));
  EXPECT_TRUE(connection().full());
  EXPECT_GT(connection().queued(), 8 * megabyte);
  ASSERT_TRUE(run_until(loop, [&] { return peer.read(), peer.received.ends_with("trailer"); }));
  EXPECT_TRUE(peer.received == pattern(24 * megabyte) + "trailer");
  settle();
  EXPECT_EQ(log, "drain");
  EXPECT_EQ(open_descriptors(), descriptors);
}

TEST_F(SendFile, APeerThatReadsNothingHoldsFewDescriptorsAndBoundedMemory) {
  start({}, {.max_output = 4 * megabyte});
  const Fd file = file_with(pattern(100'000));
  for (const std::size_t length : {1000U, 100'000U}) {
    const Peer peer = connect();
    const std::size_t descriptors = open_descriptors();
    while (connection().send_file(file, 0, length)) continue;
    EXPECT_EQ(open_descriptors() - descriptors, length == 1000 ? 0U : 8U);
    EXPECT_EQ(reason(), CloseReason::output_overflow);
    closed.clear();
  }
}

TEST_F(SendFile, AFileThatShrinksCutsTheStream) {
  start();
  Peer peer = connect();
  const Fd file = file_with(pattern(24 * megabyte));
  EXPECT_TRUE(connection().send_file(file, 0, 24 * megabyte));
  connection().close();
  ASSERT_EQ(::ftruncate(file, 20 * megabyte), 0);
  read_to_end(peer);
  EXPECT_EQ(peer.error, ECONNRESET);
  EXPECT_EQ(reason(), CloseReason::error);
  EXPECT_EQ(closed.at(0).error, std::errc::no_message_available);
}

TEST_F(SendFile, WhatCannotBeReadFailsTheConnectionWithTheCause) {
  const Fd folder(::open("/", O_RDONLY | O_CLOEXEC));
  const Fd sink(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  const Fd empty = file_with("");
  const Pipe pipe;
  start();
  for (const std::size_t length : {std::size_t{10}, megabyte}) {
    for (const auto& [fd, cause] : std::vector<std::pair<int, int>>{
             {-1, EBADF}, {sink, EBADF}, {folder, EISDIR}, {empty, ENODATA}, {pipe.out, ESPIPE}}) {
      closed.clear();
      Peer peer = connect();
      EXPECT_FALSE(connection().send_file(fd, 0, length));
      read_to_end(peer);
      EXPECT_EQ(peer.error, ECONNRESET);
      EXPECT_EQ(reason(), CloseReason::error);
      EXPECT_EQ(closed.at(0).error.value(), cause);
    }
  }
}

TEST_F(SendFile, APeerThatHasGoneIsAnErrorAndNoSignal) {
  start({.on_end = [](Connection&, Input&) {}});
  Peer peer = connect();
  peer.close();
  settle();
  const Fd file = file_with(pattern(megabyte));
  ASSERT_TRUE(
      run_until(loop, [&] { return !opened[0] || !connection().send_file(file, 0, megabyte); }));
  EXPECT_EQ(reason(), CloseReason::error);
}

TEST_F(SendFile, ShutdownWaitsForItAndDestructionCutsIt) {
  for (const bool graceful : {true, false}) {
    start();
    Peer peer = connect();
    EXPECT_TRUE(connection().send_file(file_with(pattern(24 * megabyte)), 0, 24 * megabyte));
    graceful ? server.shutdown(1h) : static_cast<void>(server = {});
    ASSERT_TRUE(
        run_until(loop, [&] { return peer.read() == 0 && loop.advance(10ms) && peer.ended; }));
    EXPECT_EQ(peer.received.size() == 24 * megabyte, graceful);
    EXPECT_EQ(peer.error, graceful ? 0 : ECONNRESET);
  }
}

}  // namespace
}  // namespace test
