#include "stream/output_queue.hpp"

#include <algorithm>
#include <utility>

namespace tickloop::detail {

bool OutputQueue::append(BlockPool& pool, std::string_view bytes, const SharedBytes* owner,
                         std::size_t expected) noexcept {
  try {
    // A reference takes a block of its own, so one to only a few bytes would cost more than a copy.
    if (owner == nullptr || bytes.size() <= sizeof(Block) + BlockPool::smallest) {
      copy_in(pool, bytes, expected);
    } else {
      push(pool.take(0));
      last_->shared = *owner;
      last_->bytes = bytes;
      size_ += bytes.size();
    }
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void OutputQueue::copy_in(BlockPool& pool, std::string_view bytes, std::size_t expected) {
  while (!bytes.empty()) {
    if (last_ == nullptr || last_->room() == 0) {
      // Blocks grow, so that a few bytes take little memory and many small sends take few segments.
      const std::size_t grown = last_ != nullptr ? 4 * last_->capacity : expected;
      push(pool.take(std::min(std::max(bytes.size(), grown), BlockPool::largest)));
    }
    const std::size_t count = last_->append(bytes);
    bytes.remove_prefix(count);
    size_ += count;
  }
}

void OutputQueue::push(Block::Ptr block) noexcept {
  Block::Ptr& end = last_ != nullptr ? last_->next : first_;
  end = std::move(block);
  last_ = end.get();
}

std::span<iovec> OutputQueue::describe(std::span<iovec> segments,
                                       std::string_view extra) const noexcept {
  // This is as much as a socket's buffer holds by default, so describing more would be wasted.
  constexpr std::size_t most_bytes = std::size_t{4} << 20U;
  std::size_t count = 0;
  std::size_t total = 0;
  const auto add = [&](std::string_view bytes) {
    if (count == segments.size() || total >= most_bytes) return false;
    segments[count++] = {const_cast<char*>(bytes.data()), bytes.size()};
    total += bytes.size();
    return true;
  };
  const Block* block = first_.get();
  while (block != nullptr && add(block->bytes)) block = block->next.get();
  if (!extra.empty()) add(extra);
  return segments.first(count);
}

void OutputQueue::consume(BlockPool& pool, std::size_t count) noexcept {
  size_ -= count;
  while (first_ && count >= first_->bytes.size()) {
    count -= first_->bytes.size();
    Block::Ptr done = std::exchange(first_, std::move(first_->next));
    if (!first_) last_ = nullptr;
    pool.give_back(std::move(done));
  }
  if (first_) first_->bytes.remove_prefix(count);
}

}  // namespace tickloop::detail
