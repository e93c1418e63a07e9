// Uses both optional layers: a coroutine dials with TLS, and must be refused by a server without
// it.
#include <tickloop/coro.hpp>
#include <tickloop/tls.hpp>

using namespace tickloop;

co::Async<> speak_plainly(co::Socket peer) { co_await peer.write("this is not TLS\n"); }

co::Async<bool> is_refused(Address address) {
  const auto context = tls::Context::client_without_verification();
  try {
    co_await co::timeout(std::chrono::seconds(30), co::connect(address, {.tls = &context}));
  } catch (const co::SocketError& error) {
    fmt::print("{}\n", error.what());
    co_return true;
  }
  co_return false;
}

int main() {
  Loop loop;
  const Server server = co::serve(loop, "127.0.0.1:0", speak_plainly);
  return co::run(loop, is_refused, server.address()) ? 0 : 1;
}
