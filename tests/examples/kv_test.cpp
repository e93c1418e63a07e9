#include "examples/kv.hpp"

#include "kv_server/pubsub.hpp"
#include "kv_server/session.hpp"

namespace test {
namespace {

class Store : public OnManualClock {
 protected:
  std::string ask(std::string_view requests) {
    Input in(requests);
    std::string replies;
    while (auto request = session.parser.take(in)) {
      try {
        const kv::Reply reply = session.answer(kv::Command(*request), store);
        const auto* shared = std::get_if<kv::SharedReply>(&reply);
        replies += shared != nullptr ? **shared : std::get<std::string>(reply);
      } catch (const kv::CommandError& error) {
        replies += error.what();
      }
    }
    return replies;
  }

  kv::Store store{loop};
  kv::Session session;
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

TEST_F(Store, RefusesTheLifetimesThatRedisRefuses) {
  ask("set k v\n");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"expire", " k -9223372036854775808"},   {"expire", " k -9223372036854776"},
      {"expire", " k 9223372036854775"},       {"pexpire", " k 9223372036854775807"},
      {"set", " k w ex -9223372036854775808"}, {"set", " k w px -1"}};
  for (const auto& [name, rest] : cases)
    EXPECT_EQ(ask(name + rest + "\n"), "-ERR invalid expire time in '" + name + "' command\r\n");
  for (const std::string number : {"-9223372036854775809", "-0", "00", "007", "+5", "''"})
    EXPECT_EQ(ask("pexpire k " + number + "\n"),
              "-ERR value is not an integer or out of range\r\n");
  EXPECT_EQ(ask("get k\nttl k\n"), "$1\r\nv\r\n:-1\r\n");
}

TEST_F(Store, TakesTheLifetimesThatRedisTakes) {
  EXPECT_EQ(ask("set k v ex 5 EX 99999999999\nttl k\n"), "+OK\r\n:99999999999\r\n");
  EXPECT_EQ(ask("pexpire k 9000000000000000000\npttl k\n"), ":1\r\n:9000000000000000000\r\n");
  EXPECT_EQ(ask("expire k 7\nttl k\n"), ":1\r\n:7\r\n");
  EXPECT_EQ(ask("expire k -9223372036854775\nttl k\n"), ":1\r\n:-2\r\n");
  EXPECT_EQ(ask("set k v\npexpire k -9223372036854775808\nttl k\n"), "+OK\r\n:1\r\n:-2\r\n");
}

TEST_F(Store, AnErrorQuotesTheClientAsOneLineOfWholeCharacters) {
  EXPECT_EQ(ask("' get' k \"a\\r\\n\\x00b\"\n"),
            "-ERR unknown command ' get', with args beginning with: 'k' 'a   b' \r\n");
  const std::string start(127, 'x');
  EXPECT_EQ(ask(start + "é\n"), "-ERR unknown command '" + start + "'\r\n");
  for (const std::string request : {"hello 3", "client", "client setinfo", "expire k 1"}) {
    const std::string reply = ask(request + " \"{}\\r\\n+OK\" x\n");
    EXPECT_TRUE(contains(reply, "{}  +OK"));
    EXPECT_EQ(reply.find('\n'), reply.size() - 1);
  }
}

/// The reply to a HELLO from the connection with this number.
std::string greeting(int version, int id) {
  return fmt::format(
      "{}\r\n$6\r\nserver\r\n$5\r\nredis\r\n$7\r\nversion\r\n$5\r\n7.2.0\r\n$5\r\nproto\r\n:{}\r\n"
      "$2\r\nid\r\n:{}\r\n$4\r\nmode\r\n$10\r\nstandalone\r\n$4\r\nrole\r\n$6\r\nmaster\r\n"
      "$7\r\nmodules\r\n*0\r\n",
      version == 3 ? "%7" : "*14", version, id);
}

using KvSession = Store;

TEST_F(KvSession, HelloChoosesTheProtocolAndWithNoVersionKeepsIt) {
  EXPECT_EQ(ask("hello\nget k\n"), greeting(2, 0) + "$-1\r\n");
  EXPECT_EQ(ask("HELLO 3\nget k\nclient getname\n"), greeting(3, 0) + "_\r\n_\r\n");
  EXPECT_EQ(ask("hello\n"), greeting(3, 0));
  EXPECT_EQ(ask("hello 2 SETNAME me AUTH default any\nget k\nclient getname\n"),
            greeting(2, 0) + "$-1\r\n$2\r\nme\r\n");
}

TEST_F(KvSession, ARefusedCommandChangesNeitherTheProtocolNorTheName) {
  EXPECT_EQ(ask("client setname me\nauth default any\nselect 0\n"), "+OK\r\n+OK\r\n+OK\r\n");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"hello 1", "-NOPROTO "},
      {"hello 4 setname a", "-NOPROTO "},
      {"hello three", "-ERR Protocol version"},
      {"hello 3 setname a auth bob x", "-WRONGPASS "},
      {"hello 3 setname a auth default", "-ERR Syntax error"},
      {"hello 3 setname", "-ERR Syntax error"},
      {"hello 3 setname 'a b'", "-ERR Client names"},
      {"client setname é", "-ERR Client names"},
      {"client setname", "-ERR wrong number of arguments for 'client|setname'"},
      {"client setinfo lib-ver 'a b'", "-ERR lib-ver cannot"},
      {"auth x", "-ERR AUTH <password> called without"},
      {"auth bob x", "-WRONGPASS "},
      {"select 1", "-ERR DB index"}};
  for (const auto& [request, error] : cases) {
    EXPECT_TRUE(ask(request + "\n").starts_with(error)) << request;
    EXPECT_EQ(ask("get k\nclient getname\n"), "$-1\r\n$2\r\nme\r\n") << request;
  }
}

