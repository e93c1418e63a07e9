#include "net/datagram_outbox.hpp"

namespace tickloop::detail {

DatagramOutbox::DatagramOutbox(Loop& loop, const DatagramSocket& socket, Task on_due)
    : core_(Core::of(loop)), socket_(socket), due_(loop, std::move(on_due)) {
  failures_.reserve(2 * SendBatch::most);
  core_->add_listener(*this);
}

bool DatagramOutbox::can_take(std::size_t size, const Address& to) noexcept {
  // Copying a longer one would cost more than the system call that it might save.
  constexpr std::size_t longest = std::size_t{8} << 10U;
  forget_if_inherited();
  // With IP_RECVERR, a send can fail for an earlier datagram's sake or for a device's full queue.
  // Only the program knows what to do then, so it must get each error from its own call.
  if (!queues_errors_) queues_errors_ = socket_.queues_errors();
  const bool gathers = !*queues_errors_ && core_.loop() != nullptr && core_->running() &&
                       size <= longest && to.family() != Address::Family::local;
  if (!gathers || !(batch_.has_room_for(size) || drain())) return false;
  // While many failures wait, a send returns its own error, so that none goes untold.
  return failures_.size() <= SendBatch::most;
}

int DatagramOutbox::add(const Address& from, std::string_view bytes, const Address& to) {
  core_->call_at_step_end(*this);
  return batch_.add(from, bytes, to);
}

bool DatagramOutbox::drain() noexcept {
  flush();
  plan();
  return batch_.empty();
}

bool DatagramOutbox::drain_or_wait() noexcept {
  flush();
  awaits_room_ = !batch_.empty();
  plan();
  return !awaits_room_;
}

void DatagramOutbox::flush() noexcept {
  forget_if_inherited();
  for (int error = 0; (error = batch_.send(socket_)) != 0 && error != EAGAIN;)
    failures_.push_back({error, batch_.skip()});
}

std::optional<DatagramOutbox::Failure> DatagramOutbox::take_failure() noexcept {
  plan();  // This has the owner called again, in case its handler throws.
  if (failures_.empty()) return std::nullopt;
  Failure first = std::move(failures_.front());
  failures_.erase(failures_.begin());
  return first;
}

void DatagramOutbox::plan() noexcept try {
  if (failures_.empty() && (batch_.empty() || awaits_room_)) return static_cast<void>(due_.stop());
  if (!due_.active()) due_.start(Duration::zero());
} catch (const std::bad_alloc&) {
  // The next send tries again.
}

/// What was waiting at a fork is the parent's to send.
void DatagramOutbox::forget_if_inherited() noexcept {
  if (!fork_.forked()) return;
  fork_ = {};
  batch_.clear();
  failures_.clear();
}

}  // namespace tickloop::detail
