// ferrule.GpuArray: a tensor on a GPU, which the GPU may still be computing.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/gpu.hpp"
#include "python/bindings/convert.hpp"

namespace ferrule::python {

inline bool is_gpu(DLDevice device) {
  return device.device_type == kDLCUDA || device.device_type == kDLOpenCL;
}

/// Takes such as "cuda" or "opencl:1".
DLDevice to_gpu_device(nb::handle value);

/// Such as "cpu" or "cuda:0".
std::string device_name(DLDevice device);

/// As __dlpack_device__ gives it.
inline nb::tuple to_pair(DLDevice device) {
  return nb::make_tuple(static_cast<int>(device.device_type), device.device_id);
}

/// Takes a stream's handle as an integer. None and 0 are the default stream.
void* to_stream(nb::handle value, const GpuDevice& gpu);

/// The end of a call that has been queued.
struct Milestone {
  StreamEvent event;
  void* stream;
};

/// Each method needs the GIL.
class GpuArray {
 public:
  /// With no milestone, the elements are there already.
  explicit GpuArray(Tensor tensor, std::shared_ptr<const Milestone> ready = nullptr);

  /// Shares the memory of anything on a GPU that exports DLPack. It is for ferrule.tvm, whose calls
  /// all wait for the GPU.
  static GpuArray share(nb::handle array);
  /// Copies an array from any device.
  static GpuArray copy_of(nb::handle array, nb::handle device);

  const DLTensor& view() const { return tensor_->dlpack(); }

  /// Makes a stream of its device wait until the elements are there. One that may write to them
  /// waits for the calls that read them, too.
  void hold_back(void* stream, bool is_written) const;
  /// Says that a call which was held back for it has been queued.
  void note_call(std::shared_ptr<const Milestone> end, bool is_written);

  void wait() const;
  nb::object numpy() const;
  void copy_from(nb::handle array) const;
  /// __dlpack__, as the array API standard has it.
  nb::object to_dlpack(nb::handle stream, nb::handle max_version, nb::handle device,
                       nb::handle copy) const;

 private:
  void wait_for_readers() const;

  std::shared_ptr<const Tensor> tensor_;  ///< Shared with those that it has been exported to.
  std::shared_ptr<const Milestone> ready_;
  std::vector<std::shared_ptr<const Milestone>> reads_;  ///< Each stream's last, since `ready_`.
};

/// A GpuArray or a NumPy array, as the tensor's device decides. The elements are there already.
nb::object from_any_tensor(Tensor tensor);

}  // namespace ferrule::python
