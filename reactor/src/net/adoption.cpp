#include "net/adoption.hpp"

#include "net/pipes.hpp"

namespace tickloop::detail {
namespace {

Stream& take_socket(ConnectionSet& set, int fd, bool is_standard) {
  Address peer = SocketAddress::peer_of(fd);
  require_stream_socket(fd, "adopt");
  set.configure_socket(fd, peer);
  if (!is_standard) make_nonblocking(fd);
  StreamSocket socket{Socket(Descriptor(fd)), peer};
  if (is_standard) socket.mark_standard();
  const Finally give_back_if_not_taken([&] { socket.release(); });
  Stream& stream = set.add_stream(socket, std::move(peer));
  stream.settle_later();
  return stream;
}

}  // namespace

void refuse_if_simulated(const Core& core, int fd, std::string_view call) {
  if (core.kernel() == nullptr && Kernel::of(fd) == nullptr) return;
  throw std::logic_error(
      fmt::format("{}: a descriptor cannot be handed over in a simulation", call));
}

Stream& adopt_socket(ConnectionSet& set, int fd) { return take_socket(set, fd, false); }

Ends Ends::of(int fd) {
  const Io access = !is_standard(fd) ? access_of(fd) : fd == STDIN_FILENO ? Io::read : Io::write;
  return {access & Io::read ? fd : -1, access & Io::write ? fd : -1};
}

void Ends::close() const noexcept {
  for (const int fd : {input, output != input ? output : -1}) {
    if (fd >= 0 && !is_standard(fd)) os::close(fd);
  }
}

Stream& adopt_ends(ConnectionSet& set, Ends ends) {
  if (ends.input == -1 && ends.output == -1)
    throw std::invalid_argument("adopt: there is neither an input nor an output");
  std::string name;
  for (const int fd : {ends.input, ends.output != ends.input ? ends.output : -1}) {
    if (fd == -1) continue;
    access_of(fd);  // One of our own descriptors could take the number of one that is not open.
    set.core().poller().require_unwatched(fd);
    name += (name.empty() ? "" : " and ") + name_of_descriptor(fd);
  }
  // A socket's two directions end together, so it needs a socket's way of closing.
  if (is_one_socket(ends.input, ends.output)) {
    Descriptor copy = duplicate(ends.input);
    Stream& stream =
        take_socket(set, copy.get(), is_standard(ends.input) || is_standard(ends.output));
    copy.release();
    return stream;
  }
  if (set.has_layers()) throw std::invalid_argument("adopt: TLS needs a socket, and not a pipe");
  PipeEnd in = ends.input != -1 ? PipeEnd(ends.input, Io::read) : PipeEnd();
  PipeEnd out = ends.output != -1 ? PipeEnd(ends.output, Io::write) : PipeEnd();
  return set.add_stream(
      std::make_unique<Pipes>(set.core(), std::move(in), std::move(out), std::move(name)));
}

}  // namespace tickloop::detail
