#include "runtime/core/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "runtime/formats/binary.hpp"

namespace ferrule::runtime {
namespace {

using formats::align_up;

constexpr size_t kLeastMappedBytes = 128 << 10;
constexpr size_t kHugePageBytes = 2 << 20;
/// More than any machine has, and small enough that sums of sizes cannot overflow.
constexpr size_t kMaxBytes = size_t{1} << 46;
/// How many scratch blocks a kernel is expected to hold at once.
constexpr size_t kUsualBlocks = 8;

std::byte* map_pages(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return static_cast<std::byte*>(pages);
}

/// Maps a huge page too much, and gives back what lies either side of the aligned part.
std::byte* map_huge_pages(size_t bytes) {
  std::byte* wider = map_pages(bytes + kHugePageBytes);
  const size_t before = -reinterpret_cast<uintptr_t>(wider) % kHugePageBytes;
  std::byte* start = wider + before;
  if (before > 0) munmap(wider, before);
  munmap(start + align_up(bytes, getpagesize()), kHugePageBytes - before);
  madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

}  // namespace

Memory allocate(size_t bytes) {
  void* memory = nullptr;
  if (bytes > kMaxBytes || posix_memalign(&memory, kAlignment, std::max<size_t>(bytes, 1)) != 0) {
    throw std::bad_alloc();
  }
  return Memory(static_cast<std::byte*>(memory));
}

LastingMemory allocate_lasting(size_t bytes) {
  if (bytes > kMaxBytes) throw std::bad_alloc();
  if (bytes < kLeastMappedBytes) return {allocate(bytes).release(), {bytes}};
  return {bytes < kHugePageBytes ? map_pages(bytes) : map_huge_pages(bytes), {bytes}};
}

void FreeLastingMemory::operator()(void* memory) const {
  if (bytes < kLeastMappedBytes) return FreeMemory()(memory);
  munmap(memory, bytes);
}

// The slack is for the padding between blocks.
ScratchStack::ScratchStack(size_t bytes, size_t max_kept_bytes)
    : max_kept_bytes_(max_kept_bytes),
      capacity_(bytes + kUsualBlocks * kAlignment),
      memory_(allocate_lasting(capacity_)) {
  blocks_.reserve(kUsualBlocks);
}

void* ScratchStack::push(size_t bytes) {
  if (bytes > kMaxBytes) throw std::bad_alloc();
  bytes = align_up(std::max<size_t>(bytes, 1), kAlignment);
  Memory overflow = used_ + bytes > capacity_ ? allocate(bytes) : nullptr;
  std::byte* address = overflow ? overflow.get() : memory_.get() + used_;
  blocks_.push_back({address, bytes, std::move(overflow)});
  used_ += bytes;
  if (used_ <= max_kept_bytes_) most_used_ = std::max(most_used_, used_);
  return address;
}

bool ScratchStack::release(const void* block) {
  const auto found = std::ranges::find(blocks_.rbegin(), blocks_.rend(), block, &Block::address);
  if (block == nullptr || found == blocks_.rend()) return false;
  found->address = nullptr;
  while (!blocks_.empty() && blocks_.back().address == nullptr) {
    used_ -= blocks_.back().bytes;
    blocks_.pop_back();
  }
  grow_if_empty();
  return true;
}

void ScratchStack::reserve(Depth depth) {
  blocks_.reserve(depth.blocks);
  most_used_ = std::max(most_used_, std::min(depth.bytes, max_kept_bytes_));
  grow_if_empty();
}

void ScratchStack::grow_if_empty() {
  if (!blocks_.empty() || most_used_ <= capacity_) return;
  memory_ = allocate_lasting(most_used_);
  capacity_ = most_used_;
}

void ScratchStack::clear() {
  blocks_.clear();
  used_ = 0;
  most_used_ = 0;
}

}  // namespace ferrule::runtime
