// The paths through a filter. The plain ones are in the header.
#include "stream/transport.hpp"

#include "stream/deadlines.hpp"

namespace tickloop::detail {
namespace {

/// A filter's failure is reported as this, and its own error code says more.
int error_of(const Filter& filter) noexcept { return filter.failure ? EPROTO : 0; }

}  // namespace

void Transport::set_filter(std::unique_ptr<Filter> filter, TimePoint now) noexcept {
  filter_ = std::move(filter);
  filter_->encoded_ = queue_.size();
  filter_->wire = std::exchange(queue_, {});
  filter_->handshake_deadline_ = unless_off(now, filter_->handshake_timeout);
}

int Transport::begin_handshake(std::string_view received) noexcept {
  filter_->handshake(received);
  // A peer cannot have finished a handshake in which we have not spoken yet.
  return received.empty() ? error_of(*filter_) : EPROTO;
}

int Transport::fail_as_truncated() noexcept {
  filter_->on_truncated();
  return error_of(*filter_);
}

Transport::Received Transport::filter_input(IoBuffers& buffers, const Received& raw) noexcept {
  if (!raw.bytes.empty()) return decode(buffers, raw.bytes);
  return {{}, raw.heard, raw.ended, raw.error, raw.ended};
}

Transport::Received Transport::decode(IoBuffers& buffers, std::string_view bytes) noexcept {
  Filter& layer = *filter_;
  Filter::Decoded decoded;
  if (layer.handshaking && !layer.failure) layer.handshake(bytes);
  if (!layer.handshaking && !layer.failure) decoded = layer.decode(bytes, buffers.decoded);
  return {{buffers.decoded.data(), decoded.size}, true, decoded.ended, error_of(layer)};
}

/// Output is encoded a little at a time, as the kernel takes it, so a long queue is never held
/// twice.
Transport::Written Transport::write_through_filter(IoBuffers& buffers,
                                                   std::string_view extra) noexcept {
  constexpr std::size_t most_bytes = std::size_t{1} << 20U;  // Encoding takes time.
  OutputQueue& wire = filter_->wire;
  const std::size_t offered = extra.size();
  Written total;
  while (!total.blocked && total.to_kernel < most_bytes) {
    if (wire.empty()) encode_some(buffers.pool, extra);
    if (wire.empty()) break;
    const Written once = write_queue(buffers, wire, {});
    total = {total.to_kernel + once.to_kernel, 0, once.blocked, once.error};
    if (wire.empty()) filter_->encoded_ = 0;
  }
  total.of_extra = offered - extra.size();
  total.blocked = has_output() || (!extra.empty() && !handshaking());
  if (total.error == 0) total.error = error_of(*filter_);
  return total;
}

void Transport::encode_some(BlockPool& pool, std::string_view& extra) noexcept {
  constexpr std::size_t batch = std::size_t{64} << 10U;
  Filter& layer = *filter_;
  std::size_t& encoded = filter_->encoded_;
  while (encoded < batch && !layer.handshaking && !layer.failure) {
    const std::string_view piece = (queue_.empty() ? extra : queue_.front()).substr(0, batch);
    if (piece.empty()) return;
    layer.encode(piece);
    encoded += piece.size();
    if (queue_.empty()) {
      extra.remove_prefix(piece.size());
    } else {
      queue_.consume(pool, piece.size());
    }
  }
}

void Transport::finish_filter() noexcept {
  if (filter_ && !std::exchange(filter_->finished_, true) && !filter_->failure) filter_->finish();
}

}  // namespace tickloop::detail
