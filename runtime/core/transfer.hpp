// Making and copying tensors that may be on the host or on a GPU.
//
// Within a run on a GPU these take its queue. With null, they act as Gpu does outside a run.
#pragma once

#include "runtime/core/gpu.hpp"
#include "runtime/core/tensor.hpp"

namespace ferrule::runtime {

/// checked_type() for a tensor on the host or on `gpu`, which may be null. It admits one there.
formats::TensorType admitted_type(const DLTensor& tensor, std::string_view subject, Gpu* gpu);

GpuMemory allocate_on(DLDevice gpu, uint64_t bytes, GpuQueue* queue);

/// A compact, uninitialised tensor for the user.
OwnedTensor allocate_tensor(const formats::TensorType& type, DLDevice device, GpuQueue* queue);

/// The two have one type and shape. If both are on the host, one must be compact.
void copy_tensor(const DLTensor& from, const DLTensor& to, GpuQueue* queue);

/// A compact copy for the user.
OwnedTensor copy_to(DLDevice device, const DLTensor& tensor, GpuQueue* queue);

}  // namespace ferrule::runtime
