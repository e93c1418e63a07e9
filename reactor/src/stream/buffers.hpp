// The pieces of memory that input and output wait in.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tickloop/net/input.hpp>

#include "sys/errors.hpp"
#include "sys/file_part.hpp"

namespace tickloop::detail {

/// A header, followed in the same allocation by `capacity` bytes of storage.
///
///     | header | consumed | bytes | room |
///              ^ storage()               ^ storage() + capacity
///
/// If `shared` is set, the storage is not used. That is either a string that `bytes` points into,
/// or a `FilePart`, and then `bytes` is empty.
struct Block {
  /// Frees a block and all that follow it, without returning them to a pool.
  struct Deleter {
    void operator()(Block* block) const noexcept;
  };
  using Ptr = std::unique_ptr<Block, Deleter>;

  char* storage() noexcept { return reinterpret_cast<char*>(this + 1); }
  /// How many more bytes fit after `bytes`.
  std::size_t room() noexcept { return shared ? 0 : capacity - end_offset(); }
  /// Copies as much of `more` as fits, and returns how much that was.
  std::size_t append(std::string_view more) noexcept {
    const std::size_t count = shared ? 0 : more.copy(storage() + end_offset(), room());
    bytes = {bytes.data(), bytes.size() + count};
    return count;
  }
  std::size_t end_offset() noexcept {
    return static_cast<std::size_t>(bytes.data() - storage()) + bytes.size();
  }

  Ptr next;
  std::string_view bytes;
  std::size_t capacity = 0;
  std::size_t in_files = 0;       // For the last block of a queue: what all of its files have left.
  std::size_t searched = 0;       // For input: no delimiter ends within this many of `bytes`.
  std::uint64_t sought : 63 = 0;  // Which delimiter that is, as `Input` names it.
  bool ends_text : 1 = false;     // No input follows, and its last line needs no line end.
  std::shared_ptr<const void> shared;
};

/// Keeps freed blocks for reuse, so that steady traffic allocates nothing although an idle
/// connection holds no block. Capacities are powers of two.
class BlockPool {
 public:
  static constexpr std::size_t smallest = 64;
  /// Larger blocks than this can be had, but are not kept.
  static constexpr std::size_t largest = std::size_t{64} << 10U;

  /// Throws `std::bad_alloc`.
  BlockPool() : landing_(make(largest)) {}

  /// Every read from a socket lands here.
  [[nodiscard]] std::span<char> landing() const noexcept { return {landing_->storage(), largest}; }
  /// A block that holds `bytes`. If they fill most of the landing block, it is that one, and
  /// another takes its place, which saves a coroutine that forwards them 6% of its CPU. Throws
  /// `std::bad_alloc`.
  Block::Ptr keep(std::string_view bytes);

  /// An empty block with room for at least `size` bytes. Throws `std::bad_alloc`.
  Block::Ptr take(std::size_t size) {
    const std::size_t capacity = std::bit_ceil(std::max(size, smallest));
    if (capacity > largest || !free_list(capacity)) return make(capacity);
    Block* block = free_list(capacity).release();
    free_list(capacity).reset(block->next.release());
    kept_ -= sizeof(Block) + capacity;
    block->bytes = {block->storage(), block->storage()};
    block->ends_text = false;
    return Block::Ptr(block);
  }
  /// Gives `block` the `size` bytes at `offset` in a file. Returns an `errno` value, or zero.
  [[nodiscard]] int load(Block::Ptr& block, int fd, std::uint64_t offset,
                         std::size_t size) noexcept;
  /// Takes back one block, which no other follows.
  void give_back(Block::Ptr block) noexcept;

 private:
  static constexpr std::size_t most_kept = std::size_t{4} << 20U;

  static Block::Ptr make(std::size_t capacity);
  Block::Ptr& free_list(std::size_t capacity) noexcept {
    return free_lists_[static_cast<std::size_t>(std::countr_zero(capacity / smallest))];
  }

  std::array<Block::Ptr, 11> free_lists_;  // There is one for each capacity up to `largest`.
  std::size_t kept_ = 0;
  Block::Ptr landing_;
};

/// The service that a loop's connections share. One set is enough, because a loop runs one handler
/// at a time. The array is here and not on the stack, so that a loop can run on a thread with a
/// small stack.
struct IoBuffers {
  // NOLINTNEXTLINE(*-member-init): leaving the array alone keeps its unused pages out of memory.
  IoBuffers() {}

  static constexpr std::size_t read_size = BlockPool::largest;

