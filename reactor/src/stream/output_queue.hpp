// The output that a connection has accepted and the kernel has not.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "stream/block_pool.hpp"

namespace tickloop::detail {

using SharedBytes = std::shared_ptr<const std::string>;

/// A chain of segments. Each is a pooled block of copied bytes, or a reference to a shared string.
/// Queued bytes never move, and an empty queue holds no memory.
///
///     first_ -> [ copied ] -> [ shared ] -> [ copied | room ] <- last_
class OutputQueue {
 public:
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// The first segment's bytes. The queue must not be empty.
  [[nodiscard]] std::string_view front() const noexcept { return first_->bytes; }

  /// Queues `bytes`: by reference if they lie within the string `*owner`, and else as a copy. A new
  /// block for a copy has room for at least `expected` bytes. False if memory ran out, perhaps with
  /// some of them queued.
  [[nodiscard]] bool append(BlockPool& pool, std::string_view bytes,
                            const SharedBytes* owner = nullptr, std::size_t expected = 0) noexcept;
  /// How many more bytes fit in the last block.
  [[nodiscard]] std::size_t room() const noexcept { return last_ != nullptr ? last_->room() : 0; }
  /// Copies in `bytes`, which must fit in `room` and not be empty.
  void append_in_place(std::string_view bytes) noexcept {
    char* end = last_->storage() + last_->end_offset();
    last_->bytes = {last_->bytes.data(), last_->bytes.size() + bytes.size()};
    size_ += bytes.size();
    std::memcpy(end, bytes.data(), bytes.size());
  }

  /// Describes the front of the queue in `segments`, for one `sendmsg`, and returns those it used.
  /// `extra` comes last, if all of the queue fits before it.
  std::span<iovec> describe(std::span<iovec> segments, std::string_view extra) const noexcept;
  /// Drops the first `count` bytes.
  void consume(BlockPool& pool, std::size_t count) noexcept;

 private:
  void copy_in(BlockPool& pool, std::string_view bytes, std::size_t expected);
  void push(Block::Ptr block) noexcept;

  Block::Ptr first_;
  Block* last_ = nullptr;
  std::size_t size_ = 0;
};

/// A peer that reads as fast as we write never lets the queue grow. So a connection also counts as
/// full once it has spent this budget, and `while (!peer.full()) peer.send(chunk)` always ends.
class WriteBudget {
 public:
  /// Adds `count` bytes, and says whether the turn's total has passed `high_water` by 4 MiB.
  bool spend(std::uint32_t turn, std::size_t count, std::size_t high_water) noexcept {
    constexpr std::size_t allowance = std::size_t{4} << 20U;
    const std::size_t total = count + (turn == turn_ ? written_ : 0);
    turn_ = turn;
    written_ = static_cast<std::uint32_t>(
        std::min<std::size_t>(total, std::numeric_limits<std::uint32_t>::max()));
    return total > allowance && total - allowance > high_water;
  }

 private:
  std::uint32_t turn_ = 0;
  std::uint32_t written_ = 0;
};

}  // namespace tickloop::detail
