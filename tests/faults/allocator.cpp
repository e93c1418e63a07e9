// Counts allocations, and makes them fail. It is apart from the system calls because a program
// under TSan cannot replace these functions.
#include <malloc.h>

#include <cstdlib>
#include <new>

#include "faults/inject.hpp"

namespace test {

std::atomic<long> allocations;
std::atomic<long> live_allocations;
std::atomic<std::size_t> live_bytes;

}  // namespace test

void* operator new(std::size_t size) {
  void* memory = test::Fault::strikes("new") ? nullptr : std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  ++test::allocations;
  ++test::live_allocations;
  test::live_bytes += ::malloc_usable_size(memory);
  return memory;
}

void operator delete(void* memory) noexcept {
  if (memory != nullptr) --test::live_allocations;
  test::live_bytes -= ::malloc_usable_size(memory);
  std::free(memory);
}

void* operator new[](std::size_t size) { return operator new(size); }
void operator delete[](void* memory) noexcept { operator delete(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }
void operator delete[](void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }
