// Stacks of pointers to timers, built from pooled chunks: the storage of a wheel's slots.
//
// Walking a linked list of timers takes one cache miss after another. A stack of pointers shows
// what comes next, so the misses overlap. Chunks never move, so no push copies a timer's cell.
//
// A `Stack` loses cells only from the top. A `Bag` can lose any: each of its chunks has a bit for
// each cell that is in use, and a chunk is freed when its last bit is cleared. So taking a timer
// out touches neither its cell nor another timer, and a timer keeps at most one chunk from being
// freed.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <memory>
#include <tickloop/timer/node.hpp>
#include <vector>

namespace tickloop::detail {

// The functions that only prefetch must be inlined. Otherwise g++ finds that they have no effect,
// and deletes the calls: a million timers on one deadline then take 134 ns each and not 73.

/// Starts loading the 32 bytes after a node, where its owner is likely to keep a callback.
[[gnu::always_inline]] inline void prefetch_payload(const Entry* entry) noexcept {
  const auto address = reinterpret_cast<std::uintptr_t>(entry) + sizeof(Entry) + 31;
  __builtin_prefetch(reinterpret_cast<const Entry*>(address), 1);  // NOLINT(*-no-int-to-ptr)
}

struct Stack {
  std::uint32_t top = 0;  // This is the number of its top cell, unless it is empty.
  std::uint32_t size = 0;
};

struct Bag {
  // This is the last cell that was filled in its top chunk, unless it is empty.
  std::uint32_t top = 0;
  std::uint32_t size = 0;
};

class Cells {
 public:
  static constexpr std::uint32_t chunk_size = 64;

  Entry*& operator[](std::uint32_t cell) const noexcept {
    return (*blocks_[cell / block_size])[cell % block_size];
  }

  /// Makes sure that pushes can open up to this many chunks, and returns how many. That is fewer
  /// only if memory has run out, since the timers may be all that can free some. It is the only
  /// call that allocates, and throws if there is room for none.
  std::size_t make_room(std::size_t chunks) {
    return free_count_ >= chunks ? chunks : add_blocks(chunks);
  }

  void push(Stack& stack, Entry& entry) noexcept {
    std::uint32_t cell = stack.top + 1;
    if (stack.size++ % chunk_size == 0) [[unlikely]] {
      cell = open_chunk(stack.top);
    }
    stack.top = cell;
    (*this)[cell] = &entry;
    entry.cell = cell;
  }

  Entry* pop(Stack& stack) noexcept {
    const std::uint32_t cell = stack.top;
    Entry* entry = (*this)[cell];
    stack = {cell - 1, stack.size - 1};
    if (cell % chunk_size == 0) [[unlikely]] {
      stack.top = close_chunk(cell);
    }
    return entry;
  }

  void push(Bag& bag, Entry& entry) noexcept {
    std::uint32_t cell = bag.top + 1;
    if (bag.size == 0 || cell % chunk_size == 0) [[unlikely]] {
      cell = open_chunk(bag.size == 0 ? none : bag.top);
      if (bag.size > 0) chunk(bag.top).above = cell;
    }
    bag = {cell, bag.size + 1};
    chunk(cell).in_use |= bit(cell);
    (*this)[cell] = &entry;
    entry.cell = cell;
  }

  /// The cell of the entry that was pushed last.
  [[nodiscard]] std::uint32_t last_cell(const Bag& bag) const noexcept {
    const auto width =
        static_cast<std::uint32_t>(std::bit_width(chunks_[bag.top / chunk_size].in_use));
    return bag.top - bag.top % chunk_size + width - 1;
  }

  /// Pops `count` entries, and calls `take(i, entry)` for each. The bits of a chunk stay in a
  /// register meanwhile, so that one pop need not wait for the store of the one before.
  template <class Take>
  void pop_each(Bag& bag, std::size_t count, Take take) noexcept {
    bag.size -= static_cast<std::uint32_t>(count);
    for (std::size_t i = 0; i < count;) {
      const std::uint32_t first = bag.top - bag.top % chunk_size;
      Entry* const* cells = &(*this)[first];
      std::uint64_t in_use = chunk(first).in_use;
      for (; in_use != 0 && i < count; ++i) {
        const auto last = static_cast<std::uint32_t>(std::bit_width(in_use)) - 1;
        in_use ^= bit(last);
        take(i, cells[last]);
      }
      chunk(first).in_use = in_use;
      if (in_use == 0) bag.top = close_chunk(first);
    }
  }

