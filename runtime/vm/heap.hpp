// An interpreter's memory: it counts what a call holds, and keeps what is freed for reuse.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/vm/objects.hpp"

namespace ferrule::runtime::vm {

/// For one thread at a time. Each thing that it hands out is an allocation of its own, so any
/// thread or other heap may free it, even once this heap is gone.
class Heap {
 public:
  explicit Heap(uint64_t limit);
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  void begin_call() noexcept;
  void end_call() noexcept;

  /// Counts memory that the call is about to take, or refuses it.
  void charge(uint64_t bytes) {
    if (bytes > limit_ - held_) over_limit(bytes);
    held_ += bytes;
  }

  /// How much more the call may take.
  uint64_t room() const { return limit_ - held_; }

  /// Room for a tensor or a record.
  void* allocate_object(size_t bytes) {
    charge(bytes);
    if (bytes >= kSmallBytes || objects_[bytes / kWord] == nullptr) return operator new(bytes);
    cached_object_bytes_ -= bytes;
    FreeObject*& first = objects_[bytes / kWord];
    return std::exchange(first, first->next);
  }

  Storage* allocate_storage(uint64_t bytes, size_t alignment, DLDevice device);
  /// The device keeps the free blocks, but the limit is the same.
  Storage* allocate_gpu_storage(uint64_t bytes, DLDevice device, GpuQueue& queue);

  /// Gives up one reference. Null is ignored.
  void release(Object* object) noexcept {
    if (object != nullptr && object->drop()) reclaim(object);
  }

  // What destroy() asks of an allocator.
  void free_object(void* object, size_t bytes) noexcept;
  void free_storage(Storage* storage) noexcept;

  /// Frees a storage outside any call. A large block goes back to its pool, if that has room.
  static void send_home(Storage* storage) noexcept;

 private:
  static constexpr size_t kWord = sizeof(uint64_t);
  static constexpr size_t kSmallBytes = 512;
  static constexpr size_t kSizeClasses = 160;

  struct FreeObject {
    FreeObject* next;
  };

  /// The free blocks of one size, the last freed first.
  struct SizeClass {
    Storage* first = nullptr;
    size_t count = 0;
    uint64_t freed_at = 0;
  };

  class Mailbox;

  [[noreturn]] void over_limit(uint64_t bytes) const;
  void charge_storage(uint64_t bytes);
  void reclaim(Object* object) noexcept;
  void discharge(uint64_t bytes) noexcept { held_ -= std::min(held_, bytes); }

  Storage* new_block(size_t size_class);
  Storage* take(SizeClass& size_class) noexcept;
  void keep(Storage* block) noexcept;
  uint64_t cache_bound() const noexcept;
  void trim_to(uint64_t bytes) noexcept;

  uint64_t limit_;
  uint64_t held_ = 0;       ///< By the present call. It is never over the limit.
  uint64_t most_held_ = 0;  ///< By any call.
  uint64_t cached_bytes_ = 0;
  uint64_t cached_object_bytes_ = 0;
  uint64_t clock_ = 0;
  std::array<FreeObject*, kSmallBytes / kWord> objects_{};
  std::array<SizeClass, kSizeClasses> blocks_{};
  std::shared_ptr<Mailbox> mailbox_;
};

}  // namespace ferrule::runtime::vm
