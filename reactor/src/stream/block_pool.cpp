#include "stream/block_pool.hpp"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

namespace tickloop::detail {

void Block::Deleter::operator()(Block* block) const noexcept {
  // This is a loop because recursion would overflow the stack on a long chain.
  while (block != nullptr) {
    Block* following = block->next.release();
    block->~Block();
    ::operator delete(std::exchange(block, following));
  }
}

Block::Ptr& BlockPool::free_list(std::size_t capacity) noexcept {
  return free_lists_[static_cast<std::size_t>(std::countr_zero(capacity / smallest))];
}

Block::Ptr BlockPool::take(std::size_t size) {
  const std::size_t capacity = std::bit_ceil(std::max(size, smallest));
  Block::Ptr block;
  if (capacity <= largest && free_list(capacity)) {
    block = std::move(free_list(capacity));
    free_list(capacity) = std::move(block->next);
    kept_ -= sizeof(Block) + capacity;
  } else {
    block.reset(new (::operator new(sizeof(Block) + capacity)) Block);
    block->capacity = capacity;
  }
  block->bytes = {block->storage(), block->storage()};
  return block;
}

void BlockPool::give_back(Block::Ptr block) noexcept {
  block->shared.reset();
  const std::size_t size = sizeof(Block) + block->capacity;
  if (block->capacity > largest || kept_ + size > most_kept) return;
  kept_ += size;
  Block::Ptr& list = free_list(block->capacity);
  block->next = std::move(list);
  list = std::move(block);
}

}  // namespace tickloop::detail