TEST_F(KvSession, InfoGivesTheSectionsThatAreAskedFor) {
  EXPECT_TRUE(contains(ask("info\n"), "\r\n\r\n# Persistence\r\nloading:0\r\n"));
  EXPECT_EQ(ask("info ALL\n"), ask("info\n"));
  EXPECT_EQ(ask("info other\n"), "$0\r\n\r\n");
  ask("hello 3\n");
  EXPECT_EQ(ask("info other Persistence\n"), "=30\r\ntxt:# Persistence\r\nloading:0\r\n\r\n");
}

TEST(Resp, ARequestIsTakenOnlyWhenWhole) {
  for (const std::string_view text :
       {"*2\r\n$4\r\nECHO\r\n$4\r\na\r\nb\r\n", "  ECHO\t\"a\\r\\x0ab\" \r\n"}) {
    for (std::size_t size = 0; size < text.size(); ++size) {
      kv::Parser parser;
      Input part(text.substr(0, size));
      EXPECT_FALSE(parser.take(part));
      Input rest(text.substr(size - part.size()));
      EXPECT_EQ(parser.take(rest), (kv::Request{"ECHO", "a\r\nb"}));
      EXPECT_TRUE(rest.empty());
    }
  }
}

TEST(Resp, AMalformedOrOversizedRequestIsRefusedAtOnce) {
  for (const std::string& text : std::vector<std::string>{
           "*x\r\n", "*-0\r\n", "*01\r\n", "*-9223372036854775809\r\n", "*1\r\n$-1\r\n",
           "*99999\r\n", "*1\r\n:1\r\n", "*1\r\n$999999999\r\n", "*1\r\n$1\r\nabc",
           "*" + std::string(40, '0'), "get \"a\n", "get 'a'b\n", std::string(70'000, 'a')}) {
    Input in(text);
    EXPECT_THROW(kv::Parser().take(in), kv::ProtocolError) << text.substr(0, 40);
  }
}

TEST_F(KvServer, AnswersWhatCameBeforeAMalformedRequestAndThenCloses) {
  Peer peer(address);
  peer.write("ping\r\n\r\nBOGUS\r\n*1\r\n!\r\nping\r\n");
  peer.read_until([&] { return peer.ended; });
  EXPECT_EQ(
      peer.received,
      "+PONG\r\n-ERR unknown command 'BOGUS'\r\n-ERR Protocol error: expected '$', got '!'\r\n");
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

std::string confirmed(std::string_view command, std::string_view channel, std::size_t count) {
  return fmt::format("*3\r\n{}{}:{}\r\n", bulk(command), bulk(channel), count);
}

std::string published(std::string_view channel, std::string_view text) {
  return "*3\r\n" + bulk("message") + bulk(channel) + bulk(text);
}

TEST_F(KvServer, AMessageReachesEachSubscriberOfItsChannelOnceAndInOrder) {
  Peer both(address);
  Peer one(address);
  Peer publisher(address);
  expect_replies(both, "SUBSCRIBE a b a\n",
                 confirmed("subscribe", "a", 1) + confirmed("subscribe", "b", 2) +
                     confirmed("subscribe", "a", 2));
  expect_replies(one, "SubScribe b\n", confirmed("subscribe", "b", 1));
  expect_replies(publisher, "publish a 1\nPUBLISH b 2\npublish A 3\npublish a ''\n",
                 ":1\r\n:2\r\n:0\r\n:1\r\n");
  expect_replies(both, "", published("a", "1") + published("b", "2") + published("a", ""));
  expect_replies(one, "unsubscribe b\n", published("b", "2") + confirmed("unsubscribe", "b", 0));
  expect_replies(publisher, "publish b 4\n", ":1\r\n");
  expect_replies(one, "ping\n", "+PONG\r\n");
}

std::string pushed(const std::string& array) { return ">" + array.substr(1); }

TEST_F(KvServer, AResp3SubscriberGetsPushesAndMayRunAnyCommand) {
  Peer modern(address);
  expect_replies(modern, "hello 3\nunsubscribe\nsubscribe a\n",
                 greeting(3, 1) + ">3\r\n$11\r\nunsubscribe\r\n_\r\n:0\r\n" +
                     pushed(confirmed("subscribe", "a", 1)));
  Peer old(address);
  expect_replies(old, "client id\nget k\nsubscribe a\n",
                 ":2\r\n$-1\r\n" + confirmed("subscribe", "a", 1));
  expect_replies(modern, "ping\nping hi\nget k\npublish a 1\n",
                 "+PONG\r\n" + bulk("hi") + "_\r\n:2\r\n" + pushed(published("a", "1")));
  expect_replies(old, "", published("a", "1"));

  expect_replies(modern, "hello 2\nping\n", greeting(2, 1) + "*2\r\n" + bulk("pong") + bulk(""));
  Peer publisher(address);
  expect_replies(publisher, "publish a 2\n", ":2\r\n");
  expect_replies(modern, "", published("a", "2"));
}

TEST_F(KvServer, AnswersTheHandshakesOfClientLibraries) {
  // This is what redis-py, node-redis and ioredis send between them. Each ignores the error.
  const std::string handshake =
      "*2\r\n$5\r\nHELLO\r\n$1\r\n3\r\n"
      "CLIENT SETINFO LIB-VER 6.4.0\r\nCLIENT SETINFO LIB-NAME node-redis\r\n"
      "client SETINFO LIB-NAME ioredis\r\nCLIENT SETINFO LIB-NAME redis-py\r\n"
      "CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type internal-ip\r\ninfo\r\n";
  const std::string info =
      "txt:# Server\r\nredis_version:7.2.0\r\nredis_mode:standalone\r\n\r\n"
      "# Persistence\r\nloading:0\r\n\r\n# Replication\r\nrole:master\r\n";
  const std::string replies =
      "+OK\r\n+OK\r\n+OK\r\n+OK\r\n-ERR unknown subcommand 'MAINT_NOTIFICATIONS'\r\n=" +
      bulk(info).substr(1);
  Peer subscriber(address);
  expect_replies(subscriber, handshake + "SUBSCRIBE a\r\n",
                 greeting(3, 1) + replies + pushed(confirmed("subscribe", "a", 1)));
  Peer peer(address);
  expect_replies(peer, handshake + "SET k v\r\nGET k\r\nPUBLISH a 1\r\n",
                 greeting(3, 2) + replies + "+OK\r\n" + bulk("v") + ":1\r\n");
  expect_replies(subscriber, "", pushed(published("a", "1")));
}

TEST_F(KvServer, ChannelsAndMessagesMayHoldAnyBytes) {
  Peer subscriber(address);
  Peer publisher(address);
  const std::string channel("a\0\r\n\xff", 5);
  const std::string text = pattern(100'000);
  expect_replies(subscriber, "*3\r\n" + bulk("subscribe") + bulk(channel) + bulk(""),
                 confirmed("subscribe", channel, 1) + confirmed("subscribe", "", 2));
  expect_replies(publisher, "publish a x\n*3\r\n" + bulk("publish") + bulk(channel) + bulk(text),
                 ":0\r\n:1\r\n");
  expect_replies(subscriber, "", published(channel, text));
}

TEST_F(KvServer, UnsubscribeConfirmsEveryNameAndWithNoneLeavesEveryChannel) {
  Peer peer(address);
  expect_replies(peer, "unsubscribe\n", "*3\r\n$11\r\nunsubscribe\r\n$-1\r\n:0\r\n");
  expect_replies(peer, "unsubscribe x\n", confirmed("unsubscribe", "x", 0));
  expect_replies(peer, "subscribe a b\nunsubscribe x\nUNSUBSCRIBE\npublish a 1\n",
                 confirmed("subscribe", "a", 1) + confirmed("subscribe", "b", 2) +
                     confirmed("unsubscribe", "x", 2) + confirmed("unsubscribe", "a", 1) +
                     confirmed("unsubscribe", "b", 0) + ":0\r\n");
}

TEST_F(KvServer, ASubscriberMayOnlyPingAndChangeItsChannels) {
  Peer peer(address);
  expect_replies(peer, "subscribe a\n", confirmed("subscribe", "a", 1));
  expect_replies(peer, "PING\nping hi\n",
                 "*2\r\n" + bulk("pong") + bulk("") + "*2\r\n" + bulk("pong") + bulk("hi"));
  const std::string why =
      "': only SUBSCRIBE / UNSUBSCRIBE / PING / QUIT are allowed in this context\r\n";
  expect_replies(peer, "SET k v\npublish a 1\n",
                 "-ERR Can't execute 'set" + why + "-ERR Can't execute 'publish" + why);
  expect_replies(peer, "unsubscribe\nget k\n", confirmed("unsubscribe", "a", 0) + "$-1\r\n");
}

TEST_F(KvServer, APubSubCommandWithTheWrongNumberOfArgumentsIsAnError) {
  const auto wrong = [](std::string_view name) {
    return fmt::format("-ERR wrong number of arguments for '{}' command\r\n", name);
  };
  Peer peer(address);
  expect_replies(peer, "SUBSCRIBE\npublish a\npublish a b c\nsubscribe a\nping a b\n",
                 wrong("subscribe") + wrong("publish") + wrong("publish") +
                     confirmed("subscribe", "a", 1) + wrong("ping"));
}

TEST_F(KvServer, ASubscribeThatWouldPassALimitJoinsNoChannel) {
  Peer peer(address);
  std::string request = "subscribe";
  std::string replies;
  for (std::size_t i = 1; i < kv::max_channels; ++i) {
    request += fmt::format(" {}", i);
    replies += confirmed("subscribe", std::to_string(i), i);
  }
  expect_replies(peer, request + "\n", replies);
  const std::string longest(kv::max_channel_name, 'n');
  expect_replies(peer, "subscribe x y\nsubscribe " + longest + "n\n",
                 "-ERR a client may subscribe to at most 1024 channels\r\n"
                 "-ERR a channel's name may have at most 1024 bytes\r\n");
  const std::string last = confirmed("subscribe", longest, kv::max_channels);
  expect_replies(peer, fmt::format("subscribe {0} {0} 1\n", longest),
                 last + last + confirmed("subscribe", "1", kv::max_channels));
}

TEST_F(KvServer, AClientThatHasGoneLeavesNoSubscriptionBehind) {
  Peer publisher(address);
  for (int round = 0; round < 20; ++round) {
    // A later connection is likely to be given the memory of an earlier one.
    Peer peer(address);
    expect_replies(peer, "publish a 1\nsubscribe a\n", ":0\r\n" + confirmed("subscribe", "a", 1));
    round % 2 == 0 ? peer.close() : peer.reset();
    const TimePoint end = real_time() + patience;
    while (replies_to(publisher, "publish a 2\n", 4) != ":0\r\n") ASSERT_LT(real_time(), end);
  }
}

TEST_F(KvServer, ASubscriberThatDoesNotReadIsDroppedAtTheLimitAndOthersGoOn) {
  Peer stalled(address, 4096);
  Peer reader(address);
  Peer publisher(address);
  for (Peer* peer : {&stalled, &reader})
    expect_replies(*peer, "subscribe a\n", confirmed("subscribe", "a", 1));

  const std::string text = pattern(1 << 20);
  const std::string request = "*3\r\n" + bulk("publish") + bulk("a") + bulk(text);
  const std::string message = published("a", text);
  std::size_t sent = 0;
  for (std::string count; count != ":1\r\n"; sent += message.size()) {
    ASSERT_LT(sent, 2 * kv::max_queued);
    count = replies_to(publisher, request, 4);
    ASSERT_TRUE(replies_to(reader, "", message.size()) == message);
  }
  EXPECT_GT(sent, kv::max_queued);
  EXPECT_TRUE(stalled.read_until([&] { return stalled.ended; }));
  EXPECT_EQ(stalled.error, ECONNRESET);
}

TEST(KvIdleTimeout, SparesAClientOnlyWhileItIsSubscribed) {
  Process server({"kv_server", "--listen", "0", "--idle-timeout", "1s"});
  Peer subscriber(server.address());
  expect_replies(subscriber, "subscribe a\n", confirmed("subscribe", "a", 1));
  Peer silent(server.address());
  EXPECT_TRUE(silent.read_until([&] { return silent.ended; }));
  expect_replies(subscriber, "unsubscribe\n", confirmed("unsubscribe", "a", 0));
  EXPECT_TRUE(subscriber.read_until([&] { return subscriber.ended; }));
}

TEST_F(KvServer, RedisCliSubscribesAndPublishes) {
  if (!installed("redis-cli")) GTEST_SKIP() << "needs redis-tools";
  const std::string port = std::to_string(address.port());
  Process subscriber({"redis-cli", "-h", "127.0.0.1", "-p", port, "SUBSCRIBE", "news"});
  ASSERT_TRUE(subscriber.out.read_until("subscribe\nnews\n1\n"));
  EXPECT_EQ(shell("redis-cli -h 127.0.0.1 -p " + port + " PUBLISH news 'hello there'"), "1\n");
  EXPECT_TRUE(subscriber.out.read_until("message\nnews\nhello there\n"));
}

TEST_F(KvServer, HangsUpOnHttpBeforeItsBodyRuns) {
  for (const std::string start : {"POST / HTTP/1.1", "post", "hOsT: x", "*1\r\n$4\r\nPOST"})
    EXPECT_EQ(last_replies(address, start + "\r\n\r\nset a 1\r\n"), "");
  last_replies(address, "PUT / HTTP/1.1\r\nHost: x\r\n\r\nset a 1\r\n");
  EXPECT_EQ(last_replies(address, "get a\necho POST\nquit\n"),
            "$-1\r\n" + bulk("POST") + "+OK\r\n");
}

TEST_F(KvServer, QuitIsAnsweredAndNothingAfterItRuns) {
  EXPECT_EQ(last_replies(address, "ping\nQUIT\nset a 1\n"), "+PONG\r\n+OK\r\n");
  EXPECT_EQ(last_replies(address, "subscribe a\nquit\n"),
            confirmed("subscribe", "a", 1) + "+OK\r\n");
  EXPECT_EQ(last_replies(address, "dbsize\nquit now\n"), ":0\r\n+OK\r\n");
}

TEST_F(KvServer, ReadsEmptyArraysAndInlineQuotesAsRedisDoes) {
  Peer peer(address);
  expect_replies(peer, "*-1\r\n*-2\r\n*-9223372036854775808\r\n*0\r\nping\r\n", "+PONG\r\n");
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"("\a\b\n\r\t\x41\\\"")", "\a\b\n\r\tA\\\""},
      {R"("\f\v\0\x4\X41")", "fv0x4X41"},
      {R"('\b\'')", R"(\b')"},
      {R"(a"b c")", "ab c"},
      {"\f'a'\v", "a"}};
  for (const auto& [typed, word] : cases) expect_replies(peer, "echo " + typed + "\n", bulk(word));
}

TEST_F(KvServer, AnArrayThatIsCutShortBetweenWordsIsAnError) {
  Peer peer(address);
  peer.write("*3\r\n" + bulk("del") + bulk("a"));
  peer.half_close();
  EXPECT_TRUE(peer.read_until("the last request is unfinished\r\n"));
}

TEST_F(KvServer, ALongRequestInPiecesCostsNoMoreThanShortOnesOfTheSameTotalSize) {
  Peer peer(address);
  Peer pacer(address);
  const auto cost = [&](std::size_t requests, std::size_t keys) {
    std::string text;
    for (std::size_t i = 0; i < requests; ++i) {
      text += fmt::format("*{}\r\n{}", keys + 1, bulk("DEL"));
      for (std::size_t key = 0; key < keys; ++key) text += bulk(fmt::format("{:030}", key));
    }
    const Duration before = server.cpu_time();
    for (std::size_t at = 0; at < text.size(); at += 1460) {
      replies_to(peer, std::string_view(text).substr(at, 1460), 0).swap(peer.received);
      // A round trip on another connection lets the server read each piece by itself.
      expect_replies(pacer, "ping\n", "+PONG\r\n");
    }
    EXPECT_EQ(replies_to(peer, "", 4 * requests).size(), 4 * requests);
    return server.cpu_time() - before;
  };
  // A parser that starts again with each piece makes the ratio over 20.
  EXPECT_LT(cost(1, 16'000), 5 * cost(100, 160));
}

}  // namespace
}  // namespace test
