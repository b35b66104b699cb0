#include "runtime/core/gpu.hpp"

#include <dlfcn.h>

#include <atomic>
#include <string_view>

#include "runtime/core/tensor.hpp"
#include "runtime/formats/message.hpp"

namespace ferrule::runtime {
namespace {

constexpr const char* kGpuLibrary = "libferrule_gpu.so";

/// The one beside the runtime comes before any on the loader's path.
void* open_gpu_library() {
  Dl_info self{};
  dladdr(kGpuLibrary, &self);
  const std::string_view path = self.dli_fname != nullptr ? self.dli_fname : "";
  const std::string beside = text(path.substr(0, path.rfind('/') + 1), kGpuLibrary);
  void* library = dlopen(beside.c_str(), RTLD_NOW);
  return library != nullptr ? library : dlopen(kGpuLibrary, RTLD_NOW);
}

}  // namespace

const GpuDrivers& gpu_drivers() {
  // Threads that race here all find the same, and a static's guard could be held across a fork.
  static constinit std::atomic<const GpuDrivers*> known = nullptr;
  if (const GpuDrivers* drivers = known) return *drivers;
  void* library = open_gpu_library();
  const auto* drivers =
      library != nullptr ? static_cast<GpuDrivers*>(dlsym(library, kGpuDriversSymbol)) : nullptr;
  if (drivers == nullptr || std::string_view(drivers->version) != FERRULE_VERSION) {
    refuse("a GPU needs ", kGpuLibrary,
           " of Ferrule " FERRULE_VERSION "; put it beside libferrule_runtime.so");
  }
  return *(known = drivers);
}

Gpu& choose_gpu(int device_type, DLDevice chosen) {
  const DLDevice usual{static_cast<DLDeviceType>(device_type), kDefaultGpu};
  if (chosen.device_type != 0 && chosen.device_type != device_type)
    refuse("it was compiled for ", device_text(usual), ", not for ", device_text(chosen));
  return open_gpu(chosen.device_type != 0 ? chosen : usual);
}

}  // namespace ferrule::runtime
