#include "stream/buffers.hpp"

#include <functional>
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

Block::Ptr BlockPool::make(std::size_t capacity) {
  Block::Ptr block(new (::operator new(sizeof(Block) + capacity)) Block);
  block->capacity = capacity;
  block->bytes = {block->storage(), block->storage()};
  return block;
}

Block::Ptr BlockPool::keep(std::string_view bytes) {
  Block::Ptr block = take(bytes.size());
  const std::span<const char> landed = landing();
  if (block->capacity == largest && !std::less()(bytes.data(), landed.data()) &&
      std::less()(bytes.data(), landed.data() + landed.size())) {
    std::swap(block, landing_);
    block->bytes = bytes;
    return block;
  }
  std::memcpy(block->storage(), bytes.data(), bytes.size());
  block->bytes = {block->storage(), bytes.size()};
  return block;
}

int BlockPool::load(Block::Ptr& block, int fd, std::uint64_t offset, std::size_t size) noexcept {
  try {
    block = take(size);
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  }
  block->bytes = {block->storage(), size};
  return read_exactly(fd, offset, {block->storage(), size});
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
    block->sought = block_ ? block_->sought : 0;
    block->ends_text = block_ && block_->ends_text;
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
  try {
    if (block_) {
      block_->bytes.remove_prefix(offered - input.size());
    } else if (!input.empty()) {
      block_ = pool.keep(input.view());
    }
  } catch (const std::bad_alloc&) {
    return false;
  }
  if (size() == 0) {
    clear(pool);
    return true;
  }
  block_->searched = input.size() - std::min(input.unsearched_, input.size());
  block_->sought = input.sought_ & (~std::uint64_t{0} >> 1U);
  // A block that grew for one long message is given up once little is left in it.
  if (block_->capacity / 8 > std::max(size(), BlockPool::largest)) move_to_new_block(pool, size());
  return true;
}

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

int OutputQueue::append_file(BlockPool& pool, int fd, std::uint64_t offset,
                             std::size_t size) noexcept {
  if (size > std::numeric_limits<std::size_t>::max() / 2 - in_files()) return EOVERFLOW;
  Descriptor copy(::fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (!copy) return errno;
  try {
    auto part = std::make_shared<FilePart>(FilePart{std::move(copy), offset, size});
    push(pool.take(0));
    last_->shared = std::move(part);
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  }
  last_->in_files += size;
  size_ += size;
  return 0;
}

int OutputQueue::load_front(BlockPool& pool) noexcept {
  const FilePart* part = front_file();
  if (part == nullptr) return 0;
  const std::size_t count = std::min(part->size, BlockPool::largest);
  Block::Ptr block;
  if (const int error = pool.load(block, part->file.get(), part->offset, count); error != 0)
    return error;
  consume(pool, count);
  size_ += count;
  Block::Ptr rest = std::move(first_);
  if (!rest) return push(std::move(block)), 0;
  first_ = std::move(block);
  first_->next = std::move(rest);
  return 0;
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
  block->in_files = in_files();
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
    if (count == segments.size() || total >= most_bytes || bytes.empty()) return false;
    segments[count++] = {const_cast<char*>(bytes.data()), bytes.size()};
    total += bytes.size();
    return true;
  };
  const Block* block = first_.get();
  while (block != nullptr && add(block->bytes)) block = block->next.get();
  if (block == nullptr) add(extra);
  return segments.first(count);
}

void OutputQueue::consume(BlockPool& pool, std::size_t count) noexcept {
  size_ -= count;
  const auto drop_first = [&] {
    Block::Ptr done = std::exchange(first_, std::move(first_->next));
    if (!first_) last_ = nullptr;
    pool.give_back(std::move(done));
  };
  if (FilePart* part = front_file()) {
    last_->in_files -= count;
    part->offset += count;
    if ((part->size -= count) == 0) drop_first();
    return;
  }
  while (count > 0 && count >= first_->bytes.size()) {
    count -= first_->bytes.size();
    drop_first();
  }
  if (count > 0) first_->bytes.remove_prefix(count);
}

}  // namespace tickloop::detail
