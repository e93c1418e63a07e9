// A SIGTERM during a download by curl. With no Content-Length, only the way in which the connection
// ends can tell curl whether it has the whole file.
#include <tickloop/coro.hpp>

#include "examples/process.hpp"

namespace test {
namespace {

class Download : public testing::Test {
 protected:
  static constexpr std::size_t size = 200'000'000;
  static constexpr std::string_view header = "HTTP/1.0 200 OK\r\n\r\n";

  /// Gives the next piece of the file. A tenth of the way through, it sends the signal.
  std::string_view next_piece() {
    sent += piece.size();
    if (sent == size / 10) signal();
    return piece;
  }

  Server with_callbacks() {
    const auto pump = [this](Connection& peer) {
      while (sent < size && !peer.full()) peer.send(next_piece());
      if (sent == size) peer.close();
    };
    const auto on_data = [pump](Connection& peer, Input& in) {
      if (!in.view().ends_with("\r\n\r\n")) return;
      in.take_all();
      peer.send(header);
      pump(peer);
    };
    return {loop, "0", {.on_data = on_data, .on_drain = pump}};
  }

  Server with_a_session() {
    return co::serve(loop, "0", [this](co::Socket peer) -> co::Async<> {
      for (auto line = co_await peer.read_line(); line && !line->empty();)
        line = co_await peer.read_line();
      co_await peer.write(header);
      while (sent < size) co_await peer.write(next_piece());
    });
  }

  /// "whole", "failed", or else the size that curl took for the whole.
  std::string fetch(const Address& address, const std::string& rate) {
    sent = 0;
    Process curl({"curl", "-q", "--silent", "--noproxy", "*", "--max-time", "60", "--limit-rate",
                  rate, "--output", "/dev/null", "--write-out", "%{size_download}",
                  fmt::format("http://{}/", address)});
    for (; !curl.out.ended; curl.out.read()) loop.run_for(10ms);
    const int status = curl.finish();
    EXPECT_GE(sent, size / 10) << "the signal was never sent";
    EXPECT_NE(status, 28) << "curl timed out";
    return status != 0                                 ? "failed"
           : curl.out.received == std::to_string(size) ? "whole"
                                                       : curl.out.received;
  }

  void SetUp() override {
    if (!installed("curl")) GTEST_SKIP() << "curl is not installed";
  }

  Loop loop;
  const std::string piece = pattern(50'000);
  std::size_t sent = 0;
  std::function<void()> signal = [] { std::raise(SIGTERM); };
};

TEST_F(Download, IsWholeIfTheGraceAllowsAndFailsIfNot) {
  for (const bool session : {false, true}) {
    for (const Duration grace : {60'000ms, 100ms}) {
      Server server = session ? with_a_session() : with_callbacks();
      const Signal terminate(loop, SIGTERM, [&] { server.shutdown(grace); });
      EXPECT_EQ(fetch(server.address(), grace > 1s ? "0" : "40M"), grace > 1s ? "whole" : "failed");
    }
  }
}

TEST_F(Download, FailsIfTcpProxyIsStoppedInTheMiddle) {
  const Server server = with_callbacks();
  Process proxy({"tcp_proxy", "--listen", "0", "--to", to_string(server.address())});
  signal = [&] { proxy.signal(SIGTERM); };
  EXPECT_EQ(fetch(proxy.address(), "40M"), "failed");
  EXPECT_EQ(proxy.finish(), 0);
}

}  // namespace
}  // namespace test
