// The memory that kernels work in.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <vector>

namespace ferrule::runtime {

/// What the oldest kernels that TVM built assume of every tensor. Ferrule's assume less.
constexpr size_t kAlignment = 128;

struct FreeMemory {
  void operator()(void* memory) const { std::free(memory); }
};
using Memory = std::unique_ptr<std::byte, FreeMemory>;

/// Uninitialised, aligned, and not null even when empty. Throws std::bad_alloc.
Memory allocate(size_t bytes);

struct FreeLastingMemory {
  size_t bytes;  ///< As many as were asked for.
  void operator()(void* memory) const;
};
using LastingMemory = std::unique_ptr<std::byte, FreeLastingMemory>;

/// The same for memory that many runs reuse. A large block is a mapping of its own, with huge pages
/// where they fit. In malloc's heap, such blocks would leave holes that stay resident and add up.
LastingMemory allocate_lasting(size_t bytes);

/// One thread's scratch memory. What does not fit comes from the heap, and the stack then grows to
/// the most that was ever in use, so repeating the same work allocates nothing. It does not grow
/// past `max_kept_bytes`, for a rare call that takes very much.
class alignas(kAlignment) ScratchStack {
 public:
  static constexpr size_t kUsualMaxKeptBytes = 64 << 20;

  struct Depth {
    size_t bytes = 0;
    size_t blocks = 0;
  };

  explicit ScratchStack(size_t bytes, size_t max_kept_bytes = kUsualMaxKeptBytes);

  void* push(size_t bytes);
  Depth depth() const { return {used_, blocks_.size()}; }

  /// Grows as if that much had been in use.
  void reserve(Depth depth);

  /// Blocks may be released in any order. False if this one is not on the stack.
  bool release(const void* block);

  /// Releases what a failed kernel left behind.
  void clear();

 private:
  struct Block {
    const void* address;  ///< Null once released.
    size_t bytes;
    Memory overflow;
  };

  void grow_if_empty();

  size_t max_kept_bytes_;
  size_t capacity_;
  LastingMemory memory_;
  size_t used_ = 0;
  size_t most_used_ = 0;
  std::vector<Block> blocks_;
};

}  // namespace ferrule::runtime
