#include "tests/allocation/counting.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cerrno>
#include <cstddef>

namespace {

constinit std::atomic<uint64_t> calls{0};

}  // namespace

uint64_t ferrule::test::allocator_calls() { return calls; }

#ifndef __SANITIZE_ADDRESS__
#pragma GCC visibility push(default)
extern "C" {

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* block, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void* block);

void* malloc(size_t bytes) noexcept { return ++calls, __libc_malloc(bytes); }
void* calloc(size_t count, size_t bytes) noexcept { return ++calls, __libc_calloc(count, bytes); }
void* realloc(void* block, size_t bytes) noexcept { return ++calls, __libc_realloc(block, bytes); }

void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return ++calls, __libc_memalign(alignment, bytes);
}

int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  *block = aligned_alloc(alignment, bytes);
  return *block != nullptr ? 0 : ENOMEM;
}

void* mmap(void* address, size_t bytes, int protection, int flags, int file,
           off_t offset) noexcept {
  ++calls;
  return std::bit_cast<void*>(syscall(SYS_mmap, address, bytes, protection, flags, file, offset));
}

void free(void* block) noexcept {
  if (block != nullptr) ++calls;
  __libc_free(block);
}
}
#pragma GCC visibility pop
#endif