  void erase(Bag& bag, std::uint32_t cell) noexcept {
    --bag.size;
    if ((chunk(cell).in_use &= ~bit(cell)) == 0) [[unlikely]] {
      remove_chunk(bag, cell - cell % chunk_size);
    }
  }

  /// Starts loading the entry that will be on top after `depth` more pops, at most a chunk's worth.
  [[gnu::always_inline]] void prefetch(const Stack& stack, std::uint32_t depth) const noexcept {
    if (stack.size <= depth) return;
    const std::uint32_t above = stack.top % chunk_size;
    const std::uint32_t cell =
        depth <= above ? stack.top - depth : link(stack.top) - (depth - above - 1);
    __builtin_prefetch((*this)[cell], 1);
    prefetch_payload((*this)[cell]);
  }
  /// The same for a bag, within its top chunk. The cell may be out of use, which does no harm.
  [[gnu::always_inline]] void prefetch(const Bag& bag, std::uint32_t depth) const noexcept {
    const std::uint32_t cell = last_cell(bag);
    if (cell % chunk_size >= depth) __builtin_prefetch((*this)[cell - depth], 1);
  }

 private:
  friend struct Inspector;
  static constexpr std::uint32_t block_size = 64 * chunk_size;

  static constexpr std::uint32_t none = ~std::uint32_t{0};

  using Block = std::array<Entry*, block_size>;

  /// These are kept apart from the cells, so that those of a million timers fit in the cache.
  struct Chunk {
    std::uint64_t in_use = 0;
    // The top cell of the chunk below. In a free chunk, the next free one.
    std::uint32_t below = 0;
    // In a bag, the first cell of the chunk above, unless this is the top.
    std::uint32_t above = 0;
  };

  static std::uint64_t bit(std::uint32_t cell) noexcept {
    return std::uint64_t{1} << cell % chunk_size;
  }
  Chunk& chunk(std::uint32_t cell) noexcept { return chunks_[cell / chunk_size]; }
  [[nodiscard]] std::uint32_t link(std::uint32_t cell) const noexcept {
    return chunks_[cell / chunk_size].below;
  }

  [[gnu::noinline]] void remove_chunk(Bag& bag, std::uint32_t first) noexcept {
    const std::uint32_t above = chunk(first).above;
    const std::uint32_t below = close_chunk(first);
    if (first / chunk_size == bag.top / chunk_size) {
      bag.top = below;
    } else {
      chunk(above).below = below;
      if (below != none) chunk(below).above = above;
    }
  }

  std::uint32_t open_chunk(std::uint32_t below) noexcept {
    const std::uint32_t first = free_;
    free_ = link(first);
    --free_count_;
    chunk(first).below = below;
    return first;
  }

  std::uint32_t close_chunk(std::uint32_t first) noexcept {
    const std::uint32_t below = link(first);
    chunk(first).below = free_;
    free_ = first;
    ++free_count_;
    return below;
  }

  [[gnu::noinline]] std::size_t add_blocks(std::size_t chunks) {
    try {
      while (free_count_ < chunks) add_block();
      return chunks;
    } catch (const std::bad_alloc&) {
      if (free_count_ == 0) throw;
      return free_count_;
    }
  }

  void add_block() {
    const auto first = static_cast<std::uint32_t>(blocks_.size() * block_size);
    if (first > none - 2 * block_size) throw std::bad_alloc();  // Cell numbers have run out.
    chunks_.resize((first + block_size) / chunk_size);
    blocks_.push_back(std::make_unique_for_overwrite<Block>());
    for (std::uint32_t end = block_size; end > 0; end -= chunk_size) {
      close_chunk(first + end - chunk_size);
    }
  }

  std::vector<std::unique_ptr<Block>> blocks_;
  std::vector<Chunk> chunks_;
  std::uint32_t free_ = 0;
  std::size_t free_count_ = 0;
};

}  // namespace tickloop::detail
