#include "net/adoption.hpp"

#include "net/pipes.hpp"

namespace tickloop::detail {

void refuse_if_simulated(const Core& core, int fd, std::string_view call) {
  if (core.kernel() == nullptr && Kernel::of(fd) == nullptr) return;
  throw std::logic_error(
      fmt::format("{}: a descriptor cannot be handed over in a simulation", call));
}

void require_unwatched(Core& core, int fd) {
  if (core.poller().watches(fd))
    throw std::logic_error(fmt::format("descriptor {} has a watcher already", fd));
}

Stream& adopt_socket(ConnectionSet& set, int fd) {
  Address peer = SocketAddress::peer_of(fd);
  require_stream_socket(fd, "adopt");
  set.configure_socket(fd, peer);
  make_nonblocking(fd);
  StreamSocket socket{Socket(Descriptor(fd)), peer};
  const Finally give_back_if_not_taken([&] { socket.release(); });
  return set.add_stream(socket, std::move(peer));
}

Ends Ends::of(int fd) {
  const Io access = !is_standard(fd) ? access_of(fd) : fd == STDIN_FILENO ? Io::read : Io::write;
  return {access & Io::read ? fd : -1, access & Io::write ? fd : -1};
}

void Ends::close() const noexcept {
  for (const int fd : {input, output != input ? output : -1}) {
    if (fd >= 0 && !is_standard(fd)) os::close(fd);
  }
}

Stream& adopt_pipes(ConnectionSet& set, Ends ends) {
  if (ends.input == -1 && ends.output == -1)
    throw std::invalid_argument("adopt: there is neither an input nor an output");
  if (set.has_layers()) throw std::invalid_argument("adopt: TLS needs a socket, and not a pipe");
  std::string name;
  const auto open = [&](int fd, Io direction) {
    if (fd == -1) return PipeEnd();
    require_unwatched(set.core(), fd);
    if (name.empty() || ends.input != ends.output)
      name += (name.empty() ? "" : " and ") + name_of_descriptor(fd);
    return PipeEnd(fd, direction);
  };
  // Our own descriptors could take the number of one that is not open.
  if (ends.output != -1) access_of(ends.output);
  PipeEnd in = open(ends.input, Io::read);
  PipeEnd out = open(ends.output, Io::write);
  return set.add_stream(
      std::make_unique<Pipes>(set.core(), std::move(in), std::move(out), std::move(name)));
}

}  // namespace tickloop::detail
