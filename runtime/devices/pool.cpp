#include "runtime/devices/pool.hpp"

#include <algorithm>
#include <bit>
#include <new>

#include "runtime/formats/message.hpp"

namespace ferrule::runtime::devices {
namespace {

constexpr uint64_t kGranule = 256;

// Blocks of up to twice the size serve a request, so a mix of sizes settles below this bound.
constexpr uint64_t kKeptToPeak = 3;
constexpr uint64_t kSpareBytes = 16 << 20;

uintptr_t number_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace

uint64_t block_bytes_for(uint64_t bytes) {
  return formats::align_up(std::max(bytes, kGranule),
                           std::max(std::bit_floor(bytes) / 8, kGranule));
}

Handle Pool::allocate(void* stream, uint64_t bytes) {
  refuse_if_forked();
  Block block{.bytes = block_bytes_for(bytes), .stream = device_.identify(stream)};
  block.memory = take_kept(block.stream, block.bytes);
  if (!block.memory) block.memory = device_.allocate(block.bytes);
  if (!block.memory) {
    block.bytes = bytes;
    block.memory = allocate_lasting(bytes);
  }
  void* buffer = block.memory.get();
  {
    const std::scoped_lock lock(mutex_);
    lent_bytes_ += lent_.emplace(number_of(buffer), std::move(block)).first->second.bytes;
    most_lent_bytes_ = std::max(most_lent_bytes_, lent_bytes_);
  }
  return own(buffer, [this](void* it) { release(it); });
}

Handle Pool::allocate_lasting(uint64_t bytes) {
  const uint64_t size = std::max<uint64_t>(bytes, 1);
  Handle memory = device_.allocate(size);
  if (!memory && drop_kept()) memory = device_.allocate(size);
  if (!memory) {
    refuse("the GPU has no room for ", bytes, " more bytes: ", device_.memory_text(),
           "; free some of its memory, or use a smaller model or smaller inputs");
  }
  return memory;
}

/// `bytes` becomes the block's size. If there is none, it makes way for a new one.
Handle Pool::take_kept(const void* stream, uint64_t& bytes) {
  std::unique_lock lock(mutex_);
  const auto found = kept_.lower_bound({number_of(stream), bytes});
  if (found != kept_.end() && found->first <= Key(number_of(stream), 2 * bytes)) {
    bytes = found->first.second;
    kept_bytes_ -= bytes;
    return std::move(kept_.extract(found).mapped());
  }
  const bool is_bloated = kept_bytes_ > kKeptToPeak * most_lent_bytes_ + kSpareBytes;
  lock.unlock();
  if (is_bloated) drop_kept();
  return nullptr;
}

void Pool::release(void* buffer) noexcept {
  Block block;
  const std::scoped_lock lock(mutex_);
  block = std::move(lent_.extract(number_of(buffer)).mapped());
  lent_bytes_ -= block.bytes;
  if (block.stream == nullptr || users_ == 0) return;
  try {
    kept_.emplace(Key(number_of(block.stream), block.bytes), block.memory);
    kept_bytes_ += block.bytes;
  } catch (const std::bad_alloc&) {
    return;  // It goes back to the driver.
  }
}

/// A CUDA address may lie inside a block. A cl_mem can only seem to, which costs a block's reuse.
void Pool::note_use(void* stream, void* buffer) {
  const void* user = device_.identify(stream);
  const std::scoped_lock lock(mutex_);
  const auto after = lent_.upper_bound(number_of(buffer));
  if (after == lent_.begin()) return;
  auto& [start, block] = *std::prev(after);
  if (number_of(buffer) - start < block.bytes && block.stream != user) block.stream = nullptr;
}

bool Pool::drop_kept() noexcept {
  std::multimap<Key, Handle> dropped;
  const std::scoped_lock lock(mutex_);
  dropped.swap(kept_);
  kept_bytes_ = 0;
  return !dropped.empty();
}

void Pool::add_user() {
  const std::scoped_lock lock(mutex_);
  ++users_;
}

void Pool::remove_user() noexcept {
  if (is_forked()) return;
  {
    const std::scoped_lock lock(mutex_);
    --users_;
    most_lent_bytes_ = lent_bytes_;
  }
  drop_kept();
}

}  // namespace ferrule::runtime::devices
