// Counts of what the code in this process does, taken in the same way for every library.
#pragma once

#include <cstddef>

namespace bench {

/// This thread's calls so far of send, sendmsg and writev.
std::size_t socket_writes();
/// This thread's calls so far of malloc, calloc, realloc and aligned_alloc, which `new` also uses.
std::size_t allocations();
/// The bytes that are allocated and not yet freed, with the allocator's overhead.
double heap_bytes();

}  // namespace bench
