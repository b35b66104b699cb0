// GPUs for C++: <ferrule/gpu.h> with ownership and exceptions.
#pragma once

#include <memory>

#include "ferrule/gpu.h"
#include "ferrule/runtime.hpp"

namespace ferrule {

/// A compact copy on a GPU or the CPU.
inline Tensor copy_to(const DLTensor& source, DLDevice device) {
  DLManagedTensor* copy = nullptr;
  detail::check(ferrule_tensor_copy_to(&source, device, &copy));
  return Tensor(copy);
}

inline Tensor to_host(const Tensor& source) { return copy_to(source.dlpack(), {kDLCPU, 0}); }

/// The two have one type and shape, and any strides and devices.
inline void copy_into(const DLTensor& source, const DLTensor& target) {
  detail::check(ferrule_tensor_copy(&source, &target));
}

/// A point in a stream's work.
class StreamEvent {
 public:
  explicit StreamEvent(FerruleGpuEvent* event) : event_(event) {}

  bool has_passed() const { return ferrule_gpu_event_has_passed(event_.get()) != 0; }
  /// Makes the thread's stream wait for it, or the thread itself if it has none.
  void await() const { detail::check(ferrule_gpu_event_await(event_.get())); }

 private:
  std::unique_ptr<FerruleGpuEvent, detail::Deleter<ferrule_gpu_event_free>> event_;
};

/// Copies refer to the same GPU, and any thread may use them.
class GpuDevice {
 public:
  /// The id may be FERRULE_DEFAULT_GPU.
  explicit GpuDevice(DLDevice device) { detail::check(ferrule_gpu_open(device, &gpu_)); }

  /// One in the caller's cl_context, for one of its cl_device_ids.
  static GpuDevice share_opencl(void* context, void* device) {
    GpuDevice shared;
    detail::check(ferrule_gpu_share_opencl(context, device, &shared.gpu_));
    return shared;
  }

  DLDevice dlpack() const { return ferrule_gpu_device(gpu_); }
  /// Its CUcontext or cl_context.
  void* context() const { return ferrule_gpu_context(gpu_); }
  void* default_stream() const { return ferrule_gpu_default_stream(gpu_); }

  /// Marks the end of what is now in the thread's stream, or else in the default one.
  StreamEvent record() const {
    FerruleGpuEvent* event = nullptr;
    detail::check(ferrule_gpu_record(gpu_, &event));
    return StreamEvent(event);
  }

  const FerruleGpu* get() const { return gpu_; }

 private:
  GpuDevice() = default;

  const FerruleGpu* gpu_ = nullptr;
};

/// While it lives, the thread's calls queue their work on a CUstream or a cl_command_queue. With
/// null, they wait for the GPU.
class UseStream {
 public:
  UseStream(const GpuDevice& device, void* stream)
      : gpu_(device.get()), outer_(ferrule_gpu_stream(gpu_)) {
    detail::check(ferrule_gpu_set_stream(gpu_, stream));
  }
  UseStream(const UseStream&) = delete;
  UseStream& operator=(const UseStream&) = delete;
  ~UseStream() { ferrule_gpu_set_stream(gpu_, outer_); }

 private:
  const FerruleGpu* gpu_;
  void* outer_;
};

}  // namespace ferrule
