// The C functions here take the place of glibc's. Each counts the call and passes it on.
#include "counters.hpp"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <cstdlib>

namespace bench {
namespace {

thread_local std::size_t write_count = 0;
thread_local std::size_t allocation_count = 0;

template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

}  // namespace

std::size_t socket_writes() { return write_count; }

std::size_t allocations() { return allocation_count; }

double heap_bytes() {
  const struct mallinfo2 heap = ::mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

}  // namespace bench

extern "C" {

ssize_t send(int fd, const void* bytes, std::size_t size, int flags) {
  static const auto real = bench::original<decltype(send)>("send");
  ++bench::write_count;
  return real(fd, bytes, size, flags);
}

ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  static const auto real = bench::original<decltype(sendmsg)>("sendmsg");
  ++bench::write_count;
  return real(fd, message, flags);
}

ssize_t writev(int fd, const iovec* parts, int count) {
  static const auto real = bench::original<decltype(writev)>("writev");
  ++bench::write_count;
  return real(fd, parts, count);
}

// dlsym may itself allocate, so the allocator is reached by the second names that glibc gives it.
void* glibc_malloc(std::size_t size) __asm__("__libc_malloc");
void* glibc_calloc(std::size_t count, std::size_t size) __asm__("__libc_calloc");
void* glibc_realloc(void* block, std::size_t size) __asm__("__libc_realloc");
void* glibc_memalign(std::size_t alignment, std::size_t size) __asm__("__libc_memalign");

void* malloc(std::size_t size) noexcept {
  ++bench::allocation_count;
  return glibc_malloc(size);
}

void* calloc(std::size_t count, std::size_t size) noexcept {
  ++bench::allocation_count;
  return glibc_calloc(count, size);
}

void* realloc(void* block, std::size_t size) noexcept {
  ++bench::allocation_count;
  return glibc_realloc(block, size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  ++bench::allocation_count;
  return glibc_memalign(alignment, size);
}

}  // extern "C"
