// Whether this machine has a GPU. The compiler links with this alone, as ferrule_device_probe.
#pragma once

#include <dlpack/dlpack.h>

#include <optional>

namespace ferrule::runtime {

struct FoundGpu {
  DLDeviceType type = kDLOpenCL;  ///< Or kDLCUDA.
  int architecture = 0;           ///< For CUDA, such as 90.
};

/// CUDA's first device, if there is a driver that the runtime can use. It starts that driver, which
/// a process that is forked later can then not use.
std::optional<FoundGpu> find_cuda_gpu();

/// An OpenCL device that is a GPU, or that FERRULE_OPENCL_DEVICE chooses.
std::optional<FoundGpu> find_opencl_gpu();

/// The first of those two.
std::optional<FoundGpu> find_gpu();

}  // namespace ferrule::runtime
