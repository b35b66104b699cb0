// Counts the calls of the C library's allocator and of mmap, from every thread and every library.
#pragma once

#include <cstdint>

namespace ferrule::test {

/// So far. It stays 0 under a sanitizer, which has an allocator of its own.
uint64_t allocator_calls();

}  // namespace ferrule::test
