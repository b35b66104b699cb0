#include "runtime/vm/heap.hpp"

#include <bit>

#include "runtime/core/memory.hpp"
#include "runtime/formats/binary.hpp"

namespace ferrule::runtime::vm {
namespace {

constexpr uint64_t kGranule = 64;
constexpr size_t kClassesPerDoubling = 4;
/// Below this, blocks are too cheap to be worth a wider search, or a trip back from the user.
constexpr uint64_t kLargeBytes = 4096;

// Together these bound the cache. Blocks of up to twice the size serve a request, so a mix of sizes
// settles on blocks that sum to the largest call's, and a half, and a quarter, and so on.
constexpr uint64_t kCacheToPeak = 3;
constexpr uint64_t kSpareBytes = 1 << 20;
constexpr uint64_t kMaxIdleBytes = 1 << 30;
constexpr size_t kMaxBlocksPerClass = 4096;

/// Sizes go up by granules, and then by quarters of a power of two.
size_t class_for(uint64_t bytes) {
  const uint64_t granules = (std::max<uint64_t>(bytes, 1) - 1) / kGranule;
  const int shift = std::max<int>(std::bit_width(granules), 3) - 3;
  return shift * kClassesPerDoubling + (granules >> shift);
}

uint64_t capacity_of(size_t size_class) {
  const size_t shift = std::max<size_t>(size_class / kClassesPerDoubling, 1) - 1;
  return ((size_class - shift * kClassesPerDoubling + 1) << shift) * kGranule;
}

std::byte* start_of(Storage* block) {
  return reinterpret_cast<std::byte*>(block) - block->capacity;
}

void free_block(Storage* block) noexcept {
  const LastingMemory memory(start_of(block), {block->capacity + sizeof(Storage)});
  block->~Storage();
}

}  // namespace

/// Where other threads leave blocks, such as those of results, for the heap's next call.
class Heap::Mailbox {
 public:
  /// False if it is full or closed.
  bool post(Storage* block) const noexcept {
    const auto bytes = static_cast<int64_t>(block->capacity);
    if (room_.fetch_sub(bytes, std::memory_order_relaxed) < bytes) return false;
    block->next = first_.load(std::memory_order_relaxed);
    while (block->next != &closed_) {
      if (first_.compare_exchange_weak(block->next, block, std::memory_order_release)) return true;
    }
    return false;
  }

  void set_room(uint64_t bytes) noexcept { room_.store(bytes, std::memory_order_relaxed); }
  Storage* collect() noexcept { return first_.exchange(nullptr, std::memory_order_acquire); }
  Storage* close() noexcept { return first_.exchange(&closed_, std::memory_order_acquire); }

