// What the virtual machine takes and returns: tensors, ADTs and closures.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "runtime/core/gpu.hpp"
#include "runtime/core/tensor.hpp"
#include "runtime/formats/tensor_type.hpp"

namespace ferrule::runtime::vm {

enum class Kind : uint8_t { Tensor, Adt, Closure, Storage };

/// Such as "a tensor".
const char* kind_name(Kind kind);

struct Object;

/// A counted reference, so a copy shares what it refers to. Threads may share that, and it may
/// outlive the machine that made it. Freeing it takes no stack, however deeply it is nested.
class Value {
 public:
  Value() = default;
  /// Takes over one reference.
  explicit Value(Object* object) : object_(object) {}
  Value(const Value& other);
  Value(Value&& other) noexcept : object_(other.release()) {}
  Value& operator=(Value other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Value();

  // The tensors that these take have been checked. Queues are as runtime/core/transfer.hpp says.
  // Kernels may read what they make, but never write to it.

  /// An uninitialised tensor, for the caller to fill through tensor().data.
  static Value allocate(const formats::TensorType& type);
  /// A compact copy of a tensor with any strides.
  static Value copy_to(DLDevice device, const DLTensor& tensor, GpuQueue* queue);
  static Value copy(const DLTensor& tensor) { return copy_to(tensor.device, tensor, nullptr); }
  /// Refers to the tensor's elements where they are, unless they have gaps or are not aligned to
  /// their own size, and then copies them. Results may refer to them too, so they must last as long
  /// as `owner`, or if that is null, as long as any result.
  static Value borrow(const DLTensor& tensor, std::shared_ptr<const void> owner = nullptr);
  /// A tuple has the tag 0.
  static Value adt(int32_t tag, std::span<const Value> fields);

  explicit operator bool() const { return object_ != nullptr; }
  Kind kind() const;

  // Each of these refuses a value of another kind.

  /// It is compact, with null strides and TVM's spelling of bool. Only a GPU's has a byte offset.
  const DLTensor& tensor() const;
  int32_t tag() const;
  /// The index of a closure's function.
  size_t function() const;
  /// The fields of an ADT, or what a closure has captured.
  size_t field_count() const;
  Value field(size_t index) const;

  /// Whether a tensor's elements are memory that the value owns, and nothing else refers to.
  bool is_exclusive() const;

  Object* get() const { return object_; }
  Object* release() { return std::exchange(object_, nullptr); }

 private:
  Object* object_ = nullptr;
};

/// A tensor for the user that shares its elements with nothing, as allocate_tensor's do. They are
/// copied unless the value is on `device`, is exclusive and fills much of its storage, so take what
/// you need from an ADT, let go of the ADT, and move each tensor in.
OwnedTensor export_tensor(Value tensor, DLDevice device = kHost, GpuQueue* queue = nullptr);

/// The first `length` slices of a tensor along `axis`, where they lie.
OwnedTensor export_front(Value tensor, size_t axis, int64_t length);

/// The whole value whose elements an exported tensor shares. Null if it has its own.
const Value* exported_value(const DLManagedTensor& tensor);

}  // namespace ferrule::runtime::vm
