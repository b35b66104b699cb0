// <ferrule/gpu.h>, on top of runtime/core/gpu.hpp.
#include "ferrule/gpu.h"
#include "runtime/c_api.hpp"
#include "runtime/core/transfer.hpp"

using namespace ferrule;
using namespace ferrule::runtime;

// A handle is the object itself.

namespace {

Gpu& gpu_of(const FerruleGpu* gpu) {
  return *reinterpret_cast<Gpu*>(const_cast<FerruleGpu*>(required(gpu, "gpu")));
}

const GpuEvent* event_of(const FerruleGpuEvent* event) {
  return reinterpret_cast<const GpuEvent*>(event);
}

}  // namespace

FerruleStatus ferrule_gpu_open(DLDevice device, const FerruleGpu** gpu) {
  return guarded([&] {
    required(gpu, "gpu");
    *gpu = reinterpret_cast<FerruleGpu*>(&open_gpu(device));
  });
}

FerruleStatus ferrule_gpu_share_opencl(void* context, void* device, const FerruleGpu** gpu) {
  return guarded([&] {
    required(gpu, "gpu");
    Gpu& shared =
        gpu_drivers().adopt_opencl(required(context, "context"), required(device, "device"));
    *gpu = reinterpret_cast<FerruleGpu*>(&shared);
  });
}

DLDevice ferrule_gpu_device(const FerruleGpu* gpu) { return gpu_of(gpu).device(); }

void* ferrule_gpu_context(const FerruleGpu* gpu) { return gpu_of(gpu).context(); }

void* ferrule_gpu_default_stream(const FerruleGpu* gpu) { return gpu_of(gpu).default_stream(); }

void* ferrule_gpu_stream(const FerruleGpu* gpu) { return gpu_of(gpu).stream(); }

FerruleStatus ferrule_gpu_set_stream(const FerruleGpu* gpu, void* stream) {
  return guarded([&] { gpu_of(gpu).set_stream(stream); });
}

FerruleStatus ferrule_gpu_record(const FerruleGpu* gpu, FerruleGpuEvent** event) {
  return guarded([&] {
    required(event, "event");
    *event = reinterpret_cast<FerruleGpuEvent*>(gpu_of(gpu).record().release());
  });
}

int ferrule_gpu_event_has_passed(const FerruleGpuEvent* event) {
  return event_of(event)->has_passed() ? 1 : 0;
}

FerruleStatus ferrule_gpu_event_await(const FerruleGpuEvent* event) {
  return guarded([&] { required(event_of(event), "event")->await(); });
}

void ferrule_gpu_event_free(FerruleGpuEvent* event) { delete event_of(event); }

FerruleStatus ferrule_tensor_note_use(const DLTensor* tensor) {
  return guarded([&] { checked_tensor(tensor, "tensor"); });
}

FerruleStatus ferrule_tensor_copy(const DLTensor* source, const DLTensor* target) {
  return guarded([&] {
    const DLTensor& from = checked_tensor(source, "source");
    const DLTensor& to = checked_tensor(target, "target");
    if (type_of(from) != type_of(to))
      refuse(type_of(from).to_text(), " cannot be copied to ", type_of(to).to_text());
    if (may_overlap_itself(to) || footprint(from).overlaps(footprint(to)))
      refuse("the target overlaps the source or itself");
    // A queue serves one GPU, and the host copies only to or from what is compact.
    const bool is_direct = is_gpu(from.device) && is_gpu(to.device)
                               ? same_device(from.device, to.device)
                               : is_compact(from) || is_compact(to);
    copy_tensor(is_direct ? from : copy_to(kHost, from, nullptr)->dl_tensor, to, nullptr);
  });
}

FerruleStatus ferrule_tensor_copy_to(const DLTensor* source, DLDevice device,
                                     DLManagedTensor** copy) {
  return guarded([&] {
    required(copy, "copy");
    const DLTensor& from = checked_tensor(source, "source");
    const DLDevice to = device.device_type == kDLCPU ? kHost : open_gpu(device).device();
    const bool is_direct = !is_gpu(from.device) || !is_gpu(to) || same_device(from.device, to);
    *copy =
        copy_to(to, is_direct ? from : copy_to(kHost, from, nullptr)->dl_tensor, nullptr).release();
  });
}
