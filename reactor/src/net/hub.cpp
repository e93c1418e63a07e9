#include "net/hub.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/errors.hpp"
#include "net/socket.hpp"

namespace tickloop::detail {

Hub::Hub(Handlers handlers, const ConnectionOptions& options, bool pauses_by_default)
    : handlers_(std::move(handlers)),
      options_(options),
      pauses_when_full_(options.pause_when_full.value_or(pauses_by_default)) {
  not_negative(options.idle_timeout, "idle_timeout");
  not_negative(options.heartbeat, "heartbeat");
  not_negative(options.send_timeout, "send_timeout");
  not_negative(options.linger, "linger");
  for (std::size_t* limit : {&options_.max_input, &options_.max_output}) {
    if (*limit == 0) *limit = std::numeric_limits<std::size_t>::max();
  }
}

Stream& Hub::add_stream(Loop& loop, int fd, Address peer) {
  Stream& stream = streams_.emplace_front(*this, loop, fd, std::move(peer));
  stream.position_ = streams_.begin();
  ++size_;
  return stream;
}

void Hub::retire(Stream& stream) {
  stream_ending();
  stream.next_ended_ = std::exchange(ended_, &stream);
  --size_;
  sweep_later();
}

void Hub::sweep() noexcept {
  while (ended_ != nullptr) {
    const auto position = std::exchange(ended_, ended_->next_ended_)->position_;
    std::list<Stream> leaving;  // out of the list first: the user's state may call back in
    leaving.splice(leaving.end(), streams_, position);
  }
}

void Hub::close_sockets() noexcept {
  for (Stream& stream : streams_) stream.drop();
  size_ = 0;
}

void Hub::set_no_delay(int fd, const Address& address) const {
  if (options_.no_delay && address.family() != Address::Family::local) {
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1, address);
  }
}

void Hub::report(const std::system_error& error) const {
  if (handlers_.on_error) handlers_.on_error(error);
}

}  // namespace tickloop::detail
