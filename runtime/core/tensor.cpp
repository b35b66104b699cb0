#include "runtime/core/tensor.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "runtime/core/memory.hpp"
#include "runtime/formats/binary.hpp"

namespace ferrule::runtime {
namespace {

int64_t element_bytes(const DLTensor& tensor) { return (tensor.dtype.bits + 7) / 8; }

bool is_empty(const DLTensor& tensor) { return std::ranges::count(shape_of(tensor), 0) > 0; }

/// The axes from `first_axis` on are compact, and together take `bytes`.
struct CompactTail {
  int first_axis;
  int64_t bytes;
};

CompactTail compact_tail(const DLTensor& tensor) {
  int axis = tensor.ndim;
  int64_t elements = 1;
  while (axis > 0 && (tensor.strides == nullptr || tensor.shape[axis - 1] == 1 ||
                      tensor.strides[axis - 1] == elements)) {
    elements *= tensor.shape[--axis];
  }
  return {axis, elements * element_bytes(tensor)};
}

/// A size that is known here turns each memcpy into one move.
template <int64_t KnownBytes>
void copy_runs(std::byte* to, const std::byte* from, int64_t count, int64_t step, int64_t bytes) {
  const int64_t size = KnownBytes != 0 ? KnownBytes : bytes;
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * size, from + i * step, size);
}

auto run_copier(int64_t bytes) {
  switch (bytes) {
    case 1: return copy_runs<1>;
    case 2: return copy_runs<2>;
    case 4: return copy_runs<4>;
    case 8: return copy_runs<8>;
    default: return copy_runs<0>;
  }
}

/// Returns the end of what it wrote.
std::byte* gather_axis(const DLTensor& tensor, CompactTail tail, int axis, const std::byte* from,
                       std::byte* to) {
  const int64_t extent = tensor.shape[axis];
  const int64_t step = extent == 1 ? 0 : tensor.strides[axis] * element_bytes(tensor);
  if (axis + 1 == tail.first_axis) {
    run_copier(tail.bytes)(to, from, extent, step, tail.bytes);
    return to + extent * tail.bytes;
  }
  for (int64_t i = 0; i < extent; ++i)
    to = gather_axis(tensor, tail, axis + 1, from + i * step, to);
  return to;
}

/// Returns the end of what it read.
const std::byte* scatter_axis(const DLTensor& tensor, CompactTail tail, int axis,
                              const std::byte* from, std::byte* to) {
  if (axis == tail.first_axis) {
    std::memcpy(to, from, tail.bytes);
    return from + tail.bytes;
  }
  const int64_t extent = tensor.shape[axis];
  const int64_t step = extent == 1 ? 0 : tensor.strides[axis] * element_bytes(tensor);
  for (int64_t i = 0; i < extent; ++i)
    from = scatter_axis(tensor, tail, axis + 1, from, to + i * step);
  return from;
}

}  // namespace

[[gnu::cold]] std::string device_text(DLDevice device) {
  const auto [type, id] = device;
  if (type == kDLCPU) return "the CPU";
  if (!is_gpu(device)) return text("a device of DLPack type ", static_cast<int>(type));
  const char* name = type == kDLCUDA ? "cuda" : "opencl";
  return id < 0 ? name : text(name, ":", id);
}

formats::TensorType type_of(const DLTensor& tensor) {
  return {tensor.dtype, {tensor.shape, tensor.shape + tensor.ndim}};
}

DLTensor view_of(const formats::TensorType& type, const void* data, DLDevice device) {
  return {const_cast<void*>(data), device, static_cast<int>(type.shape.size()), type.dtype,
          const_cast<int64_t*>(type.shape.data())};
}

bool is_on_host(const DLTensor& tensor) {
  const DLDeviceType device = tensor.device.device_type;
  return device == kDLCPU || device == kDLCUDAHost || device == kDLROCMHost;
}

