#include "runtime/core/transfer.hpp"

#include <new>

#include "runtime/core/memory.hpp"
#include "runtime/formats/message.hpp"

namespace ferrule::runtime {

formats::TensorType admitted_type(const DLTensor& tensor, std::string_view subject, Gpu* gpu) {
  formats::TensorType type = checked_type(tensor, subject, gpu != nullptr ? gpu->device() : kHost);
  if (const char* problem = is_gpu(tensor.device) ? gpu->admit(tensor) : nullptr)
    refuse(subject, " ", problem);
  return type;
}

GpuMemory allocate_on(DLDevice gpu, uint64_t bytes, GpuQueue* queue) {
  return queue != nullptr ? queue->allocate(bytes) : open_gpu(gpu).allocate(bytes);
}

OwnedTensor allocate_tensor(const formats::TensorType& type, DLDevice device, GpuQueue* queue) {
  if (!is_gpu(device)) return allocate_tensor(type);
  GpuMemory memory = allocate_on(device, type.bytes(), queue);
  // What owns the elements lies where a host tensor has them.
  OwnedTensor tensor = allocate_description(type, sizeof(GpuMemory));
  DLTensor& view = tensor->dl_tensor;
  auto* owner = new (view.data) GpuMemory(std::move(memory));
  view.data = owner->get();
  view.device = device;
  tensor->manager_ctx = owner;
  tensor->deleter = [](DLManagedTensor* self) {
    std::destroy_at(static_cast<GpuMemory*>(self->manager_ctx));
    FreeMemory()(self);
  };
  return tensor;
}

void copy_tensor(const DLTensor& from, const DLTensor& to, GpuQueue* queue) {
  if (!is_gpu(from.device) && !is_gpu(to.device))
    return is_compact(to) ? gather(from, data_of(to)) : scatter(data_of(from), to);
  if (queue != nullptr) return queue->copy(from, to);
  open_gpu(is_gpu(to.device) ? to.device : from.device).copy(from, to);
}

OwnedTensor copy_to(DLDevice device, const DLTensor& tensor, GpuQueue* queue) {
  OwnedTensor copy = allocate_tensor(type_of(tensor), device, queue);
  copy_tensor(tensor, copy->dl_tensor, queue);
  return copy;
}

}  // namespace ferrule::runtime
