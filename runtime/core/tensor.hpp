// DLPack tensors whose ranks and shapes have been checked. What touches elements needs them in host
// memory.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "runtime/formats/tensor_type.hpp"

namespace ferrule::runtime {

constexpr DLDevice kHost{kDLCPU, 0};

inline bool is_gpu(DLDevice device) {
  return device.device_type == kDLCUDA || device.device_type == kDLOpenCL;
}

inline bool same_device(DLDevice a, DLDevice b) {
  return a.device_type == b.device_type && a.device_id == b.device_id;
}

/// Such as "cuda:0", or "cuda" for an id that is negative.
std::string device_text(DLDevice device);

inline std::span<const int64_t> shape_of(const DLTensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.ndim)};
}

inline std::byte* data_of(const DLTensor& tensor) {
  return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
}

/// What the alignment of a tensor's first element goes by. A cl_mem is aligned for anything.
inline uintptr_t start_of(const DLTensor& tensor) {
  const bool is_handle = tensor.device.device_type == kDLOpenCL;
  return (is_handle ? 0 : reinterpret_cast<uintptr_t>(tensor.data)) + tensor.byte_offset;
}

formats::TensorType type_of(const DLTensor& tensor);

/// A compact tensor, which points into `type`.
DLTensor view_of(const formats::TensorType& type, const void* data, DLDevice device = kHost);

/// What the elements take when they are compact.
inline uint64_t compact_bytes(const DLTensor& tensor) {
  uint64_t bytes = (tensor.dtype.bits + 7) / 8;
  for (const int64_t extent : shape_of(tensor)) bytes *= extent;
  return bytes;
}

/// Whether the tensor is in memory that the CPU can address.
bool is_on_host(const DLTensor& tensor);

/// The type of a tensor that has not been checked. Refuses one that is neither in host memory nor
/// on `gpu`, or whose type or shape is impossible, naming `subject`.
formats::TensorType checked_type(const DLTensor& tensor, std::string_view subject,
                                 DLDevice gpu = kHost);

/// Whether it is in host memory and checked_type() would give `type`. It allocates nothing.
bool is_like(const DLTensor& tensor, const formats::TensorType& type);

/// Whether the elements are in row-major order with no gaps.
bool is_compact(const DLTensor& tensor);

/// Copies the elements out in row-major order.
void gather(const DLTensor& tensor, std::byte* destination);

/// Copies row-major elements in.
void scatter(const std::byte* source, const DLTensor& tensor);

/// False if the strides, in order of size, each step past all that the smaller ones reach.
bool may_overlap_itself(const DLTensor& tensor);

struct AddressRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  uintptr_t buffer =
      0;  ///< A cl_mem, if those are offsets in one. CUDA's addresses are the host's.

  bool overlaps(const AddressRange& other) const {
    return buffer == other.buffer && begin < other.end && other.begin < end;
  }
};

/// From the lowest byte of any element to just past the highest.
AddressRange footprint(const DLTensor& tensor);

struct DeleteTensor {
  void operator()(DLManagedTensor* tensor) const { tensor->deleter(tensor); }
};
using OwnedTensor = std::unique_ptr<DLManagedTensor, DeleteTensor>;

/// A compact, uninitialised tensor for the user, in one allocation.
OwnedTensor allocate_tensor(const formats::TensorType& type);

/// The same with room for `bytes` at `data`, whatever the elements take.
OwnedTensor allocate_description(const formats::TensorType& type, size_t bytes);

/// The type as users see it, with DLPack's bool.
DLDataType public_dtype(DLDataType dtype);

}  // namespace ferrule::runtime
