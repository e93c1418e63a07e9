// The pieces of memory that input and output wait in.
#pragma once

#include <sys/uio.h>

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace tickloop::detail {

/// A header, followed in the same allocation by `capacity` bytes of storage.
///
///     | header | consumed | bytes | room |
///              ^ storage()               ^ storage() + capacity
///
/// If `shared` is set, `bytes` points into that string, and the storage is not used.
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
  std::size_t searched = 0;  // For input: this many of `bytes` are known to hold no line end.
  std::shared_ptr<const std::string> shared;
};

/// Keeps freed blocks for reuse, so that steady traffic allocates nothing although an idle
/// connection holds no block. Capacities are powers of two.
class BlockPool {
 public:
  static constexpr std::size_t smallest = 64;
  /// Larger blocks than this can be had, but are not kept.
  static constexpr std::size_t largest = std::size_t{64} << 10U;

  /// An empty block with room for at least `size` bytes. Throws `std::bad_alloc`.
  Block::Ptr take(std::size_t size);
  /// Takes back one block, which no other follows.
  void give_back(Block::Ptr block) noexcept;

 private:
  static constexpr std::size_t most_kept = std::size_t{4} << 20U;

  Block::Ptr& free_list(std::size_t capacity) noexcept;

  std::array<Block::Ptr, 11> free_lists_;  // There is one for each capacity up to `largest`.
  std::size_t kept_ = 0;
};

/// The service that a loop's connections share. One set is enough, because a loop runs one handler
/// at a time. The arrays are here and not on the stack, so that a loop can run on a thread with a
/// small stack.
struct IoBuffers {
  // NOLINTNEXTLINE(*-member-init): leaving the arrays alone keeps their unused pages out of memory.
  IoBuffers() noexcept {}

  static constexpr std::size_t read_size = std::size_t{64} << 10U;

  BlockPool pool;
  /// Every read from a socket lands here.
  alignas(64) std::array<char, read_size> received;
  /// The pieces of one `sendmsg`. The kernel takes no more than this many.
  std::array<iovec, 1024> segments;
};

}  // namespace tickloop::detail
