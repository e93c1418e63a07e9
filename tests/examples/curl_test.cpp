// libcurl's descriptors and timeouts inside the loop, against an HTTP server on loopback.
#include "examples/process.hpp"

namespace test {
namespace {

class CurlFetch : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(Process::path_of("curl_fetch"))) GTEST_SKIP() << "needs libcurl";
  }

  std::string url(std::string_view path) {
    return fmt::format("http://{}{}", server.address(), path);
  }

  int fetch(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"env", "no_proxy=*", Process::path_of("curl_fetch")});
    return run(arguments);
  }

  int run(const std::vector<std::string>& words) {
    Process process(words);
    EXPECT_TRUE(run_until(loop, [&] {
      process.err.read();
      return process.out.read() == 0 && process.out.ended;
    }));
    const int status = process.finish();
    output = process.out.received + process.err.received;
    return status;
  }

  static void reply(Connection& peer, std::string_view status, std::size_t size) {
    peer.send(
        fmt::format("HTTP/1.1 {}\r\nContent-Length: {}\r\n\r\n{}", status, size, pattern(size)));
  }

  /// /first is answered only after /second has been, which a client that is not concurrent never
  /// sees.
  void serve(Connection& peer, Input& in) {
    if (!in.view().ends_with("\r\n\r\n")) return;
    const std::string_view request = in.take_all();
    if (request.starts_with("GET /first")) waiting = peer.ref();
    if (request.starts_with("GET /small")) reply(peer, "200 OK", 3);
    if (request.starts_with("GET /missing")) reply(peer, "404 Not Found", 0);
    if (request.starts_with("GET /second")) {
      reply(peer, "200 OK", 5'000'000);
      second_done = true;
    }
    if (second_done && waiting.get() != nullptr)
      reply(*std::exchange(waiting, {}).get(), "200 OK", 7);
  }

  Loop loop;
  ConnectionRef waiting;
  bool second_done = false;
  Server server{loop, "0", {.on_data = [this](Connection& peer, Input& in) { serve(peer, in); }}};
  std::string output;
};

TEST_F(CurlFetch, FetchesSideBySide) {
  EXPECT_EQ(fetch({url("/first"), url("/second")}), 0);
  EXPECT_TRUE(contains(output, "200 7 bytes " + url("/first")));
  EXPECT_TRUE(contains(output, "200 5000000 bytes " + url("/second")));
}

TEST_F(CurlFetch, ReportsFailuresAndTimesOutOnTheLoopsTimer) {
  const Port refusing;
  EXPECT_EQ(fetch({"--timeout", "1s", url("/never"), url("/missing"),
                   fmt::format("http://{}/", refusing.address())}),
            1);
  for (const char* part : {"/never: Timeout", "404 0 bytes", "connect to server"})
    EXPECT_TRUE(contains(output, part));
}

TEST_F(CurlFetch, FetchesMoreUrlsThanItHasDescriptors) {
  std::vector<std::string> words(1201, url("/small"));
  words[0] = "curl_fetch";
  EXPECT_EQ(run(after_shell("export no_proxy='*' && ulimit -n 1024", words)), 0);
  std::string expected;
  for (int i = 0; i < 1200; ++i) expected += "200 3 bytes " + url("/small\n");
  EXPECT_TRUE(output == expected) << output.substr(0, 1000);
}

TEST_F(CurlFetch, TheTimeoutOfAUrlThatHadToWaitCountsFromItsStart) {
  // So few descriptors allow only one transfer at a time.
  EXPECT_EQ(run(after_shell("export no_proxy='*' && ulimit -n 20",
                            {"curl_fetch", "--timeout", "1s", url("/never"), url("/small")})),
            1);
  EXPECT_TRUE(contains(output, "/never: Timeout"));
  EXPECT_TRUE(contains(output, "200 3 bytes"));
}

TEST_F(CurlFetch, TheTimeoutDoesNotWaitForASlowResolver) {
  if (!installed("cc")) GTEST_SKIP() << "needs a C compiler";
  const Preload slow_resolver(R"(
    #include <netdb.h>
    #include <unistd.h>
    int getaddrinfo(const char* name, const char* service, const struct addrinfo* hints,
                    struct addrinfo** result) {
      sleep(20);
      return EAI_AGAIN;
    })");
  const TimePoint start = real_time();
  EXPECT_EQ(run(slow_resolver.command(
                {"curl_fetch", "--timeout", "1s", "http://slow.invalid/", url("/small")})),
            1);
  EXPECT_LT(real_time() - start, 10s);
  EXPECT_TRUE(contains(output, "slow.invalid/: Timeout"));
  EXPECT_TRUE(contains(output, "200 3 bytes"));
}

TEST_F(CurlFetch, OutputThatCannotBeWrittenIsOneLineAndAFailure) {
  for (const std::string& argument : {url("/small"), std::string("--help")}) {
    // The pipe moves to descriptor 3, so that its end still shows when the program has ended.
    EXPECT_EQ(run(after_shell("export no_proxy='*' && exec 3>&1 >/dev/full",
                              {"curl_fetch", argument, url("/small")})),
              1);
    EXPECT_EQ(output, "curl_fetch: cannot write to standard output: No space left on device\n");
  }
}

}  // namespace
}  // namespace test