 private:
  mutable std::atomic<int64_t> room_{0};
  mutable std::atomic<Storage*> first_{nullptr};
  Storage closed_{Storage::Origin::Borrowed, nullptr};
};

Heap::Heap(uint64_t limit) : limit_(limit), mailbox_(std::make_shared<Mailbox>()) {}

Heap::~Heap() {
  for (Storage* block = mailbox_->close(); block != nullptr;) {
    free_block(std::exchange(block, block->next));
  }
  trim_to(0);
  for (FreeObject* object : objects_) {
    while (object != nullptr) operator delete(std::exchange(object, object->next));
  }
}

void Heap::begin_call() noexcept {
  held_ = 0;
  for (Storage* block = mailbox_->collect(); block != nullptr;) {
    keep(std::exchange(block, block->next));
  }
}

void Heap::end_call() noexcept {
  const uint64_t bound = std::min(cache_bound(), kMaxIdleBytes);
  trim_to(bound);
  mailbox_->set_room(bound - cached_bytes_);
}

void Heap::over_limit(uint64_t bytes) const {
  refuse("it needs ", bytes, " bytes of memory beside the ", held_,
         " that it holds, but the limit, max_memory_bytes, is ", limit_);
}

inline void Heap::charge_storage(uint64_t bytes) {
  if (bytes > formats::kMaxTensorBytes && bytes <= limit_) {
    refuse("it needs a storage of ", bytes, " bytes, but the limit for one is ",
           formats::kMaxTensorBytes);
  }
  charge(bytes);
  charge(sizeof(Storage));
}

[[gnu::cold]] Storage* Heap::allocate_gpu_storage(uint64_t bytes, DLDevice device,
                                                  GpuQueue& queue) {
  charge_storage(bytes);
  GpuMemory memory = queue.allocate(bytes);
  auto* data = static_cast<std::byte*>(memory.get());
  auto* storage = new Storage(Storage::Origin::GpuPool, std::move(memory));
  storage->device = device;
  storage->data = data;
  storage->bytes = storage->capacity = bytes;
  return storage;
}

Storage* Heap::allocate_storage(uint64_t bytes, size_t alignment, DLDevice device) {
  charge_storage(bytes);
  most_held_ = std::max(most_held_, held_);

  // The block that was freed last is the likeliest to be in the processor's cache.
  const size_t wanted = class_for(bytes + (alignment > kAlignment ? alignment : 0));
  SizeClass* best = &blocks_[wanted];
  for (size_t i = 1; bytes >= kLargeBytes && i <= kClassesPerDoubling; ++i) {
    SizeClass& larger = blocks_[wanted + i];
    if (larger.count > 0 && (best->count == 0 || larger.freed_at > best->freed_at)) best = &larger;
  }
  Storage* block = best->count > 0 ? take(*best) : new_block(wanted);

  std::byte* start = start_of(block);
  block->references.store(1, std::memory_order_relaxed);
  block->device = device;
  block->data =
      start + (-reinterpret_cast<uintptr_t>(start) & (std::max(alignment, kAlignment) - 1));
  block->bytes = bytes;
  return block;
}

Storage* Heap::new_block(size_t size_class) {
  trim_to(std::min(cache_bound(), limit_ - held_));
  const uint64_t capacity = capacity_of(size_class);
  std::byte* start = allocate_lasting(capacity + sizeof(Storage)).release();
  auto* block = new (start + capacity)
      Storage(Storage::Origin::Pool, capacity >= kLargeBytes ? mailbox_ : nullptr);
  block->size_class = size_class;
  block->capacity = capacity;
  return block;
}

Storage* Heap::take(SizeClass& size_class) noexcept {
  --size_class.count;
  cached_bytes_ -= size_class.first->capacity;
  return std::exchange(size_class.first, size_class.first->next);
}

void Heap::keep(Storage* block) noexcept {
  SizeClass& size_class = blocks_[block->size_class];
  if (size_class.count == kMaxBlocksPerClass) return free_block(block);
  block->next = size_class.first;
  size_class = {block, size_class.count + 1, ++clock_};
  cached_bytes_ += block->capacity;
}

uint64_t Heap::cache_bound() const noexcept { return kCacheToPeak * most_held_ + kSpareBytes; }

/// The sizes that have gone unused for longest go first.
void Heap::trim_to(uint64_t bytes) noexcept {
  while (cached_bytes_ > bytes) {
    SizeClass& stalest = *std::ranges::min_element(blocks_, {}, [](const SizeClass& size_class) {
      return size_class.count > 0 ? size_class.freed_at : UINT64_MAX;
    });
    while (cached_bytes_ > bytes && stalest.count > 0) free_block(take(stalest));
  }
}

void Heap::reclaim(Object* object) noexcept { destroy(object, *this); }

void Heap::free_object(void* object, size_t bytes) noexcept {
  discharge(bytes);
  if (bytes >= kSmallBytes || cached_object_bytes_ >= kSpareBytes) return operator delete(object);
  cached_object_bytes_ += bytes;
  FreeObject*& first = objects_[bytes / kWord];
  first = new (object) FreeObject{first};
}

void Heap::free_storage(Storage* storage) noexcept {
  if (storage->is_bytecodes()) discharge(storage->bytes + sizeof(Storage));
  storage->origin == Storage::Origin::Pool ? keep(storage) : send_home(storage);
}

void Heap::send_home(Storage* storage) noexcept {
  if (storage->origin != Storage::Origin::Pool) {
    delete storage;
    return;
  }
  // Once the block is posted another thread may free it, and the mailbox with it.
  const auto mailbox = std::static_pointer_cast<const Mailbox>(storage->owner);
  if (mailbox == nullptr || !mailbox->post(storage)) free_block(storage);
}

}  // namespace ferrule::runtime::vm
