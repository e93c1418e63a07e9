// Joins standard input and output to a connection. The end of either direction is passed on as a
// half close, and the other goes on. It exits with 0 only if everything was carried.
#include <unistd.h>

#include <tickloop/coro.hpp>

#include "common/program.hpp"
#include "common/tls.hpp"

using namespace tickloop;
using namespace std::chrono_literals;

co::Async<> pump(co::Socket& from, co::Socket& to) {
  while (const auto bytes = co_await from.read_some()) co_await to.write(*bytes);
  co_await to.flush();  // The peer may have finished already, and then only this shows a failure.
  to.shutdown();
}

/// If anything fails, the exception drops the connection, and the peer sees a reset.
co::Async<> join(Address address, ConnectionOptions options) {
  co::Socket local = co_await co::adopt(STDIN_FILENO, STDOUT_FILENO);
  co::Socket remote = co_await co::connect(address, options);
  co_await co::all(pump(local, remote), pump(remote, local), local.wait_for_close());
  co_await remote.close();
}

int main(int argc, char** argv) try {
  Address address;
  example::Flags flags("Joins standard input and output to a connection.");
  flags.add_argument("address", address, "HOST:PORT, PORT or unix:PATH");
  example::ClientTls tls_flags(flags);
  if (!flags.parse(argc, argv)) return 0;

  // A pager on our output can hold the peer up for as long as it likes. Only a failure lingers.
  const ConnectionOptions options{.send_timeout = 0s, .linger = 2s, .tls = tls_flags.load()};
  Loop loop;
  co::run(loop, join, address, options);
} catch (const std::exception& error) {
  return example::report_failure(error);
}