formats::TensorType checked_type(const DLTensor& tensor, std::string_view subject, DLDevice gpu) {
  if (!is_on_host(tensor) && !(is_gpu(gpu) && same_device(tensor.device, gpu))) {
    refuse(subject, " is on ", device_text(tensor.device), ", not in host memory",
           is_gpu(gpu) ? " or on " + device_text(gpu) : "");
  }
  if (tensor.ndim < 0 || tensor.ndim > formats::kMaxRank) {
    refuse(subject, " has ", tensor.ndim, " dimensions, but the limit is ", formats::kMaxRank);
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr) refuse(subject, " has a null shape");
  formats::TensorType type = type_of(tensor);
  type.verify(subject);
  if (tensor.data == nullptr && type.bytes() > 0) refuse(subject, " has null data");
  return type;
}

bool is_like(const DLTensor& tensor, const formats::TensorType& type) {
  return is_on_host(tensor) && formats::same_dtype(tensor.dtype, type.dtype) &&
         tensor.ndim == std::ssize(type.shape) && (tensor.ndim == 0 || tensor.shape != nullptr) &&
         std::ranges::equal(shape_of(tensor), type.shape) &&
         (tensor.data != nullptr || type.bytes() == 0);
}

bool is_compact(const DLTensor& tensor) {
  return is_empty(tensor) || compact_tail(tensor).first_axis == 0;
}

void gather(const DLTensor& tensor, std::byte* destination) {
  if (is_empty(tensor)) return;
  const CompactTail tail = compact_tail(tensor);
  if (tail.first_axis == 0) {
    std::memmove(destination, data_of(tensor), tail.bytes);  // A graph may copy in place.
  } else {
    gather_axis(tensor, tail, 0, data_of(tensor), destination);
  }
}

void scatter(const std::byte* source, const DLTensor& tensor) {
  if (!is_empty(tensor)) scatter_axis(tensor, compact_tail(tensor), 0, source, data_of(tensor));
}

bool may_overlap_itself(const DLTensor& tensor) {
  if (is_compact(tensor)) return false;
  // Each axis must step over all that the axes with shorter steps reach.
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    const int64_t stride = std::abs(tensor.strides[axis]);
    int64_t reach = 0;
    for (int other = 0; other < tensor.ndim; ++other) {
      const int64_t step = std::abs(tensor.strides[other]);
      if (other != axis && step <= stride) reach += step * (tensor.shape[other] - 1);
    }
    if (tensor.shape[axis] > 1 && stride <= reach) return true;
  }
  return false;
}

AddressRange footprint(const DLTensor& tensor) {
  if (is_empty(tensor)) return {};
  const CompactTail tail = compact_tail(tensor);
  const uintptr_t start = start_of(tensor);
  AddressRange range{start, start + tail.bytes};
  if (tensor.device.device_type == kDLOpenCL)
    range.buffer = reinterpret_cast<uintptr_t>(tensor.data);
  for (int axis = 0; axis < tail.first_axis; ++axis) {
    const int64_t reach = (tensor.shape[axis] - 1) * tensor.strides[axis] * element_bytes(tensor);
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

OwnedTensor allocate_tensor(const formats::TensorType& type) {
  return allocate_description(type, type.bytes());
}

OwnedTensor allocate_description(const formats::TensorType& type, size_t bytes) {
  // The description comes first, then the shape and the strides, then the elements.
  const int rank = static_cast<int>(type.shape.size());
  const size_t data_offset =
      formats::align_up(sizeof(DLManagedTensor) + 2 * sizeof(int64_t) * rank, kAlignment);
  std::byte* memory = allocate(data_offset + bytes).release();
  auto* shape = reinterpret_cast<int64_t*>(memory + sizeof(DLManagedTensor));
  int64_t* strides = shape + rank;
  int64_t stride = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    shape[axis] = type.shape[axis];
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return OwnedTensor(new (memory) DLManagedTensor{
      {memory + data_offset, kHost, rank, public_dtype(type.dtype), shape, strides, 0},
      nullptr,
      [](DLManagedTensor* self) { FreeMemory()(self); }});
}

DLDataType public_dtype(DLDataType dtype) {
  return formats::same_dtype(dtype, formats::kTvmBool) ? formats::kDlpackBool : dtype;
}

}  // namespace ferrule::runtime
