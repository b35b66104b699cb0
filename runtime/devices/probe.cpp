#include "runtime/devices/probe.hpp"

#include "ferrule/error.hpp"
#include "runtime/devices/cuda_api.hpp"
#include "runtime/devices/opencl_api.hpp"

namespace ferrule::runtime {

using namespace devices;

std::optional<FoundGpu> find_cuda_gpu() try {
  return FoundGpu{kDLCUDA, cuda::describe(0).architecture};
} catch (const Error&) {
  return std::nullopt;
}

std::optional<FoundGpu> find_opencl_gpu() try {
  if (!opencl::preferred_device(opencl::list_devices())) return std::nullopt;
  return FoundGpu{kDLOpenCL};
} catch (const Error&) {
  return std::nullopt;
}

std::optional<FoundGpu> find_gpu() {
  const std::optional<FoundGpu> found = find_cuda_gpu();
  return found ? found : find_opencl_gpu();
}

}  // namespace ferrule::runtime
