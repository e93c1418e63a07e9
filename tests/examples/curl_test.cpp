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
    Process process(arguments);
    EXPECT_TRUE(run_until(loop, [&] { return process.out.read() == 0 && process.out.ended; }));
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

}  // namespace
}  // namespace test
