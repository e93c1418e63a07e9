// Keeps freed coroutine frames for reuse, so that a call in the steady state allocates nothing.
#pragma once

#include <array>
#include <cstddef>
#include <new>

namespace tickloop::co::detail {

/// Derive from this to be allocated from the calling thread's cache.
class Cached {
 public:
  static void* operator new(std::size_t size) {
    const std::size_t index = size_class(size);
    if (index >= classes || cache.first[index] == nullptr)
      return ::operator new((index + 1) * step);
    FreeBlock* block = cache.first[index];
    cache.first[index] = block->next;
    cache.room += (index + 1) * step;
    return block;
  }

  static void operator delete(void* memory, std::size_t size) noexcept {
    const std::size_t index = size_class(size);
    if (index >= classes || cache.room < (index + 1) * step) return release(memory);
    cache.first[index] = new (memory) FreeBlock{cache.first[index]};
    cache.room -= (index + 1) * step;
  }

  /// Objects that need more than the usual alignment are not cached.
  static void* operator new(std::size_t size, std::align_val_t alignment) {
    return ::operator new(size, alignment);
  }
  static void operator delete(void* memory, std::align_val_t alignment) noexcept {
    ::operator delete(memory, alignment);
  }

 private:
  static constexpr std::size_t step = 32;
  static constexpr std::size_t classes = 128;

  struct FreeBlock {
    FreeBlock* next;
  };
  struct Cache {
    std::array<FreeBlock*, classes> first;
    std::size_t room;  // The bytes that may still be kept. It is zero until the first `release`.
  };

  static std::size_t size_class(std::size_t size) noexcept { return (size - 1) / step; }
  /// Frees a block. The first call on a thread opens its cache, unless a sanitizer is watching.
  static void release(void* memory) noexcept;

  static inline constinit thread_local Cache cache{};
};

}  // namespace tickloop::co::detail
