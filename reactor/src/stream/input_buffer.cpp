#include "stream/input_buffer.hpp"

#include <algorithm>
#include <utility>

namespace tickloop::detail {

bool InputBuffer::append(BlockPool& pool, std::string_view bytes) noexcept {
  if (bytes.empty()) return true;
  if (!block_ || block_->room() < bytes.size()) {
    // Asking for half as much again as we move leaves room for enough appends to pay for the move.
    if (!move_to_new_block(pool, size() + std::max(bytes.size(), size() / 2))) return false;
  }
  block_->append(bytes);
  return true;
}

bool InputBuffer::move_to_new_block(BlockPool& pool, std::size_t capacity) noexcept {
  try {
    Block::Ptr block = pool.take(capacity);
    block->append(view());
    block->searched = block_ ? block_->searched : 0;
    clear(pool);
    block_ = std::move(block);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void InputBuffer::clear(BlockPool& pool) noexcept {
  if (block_) pool.give_back(std::move(block_));
}

/// `input` was made from our first `offered` bytes or, if we are empty, from bytes elsewhere. False
/// if memory ran out.
bool InputBuffer::keep_rest(BlockPool& pool, const Input& input, std::size_t offered) noexcept {
  if (block_) {
    block_->bytes.remove_prefix(offered - input.size());
  } else if (!append(pool, input.view())) {
    return false;
  }
  if (size() == 0) {
    clear(pool);
    return true;
  }
  block_->searched = input.size() - std::min(input.unsearched_, input.size());
  // A block that grew for one long message is given up once little is left in it.
  if (block_->capacity / 8 > std::max(size(), BlockPool::largest)) move_to_new_block(pool, size());
  return true;
}

}  // namespace tickloop::detail