  BlockPool pool;
  /// The pieces of one `sendmsg`. The kernel takes no more than this many.
  std::array<iovec, 1024> segments;
};

/// What a parser has left. If it has left nothing, these mean nothing.
struct Leftover {
  bool took_some = false;
  bool some_unseen = false;  // There was more than it could be shown.
  bool too_long = false;     // It left more than `max_input`.
  bool lost = false;         // Memory ran out.
};

/// The input that no handler has taken. The bytes are in one piece, since a handler sees them as
/// one view. An empty buffer holds no memory, and each byte is moved a constant number of times on
/// average.
class InputBuffer {
 public:
  [[nodiscard]] bool empty() const noexcept { return !block_; }
  [[nodiscard]] std::size_t size() const noexcept { return view().size(); }
  [[nodiscard]] std::string_view view() const noexcept {
    return block_ ? block_->bytes : std::string_view();
  }

  /// False if memory ran out, and then nothing has changed.
  [[nodiscard]] bool append(BlockPool& pool, std::string_view bytes) noexcept;
  void clear(BlockPool& pool) noexcept;
  /// Says that what we hold is the end of a text, whose last line is whole without a line end.
  void end_text() noexcept {
    if (block_) block_->ends_text = true;
  }

  /// Shows `parser` what we hold, followed by `fresh`, and keeps what it leaves, even if it throws.
  /// It sees at most one byte more than `max_input`, which makes that the same limit however the
  /// bytes were split. `left` must be new.
  template <class Parser>
  void consume(BlockPool& pool, std::string_view fresh, std::size_t max_input, Leftover& left,
               Parser parser) {
    const bool in_place = empty() && fresh.size() <= max_input + 1;
    if (!in_place && !append(pool, fresh)) return static_cast<void>(left.lost = true);
    Input input(in_place ? fresh : view().substr(0, max_input + 1));
    if (!in_place) {
      // Without this mark, a long line that arrives in pieces would take quadratic time.
      input.unsearched_ -= std::min(block_->searched, input.size());
      input.sought_ = block_->sought;
      input.ends_text_ = block_->ends_text && input.size() == size();
    }
    const Finally keep([&, offered = input.size()] {
      // Usually the parser has taken everything straight from the loop's buffer.
      if (in_place && input.empty()) return;
      left = {input.size() < offered, size() > offered, input.size() > max_input};
      left.lost = !keep_rest(pool, input, offered);
    });
    parser(input);
  }

 private:
  bool keep_rest(BlockPool& pool, const Input& input, std::size_t offered) noexcept;
  bool move_to_new_block(BlockPool& pool, std::size_t capacity) noexcept;

  Block::Ptr block_;
};

using SharedBytes = std::shared_ptr<const std::string>;

/// The output that the kernel has not taken, as a chain of segments. Each is a pooled block of
/// copied bytes, a reference to a shared string, or a part of a file. Queued bytes never move, and
/// an empty queue holds no memory.
///
///     first_ -> [ copied ] -> [ shared ] -> [ file ] -> [ copied | room ] <- last_
class OutputQueue {
 public:
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// How much of that is in files, and so takes no memory.
  [[nodiscard]] std::size_t in_files() const noexcept {
    return last_ != nullptr ? last_->in_files : 0;
  }
  /// Whether at least `count` of its segments are files.
  [[nodiscard]] bool has_files(int count) const noexcept {
    const Block* block = in_files() > 0 ? first_.get() : nullptr;
    for (; block != nullptr && count > 0; block = block->next.get())
      count -= block->bytes.empty() ? 1 : 0;
    return count == 0;
  }
  /// The first segment's bytes, which are none if it is a file. The queue must not be empty.
  [[nodiscard]] std::string_view front() const noexcept { return first_->bytes; }
  /// The first segment, if that is a file.
  [[nodiscard]] FilePart* front_file() const noexcept {
    if (!first_ || !first_->bytes.empty()) return nullptr;
    return static_cast<FilePart*>(const_cast<void*>(first_->shared.get()));
  }

  // These two return an `errno` value, and then nothing has changed, or zero.

  /// Queues a part of a file, with a descriptor of its own. `size` must not be zero.
  [[nodiscard]] int append_file(BlockPool& pool, int fd, std::uint64_t offset,
                                std::size_t size) noexcept;
  /// If the first segment is a file, reads a block of it, which becomes the first.
  [[nodiscard]] int load_front(BlockPool& pool) noexcept;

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
  /// It stops at a file. `extra` comes last, if all of the queue fits before it.
  std::span<iovec> describe(std::span<iovec> segments, std::string_view extra) const noexcept;
  /// Drops the first `count` bytes, which lie within the first segment if that is a file, and else
  /// before any file.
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
