// Answers each HTTP request with one file, until it is killed. Its arguments are the file, and
// "send_file" or "pump". It is a program of its own so that it is charged CPU time as nginx is.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <string_view>
#include <tickloop/tickloop.hpp>
#include <unordered_map>

using namespace tickloop;

int main(int argc, char** argv) {
  const int file = argc == 3 ? ::open(argv[1], O_RDONLY | O_CLOEXEC) : -1;
  struct stat status {};
  if (file < 0 || ::fstat(file, &status) != 0) return 1;
  const bool pumps = std::string_view(argv[2]) == "pump";

  // This is what a program would do without `send_file`.
  std::unordered_map<const Connection*, off_t> offsets;
  std::array<char, 65536> piece{};
  const auto pump = [&](Connection& peer) {
    if (!offsets.contains(&peer)) return;
    for (off_t& offset = offsets[&peer]; offset < status.st_size && !peer.full();) {
      const ssize_t count = ::pread(file, piece.data(), piece.size(), offset);
      if (count <= 0) return peer.abort();
      peer.send({piece.data(), static_cast<std::size_t>(count)});
      offset += count;
    }
  };
  const auto respond = [&](Connection& peer, Input& in) {
    while (const auto line = in.take_line()) {
      if (!line->empty()) continue;
      peer.send(fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", status.st_size));
      if (pumps) {
        offsets[&peer] = 0;
        pump(peer);
      } else if (!peer.send_file(file, 0, static_cast<std::size_t>(status.st_size))) {
        peer.abort();
      }
    }
  };
  const auto forget = [&](Connection& peer, CloseReason, std::error_code) { offsets.erase(&peer); };

  Loop loop;
  const Server server(loop, "127.0.0.1:0",
                      {.on_data = respond, .on_drain = pump, .on_close = forget},
                      {.idle_timeout = std::chrono::seconds(75)});
  fmt::print("listening on {}\n", server.address());
  std::fflush(stdout);
  loop.run();
}
