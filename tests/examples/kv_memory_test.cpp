#include <poll.h>

#include <algorithm>

#include "examples/kv.hpp"

namespace test {
namespace {

TEST_F(KvServer, APipelineOfHugeRepliesArrivesWhole) {
  Peer peer(address);
  std::string requests = "set k " + std::string(50'000, 'v') + "\n";
  for (int i = 0; i < 1500; ++i) requests += "get k\n";  // more than the queue may hold
  for (std::string_view rest = requests; !rest.empty();) rest.remove_prefix(peer.write(rest));
  peer.half_close();
  peer.read_until([&] { return peer.ended; });
  EXPECT_EQ(peer.received.size(), 5U + 1500 * 50'010);
}

/// Writes all of `requests`, and reads nothing meanwhile. False if the server stops taking them.
bool write_all(const Peer& peer, std::string_view requests) {
  for (const TimePoint end = real_time() + patience; !requests.empty();) {
    pollfd entry{peer.fd(), POLLOUT, 0};
    if (::poll(&entry, 1, 10) < 0 || (entry.revents & POLLHUP) != 0 || real_time() > end)
      return false;
    requests.remove_prefix(peer.write(requests));
  }
  return true;
}

TEST_F(KvServer, AClientMayWriteALongPipelineBeforeItReadsAnything) {
  Peer peer(address);
  std::string replies;
  for (std::size_t i = 0; i < 300; ++i) {
    const std::string value = bulk(pattern(100'000, i));
    ASSERT_TRUE(write_all(
        peer,
        fmt::format("*3\r\n$3\r\nset\r\n$1\r\nk\r\n{0}get k\r\n*2\r\n$4\r\necho\r\n{0}", value)));
    replies.append("+OK\r\n").append(value).append(value);
  }
  EXPECT_TRUE(replies_to(peer, "", replies.size()) == replies);
}

TEST_F(KvServer, PastTheLimitOnUnreadRepliesAClientGetsThemAndThenAnError) {
  const std::string value = bulk(pattern(100'000));
  const std::string request = "*2\r\n" + bulk("echo") + value;
  // This one passes the limit too, but it reads, and so it is kept.
  Peer reader(address);
  std::string gets = "*3\r\n" + bulk("set") + bulk("k") + value;
  for (int i = 0; i < 1000; ++i) gets += "get k\n";
  const std::size_t size = 5 + 1000 * value.size();
  EXPECT_EQ(replies_to(reader, gets, size).size(), size);

  Peer peer(address);
  for (int i = 0; i < 3000; ++i) ASSERT_TRUE(write_all(peer, request));
  EXPECT_TRUE(peer.read_until([&] { return peer.ended; }));
  EXPECT_EQ(peer.error, 0);
  const std::size_t answered = peer.received.size() / value.size() * value.size();
  EXPECT_GT(answered, 64U << 20U);
  EXPECT_LT(answered, 100U << 20U);
  EXPECT_EQ(peer.received.substr(answered),
            "-ERR over 64 MiB of replies are unread, so no later request was run\r\n");
  expect_replies(reader, "ping\n", "+PONG\r\n");
}

class KvServerIn500Megabytes : public testing::Test {
 protected:
  void SetUp() override {
    if (Process(after_shell(limit, {"kv_server", "--help"})).finish() != 0)
      GTEST_SKIP() << "a sanitizer needs more address space";
    server = std::make_unique<Process>(after_shell(limit, {"kv_server", "--listen", "0"}));
    address = server->address();
  }

  const std::string limit = "ulimit -v 500000";
  const std::string value = bulk(pattern(8'000'000));
  std::unique_ptr<Process> server;
  Address address;
  std::vector<Peer> clients;
};

TEST_F(KvServerIn500Megabytes, ClientsThatGetAHugeValueAndDoNotReadShareOneCopy) {
  Peer owner(address);
  expect_replies(owner, "*3\r\n" + bulk("set") + bulk("k") + value, "+OK\r\n");
  while (clients.size() < 120) clients.emplace_back(address, 65536).write("get k\n");
  for (Peer& client : clients)
    ASSERT_TRUE(client.read_until([&] { return !client.received.empty(); }));
  EXPECT_LT(server->resident_bytes(), 100'000'000U);
  expect_replies(owner, "set k new\nget k\n", "+OK\r\n" + bulk("new"));
  EXPECT_TRUE(replies_to(clients.back(), "", value.size()) == value);
}

TEST_F(KvServerIn500Megabytes, RunningOutOfMemoryDropsClientsAndKeepsTheKeys) {
  Peer owner(address);
  expect_replies(owner, "set k v\n", "+OK\r\n");
  const std::string request = "*2\r\n" + bulk("echo") + value;
  while (clients.size() < 120) {
    Peer& client = clients.emplace_back(address, 4096);
    std::string_view rest = request;
    for (const TimePoint end = real_time() + patience; client.read(1) == 0 && !client.ended;) {
      ASSERT_LT(real_time(), end);
      const std::size_t count = client.write(rest);
      rest.remove_prefix(count);
      if (count == 0) std::this_thread::sleep_for(1ms);
    }
  }
  // Memory can also run out after the start of a reply has been written, so we read on.
  EXPECT_TRUE(std::ranges::any_of(clients,
                                  [](Peer& client) { return client.read(1 << 20), client.ended; }));
  expect_replies(owner, "get k\n", bulk("v"));
}

class KvServerWithAFullHeap : public testing::Test {
 protected:
  void SetUp() override {
    if (Process(after_shell(limit, {"kv_server", "--help"})).finish() != 0)
      GTEST_SKIP() << "a sanitizer needs more address space";
  }

  const std::string limit = "ulimit -v 40000";
};

TEST_F(KvServerWithAFullHeap, ServesOnOnceKeysHaveFilledIt) {
  Process server(after_shell(limit, {"kv_server", "--listen", "0"}));
  const Address address = server.address();
  Peer owner(address);
  expect_replies(owner, "set k v\n", "+OK\r\n");
  int key = 0;
  for (const std::size_t size : {100'000U, 1000U, 1U}) {
    const std::string value = bulk(pattern(size));
    std::string reply;
    do {
      ASSERT_LT(key, 500'000);
      reply = replies_to(owner, "*3\r\n" + bulk("set") + bulk(std::to_string(key++)) + value, 5);
    } while (reply == "+OK\r\n");
    EXPECT_EQ(reply, "-OOM there is no memory for this value\r\n");
  }
  std::vector<Peer> clients;
  while (clients.size() < 100) expect_replies(clients.emplace_back(address), "get k\n", bulk("v"));
  expect_replies(owner, "del 0\nset k w\n", ":1\r\n+OK\r\n");
  EXPECT_EQ(server.finish(SIGTERM), 0);
}

TEST_F(KvServerWithAFullHeap, NoFailedAllocationLeavesAHandler) {
  if (!installed("cc")) GTEST_SKIP() << "needs cc";
  // Once the server has read "#N#", `new` succeeds N more times, and then fails until it reads
  // "##".
  const Preload failing_new(R"(
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <stdlib.h>
    #include <sys/types.h>
    static int left = -1;
    ssize_t recv(int fd, char* text, size_t size, int flags) {
      ssize_t (*real)(int, char*, size_t, int) = dlsym(RTLD_NEXT, "recv");
      ssize_t count = real(fd, text, size, flags);
      if (count > 2 && text[0] == '#') left = text[1] == '#' ? -1 : atoi(text + 1);
      return count;
    }
    void* _Znwm(size_t size) {
      if (left == 0) ((void (*)(void))dlsym(RTLD_DEFAULT, "_ZSt17__throw_bad_allocv"))();
      if (left > 0) --left;
      return malloc(size);
    })");
  Process server(failing_new.command({"kv_server", "--listen", "0"}));
  const Address address = server.address();
  Peer owner(address);
  const std::string commands =
      "hello 3 setname a-name-of-some-length\ninfo\nset k v ex 100\nget k\nexpire k x\n"
      "subscribe a b\npublish a 1\nunsubscribe a\n";
  for (const std::string_view ending : {"*x\n", "unfinished"}) {
    bool whole = false;
    for (int allowed = 0; !whole; ++allowed) {
      ASSERT_LT(allowed, 1000);
      Peer peer(address);
      expect_replies(peer, "ping\n", "+PONG\r\n");
      peer.write(fmt::format("#{}#\n{}{}", allowed, commands, ending));
      peer.half_close();
      ASSERT_TRUE(peer.read_until([&] { return peer.ended; }));
      whole = contains(peer.received, "Protocol error");
      owner.write("##\n");
      ASSERT_TRUE(owner.read_until("'##'\r\n")) << allowed << server.err.received;
      owner.received.clear();
    }
  }
  owner.write("#0#\n");
  EXPECT_TRUE(owner.read_until([&] { return owner.ended; }));
  EXPECT_EQ(server.finish(SIGTERM), 0) << server.err.received;
}

}  // namespace
}  // namespace test
