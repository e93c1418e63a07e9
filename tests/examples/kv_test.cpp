#include "examples/process.hpp"
#include "kv_server/store.hpp"

namespace test {
namespace {

class Store : public OnManualClock {
 protected:
  std::string ask(std::string_view requests) {
    Input in(requests);
    std::string replies;
    while (auto request = kv::take_request(in)) replies += store.execute(*request);
    return replies;
  }

  kv::Store store{loop};
};

TEST_F(Store, KeysExpireAtTheirTimeWithoutBeingAskedFor) {
  ask("set a 1 EX 10\nset b 2 px 1500\nset c 3\nset d 4 ex 1\npersist d\nset e 5 ex 1\nset e 6\n");
  EXPECT_EQ(ask("ttl a\npttl b\nttl c\nttl nothing\n"), ":10\r\n:1500\r\n:-1\r\n:-2\r\n");
  loop.advance(1500ms - 1ns);
  EXPECT_EQ(store.size(), 5U);
  loop.advance(1ns);
  EXPECT_EQ(ask("dbsize\nexpire c 1\npexpire a -5\nexpire b 1\n"), ":4\r\n:1\r\n:1\r\n:0\r\n");
  loop.stall(1s);  // its timer is due, and has not run
  EXPECT_EQ(ask("get c\ndel d e d x\ndbsize\n"), "$-1\r\n:2\r\n:0\r\n");
}

TEST_F(Store, ABadCommandIsAnErrorAndChangesNothing) {
  ask("set k old\n");
  for (const char* request :
       {"set k new ex 0\n", "set k new ex 1.5\n", "set k new ex\n", "set k new nx 1\n", "set k\n",
        "expire k 9223372036854775807\n", "get\n", "flushall\n"}) {
    EXPECT_TRUE(ask(request).starts_with("-ERR ")) << request;
  }
  EXPECT_EQ(ask("get k\nttl k\n"), "$3\r\nold\r\n:-1\r\n");
  EXPECT_EQ(ask("*1\r\n$6\r\nx\r\n+OK\r\n"), "-ERR unknown command 'x  +OK'\r\n");
}

TEST(Resp, ARequestIsTakenOnlyWhenWhole) {
  for (const std::string_view text :
       {"*2\r\n$4\r\nECHO\r\n$4\r\na\r\nb\r\n", "  ECHO\t\"a\\r\\x0ab\" \r\n"}) {
    for (std::size_t size = 0; size < text.size(); ++size) {
      Input part(text.substr(0, size));
      EXPECT_FALSE(kv::take_request(part));
      EXPECT_EQ(part.size(), size);
    }
    Input whole(text);
    EXPECT_EQ(kv::take_request(whole), (kv::Request{"ECHO", "a\r\nb"}));
    EXPECT_TRUE(whole.empty());
  }
}

TEST(Resp, AMalformedOrOversizedRequestIsRefusedAtOnce) {
  for (const std::string& text : std::vector<std::string>{
           "*x\r\n", "*-2\r\n", "*99999\r\n", "*1\r\n:1\r\n", "*1\r\n$999999999\r\n",
           "*1\r\n$1\r\nabc", "*" + std::string(40, '0'), "get \"a\n", "get 'a'b\n",
           std::string(70'000, 'a')}) {
    Input in(text);
    EXPECT_THROW(kv::take_request(in), kv::ProtocolError) << text.substr(0, 40);
  }
}

class KvServer : public testing::Test {
 protected:
  Process server{{"kv_server", "--listen", "0"}};
  const Address address = server.address();
};

TEST_F(KvServer, AnswersWhatCameBeforeAMalformedRequestAndThenCloses) {
  Peer peer(address);
  peer.write("ping\r\n\r\nBOGUS\r\n*1\r\n!\r\nping\r\n");
  peer.read_until([&] { return peer.ended; });
  EXPECT_EQ(peer.received,
            "+PONG\r\n-ERR unknown command 'BOGUS'\r\n-ERR Protocol error: expected '$'\r\n");
  peer.close();
  EXPECT_EQ(server.finish(SIGINT), 0);
}

TEST_F(KvServer, ARequestThatIsCutShortIsAnErrorAndIsNotRun) {
  Peer peer(address);
  peer.write("set a 1\ndel a");
  peer.half_close();
  peer.read_until([&] { return peer.ended; });
  EXPECT_EQ(peer.received, "+OK\r\n-ERR Protocol error: the last request is unfinished\r\n");
  peer.close();
  EXPECT_EQ(server.finish(SIGINT), 0);
  EXPECT_TRUE(contains(server.out.received, "holding 1 keys"));
}

TEST_F(KvServer, APipelineOfHugeRepliesArrivesWhole) {
  Peer peer(address);
  std::string requests = "set k " + std::string(50'000, 'v') + "\n";
  for (int i = 0; i < 1500; ++i) requests += "get k\n";  // more than max_output in all
  for (std::string_view rest = requests; !rest.empty();) rest.remove_prefix(peer.write(rest));
  peer.half_close();
  peer.read_until([&] { return peer.ended; });
  EXPECT_EQ(peer.received.size(), 5U + 1500 * 50'010);
}

TEST_F(KvServer, WorksWithRedisCliAndRedisBenchmark) {
  if (!installed("redis-cli")) GTEST_SKIP() << "needs redis-tools";
  const auto cli = [&](std::string_view words) {
    return shell(fmt::format("redis-cli -h 127.0.0.1 -p {} {}", address.port(), words));
  };
  EXPECT_EQ(cli("SET greeting 'hello there' EX 1000"), "OK\n");
  EXPECT_EQ(cli("get greeting"), "hello there\n");
  EXPECT_EQ(cli("PExpire greeting 1"), "1\n");
  const std::string report = shell(
      fmt::format("redis-benchmark -h 127.0.0.1 -p {} -t ping,set,get -n 2000 -P 8 -c 10 --csv",
                  address.port()));
  for (const char* name : {"PING_INLINE", "PING_MBULK", "SET", "GET"})
    EXPECT_TRUE(contains(report, name));
  EXPECT_EQ(cli("DBSIZE"), "1\n");
}

}  // namespace
}  // namespace test
