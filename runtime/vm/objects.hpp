// What values refer to, as the interpreter sees it. Nothing here changes once it is made, but for
// the counts of references and the bytes of a storage.
#pragma once

#include <dlpack/dlpack.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>

#include "runtime/vm/value.hpp"

namespace ferrule::runtime::vm {

struct Object {
  explicit Object(Kind kind) : kind(kind) {}

  bool is_unique() const { return references.load(std::memory_order_acquire) == 1; }

  /// Gives up one reference, and says whether it was the last.
  bool drop() { return is_unique() || references.fetch_sub(1, std::memory_order_acq_rel) == 1; }

  std::atomic<uint64_t> references{1};
  Kind kind;
};

template <class T>
T* retain(T* object) {
  object->references.fetch_add(1, std::memory_order_relaxed);
  return object;
}

struct Storage : Object {
  enum class Origin : uint8_t {
    Pool,      ///< Made by bytecode.
    GpuPool,   ///< The same on a GPU. Kernels may write to no others.
    Copy,      ///< Made by Value, for itself alone.
    Borrowed,  ///< Someone else's.
  };

  Storage(Origin origin, std::shared_ptr<const void> owner)
      : Object(Kind::Storage), origin(origin), owner(std::move(owner)) {}

  bool is_bytecodes() const { return origin == Origin::Pool || origin == Origin::GpuPool; }

  Origin origin;
  uint8_t size_class = 0;
  DLDevice device{kDLCPU, 0};
  std::byte* data = nullptr;  ///< On a GPU, it is only for tensors to have in theirs.
  uint64_t bytes = 0;
  /// Keeps `data` alive. A pool's block has its way back to the pool here, or nothing.
  std::shared_ptr<const void> owner;
  uint64_t capacity = 0;    ///< A pool's block is this many bytes, and then this object.
  Storage* next = nullptr;  ///< Among the free blocks.
};

/// A view of a storage. Its extents follow it.
struct Tensor : Object {
  static size_t size_for(size_t rank) { return sizeof(Tensor) + rank * sizeof(int64_t); }

  /// `elements` gives all but the shape. It takes a new reference to `storage`.
  Tensor(Storage* storage, const DLTensor& elements, std::span<const int64_t> shape, uint64_t bytes)
      : Object(Kind::Tensor), dlpack(elements), storage(retain(storage)), bytes(bytes) {
    dlpack.ndim = static_cast<int>(shape.size());
    dlpack.shape = reinterpret_cast<int64_t*>(this + 1);
    for (size_t axis = 0; axis < shape.size(); ++axis) dlpack.shape[axis] = shape[axis];
  }

  DLTensor dlpack;
  Storage* storage;
  uint64_t bytes;
};

/// An ADT or a closure. Its fields follow it, and are never null.
struct Record : Object {
  static size_t size_for(size_t count) { return sizeof(Record) + count * sizeof(void*); }

  /// The caller fills the fields.
  Record(Kind kind, int64_t tag, size_t count, uint64_t program = 0)
      : Object(kind), tag(tag), count(count), program(program) {}

  std::span<Object*> fields() { return {reinterpret_cast<Object**>(this + 1), count}; }

  int64_t tag;  ///< For a closure, its function.
  size_t count;
  uint64_t program;             ///< For a closure, its program's identity.
  Record* next_dead = nullptr;  ///< Among those whose fields are still to be let go.
};

/// Frees an object that has lost its last reference, and all that only it refers to. The records
/// that wait their turn are linked through themselves, so this needs neither stack nor memory.
template <class Allocator>
void destroy(Object* object, Allocator& allocator) noexcept {
  Record* dead = nullptr;
  const auto dispose = [&](Object* item) {
    if (item->kind == Kind::Tensor) {
      auto* tensor = static_cast<Tensor*>(item);
      if (tensor->storage->drop()) allocator.free_storage(tensor->storage);
      allocator.free_object(tensor, Tensor::size_for(tensor->dlpack.ndim));
    } else if (item->kind == Kind::Storage) {
      allocator.free_storage(static_cast<Storage*>(item));
    } else {
      auto* record = static_cast<Record*>(item);
      record->next_dead = std::exchange(dead, record);
    }
  };
  dispose(object);
  while (dead != nullptr) {
    Record* record = std::exchange(dead, dead->next_dead);
    for (Object* field : record->fields()) {
      if (field->drop()) dispose(field);
    }
    allocator.free_object(record, Record::size_for(record->count));
  }
}

/// The same elements, labelled as on a device that has the same memory.
Value view_on(const Value& tensor, DLDevice device);

}  // namespace ferrule::runtime::vm
