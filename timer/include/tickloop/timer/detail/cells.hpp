// Stacks of pointers to timers, built from pooled chunks: the storage of a wheel's slots.
//
// Walking a linked list of timers takes one cache miss after another. A stack of pointers shows
// what comes next, so the misses overlap. Chunks never move, so no push copies anything.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <tickloop/timer/node.hpp>
#include <vector>

namespace tickloop::detail {

/// Starts loading the 32 bytes after a node, where its owner is likely to keep a callback.
inline void prefetch_payload(const Entry* entry) noexcept {
  const auto address = reinterpret_cast<std::uintptr_t>(entry) + sizeof(Entry) + 31;
  __builtin_prefetch(reinterpret_cast<const Entry*>(address), 1);  // NOLINT(*-no-int-to-ptr)
}

struct Stack {
  std::uint32_t top = 0;  // the number of its top cell, unless it is empty
  std::uint32_t size = 0;
};

class Cells {
 public:
  static constexpr std::uint32_t chunk_size = 64;

  Entry*& operator[](std::uint32_t cell) const noexcept {
    return blocks_[cell / block_size]->cells[cell % block_size];
  }

  /// Makes sure that pushes can open this many chunks. It is the only call that allocates.
  void make_room(std::size_t chunks) {
    while (free_count_ < chunks) [[unlikely]] {
        add_block();
      }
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

  /// Takes out any entry, by moving the top one into its cell.
  void erase(Stack& stack, const Entry& entry) noexcept {
    const std::uint32_t cell = entry.cell;
    Entry*& hole = (*this)[cell];
    __builtin_prefetch(&hole, 1);
    Entry* last = pop(stack);
    __builtin_prefetch(&last->cell, 1);
    hole = last;
    last->cell = cell;
  }

  /// Starts loading the entry that will be on top after `depth` more pops, at most a chunk's worth.
  void prefetch(const Stack& stack, std::uint32_t depth) const noexcept {
    if (stack.size <= depth) return;
    const std::uint32_t above = stack.top % chunk_size;
    const std::uint32_t cell =
        depth <= above ? stack.top - depth : link(stack.top) - (depth - above - 1);
    __builtin_prefetch((*this)[cell], 1);
    prefetch_payload((*this)[cell]);
  }

 private:
  friend struct Inspector;
  static constexpr std::uint32_t block_size = 64 * chunk_size;

  struct Block {
    // For a chunk in use, the top cell of the chunk below it. For a free one, the next free one.
    std::array<std::uint32_t, block_size / chunk_size> links;
    std::array<Entry*, block_size> cells;
  };

  [[nodiscard]] std::uint32_t& link(std::uint32_t cell) const noexcept {
    return blocks_[cell / block_size]->links[cell % block_size / chunk_size];
  }

  std::uint32_t open_chunk(std::uint32_t below) noexcept {
    const std::uint32_t first = free_;
    free_ = link(first);
    --free_count_;
    link(first) = below;
    return first;
  }

  std::uint32_t close_chunk(std::uint32_t first) noexcept {
    const std::uint32_t below = link(first);
    link(first) = free_;
    free_ = first;
    ++free_count_;
    return below;
  }

  [[gnu::noinline]] void add_block() {
    const auto first = static_cast<std::uint32_t>(blocks_.size() * block_size);
    if (first == 0 && !blocks_.empty()) throw std::bad_alloc();  // cell numbers have run out
    blocks_.push_back(std::make_unique_for_overwrite<Block>());
    blocks_.back()->links.fill(0);
    for (std::uint32_t end = block_size; end > 0; end -= chunk_size) {
      close_chunk(first + end - chunk_size);
    }
  }

  std::vector<std::unique_ptr<Block>> blocks_;
  std::uint32_t free_ = 0;
  std::size_t free_count_ = 0;
};

}  // namespace tickloop::detail
